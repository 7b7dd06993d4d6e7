"""Plays an OTLP receiver over HTTP. tests/deploy has the Collector's own."""

from dataclasses import dataclass

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from matins.embedded.loopback import LoopbackServer


@dataclass(frozen=True)
class Span:
    name: str
    trace_id: str
    id: str
    parent: str
    start: int
    end: int
    is_error: bool
    attributes: dict

    @property
    def traceparent(self):
        return f"00-{self.trace_id}-{self.id}-01"


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.spans, self.bodies, self.resource = [], b"", {}

    def answer(self, request):
        if request.path != "/v1/traces":
            return 404, {}
        if request.headers["content-type"] != "application/x-protobuf":
            return 415, {}
        try:
            sent = ExportTraceServiceRequest.FromString(request.body)
        except DecodeError:
            return 400, {}
        self.bodies += request.body
        for batch in sent.resource_spans:
            self.resource = _values(batch.resource.attributes)
            self.spans += [_span(span) for scope in batch.scope_spans for span in scope.spans]
        return 200, iter([b""]), {"Content-Type": "application/x-protobuf"}

    def named(self, name):
        return sorted((span for span in self.spans if span.name == name), key=lambda s: s.start)

    def tree(self, parent=""):
        """Each span under that one, oldest first. One that failed has a `!` after its name."""
        below = sorted((s for s in self.spans if s.parent == parent), key=lambda s: s.start)
        return [(s.name + "!" * s.is_error, *self.tree(s.id)) for s in below]


def _span(span):
    ids = (each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id))
    times = span.start_time_unix_nano, span.end_time_unix_nano
    failed = span.status.code == span.status.STATUS_CODE_ERROR
    return Span(span.name, *ids, *times, failed, _values(span.attributes))


def _values(attributes):
    return {each.key: _value(each.value) for each in attributes}


def _value(value):
    found = getattr(value, value.WhichOneof("value"))
    return [*map(_value, found.values)] if value.HasField("array_value") else found
