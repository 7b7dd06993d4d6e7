"""Hands spans to OpenTelemetry's SDK, which reads the rest of the OTEL_* variables."""

import threading
from datetime import datetime
from importlib.metadata import entry_points, version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from matins.db.execution.runs import NewRun
from matins.errors import MatinsError, describe, suggest
from matins.payloads import encode_json
from matins.redaction import redact_data
from matins.tracing.spans import Span, read_traceparent
from matins.tracing.tracer import setting

_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# Receivers refuse a batch of more than a few megabytes.
_MOST_CONTENT_CHARS = 32_000


class _GivenIds(IdGenerator, threading.local):
    span: Span

    def generate_trace_id(self) -> int:
        return int(self.span.run.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self.span.id, 16)


class Exporter:
    def __init__(self, kinds: list[str]) -> None:
        """Raises MatinsError."""
        self.sends_content = setting(_CAPTURE) in ("true", "span_only", "span_and_event")
        self._ids = _GivenIds()
        own = {"service.name": "matins", "service.version": version("matins")}
        try:
            resource = Resource.create(own).merge(OTELResourceDetector().detect())
            # The sampler judges whole runs. Every process then comes to the same answer.
            self._sampler = TracerProvider(resource=resource, shutdown_on_exit=False).sampler
            self._provider = TracerProvider(ALWAYS_ON, resource, id_generator=self._ids)
            for kind in kinds:
                self._provider.add_span_processor(BatchSpanProcessor(_exporter(kind)))
        except (ValueError, OSError) as error:
            raise MatinsError(f"an OTEL_* variable is not valid: {describe(error)}") from None
        self._tracer = self._provider.get_tracer("matins", version("matins"))

    def samples(self, run: NewRun) -> bool:
        caller = read_traceparent(run.traceparent)
        parent = _under(run, caller.span_id, caller.sampled) if caller else Context()
        decision = self._sampler.should_sample(parent, int(run.trace_id, 16), run.job).decision
        return bool(decision.is_sampled())  # type: ignore[no-untyped-call]

    def send(self, span: Span) -> None:
        attributes = span.attributes | {"error.type": span.error}
        if self.sends_content:
            attributes |= {k: _as_text(v) for k, v in span.content.items() if v is not None}
        self._ids.span = span
        made = self._tracer.start_span(
            span.name,
            context=_under(span.run, span.parent_id, True) if span.parent_id else Context(),
            kind=trace.SpanKind.CLIENT if span.is_client else trace.SpanKind.INTERNAL,
            attributes={name: value for name, value in attributes.items() if value is not None},
            start_time=_nanoseconds(span.start),
        )
        if span.error:
            made.set_status(trace.StatusCode.ERROR, span.error)
        made.end(_nanoseconds(max(span.start, span.end or span.start)))

    def close(self) -> None:
        self._provider.shutdown()


def _exporter(kind: str) -> SpanExporter:
    if kind == "otlp":
        names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
        protocol = next(filter(None, map(setting, names)), "http/protobuf")
        if not (kind := _PROTOCOLS.get(protocol, "")):
            raise MatinsError(f"{names[1]} is {protocol}; set it to {' or '.join(_PROTOCOLS)}")
        for name in ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"):
            if protocol != "grpc" and not (setting(name) or "http").startswith("http"):
                raise MatinsError(f"{name} must begin with http:// or https://")
    known = entry_points(group="opentelemetry_traces_exporter")
    if kind not in known.names:
        hint = suggest(kind, known.names)
        raise MatinsError(f"OTEL_TRACES_EXPORTER: the exporter {kind!r} is not installed; {hint}")
    exporter: SpanExporter = known[kind].load()()
    return exporter


def _under(run: NewRun, span_id: str, sampled: bool) -> Context:
    ids = int(run.trace_id, 16), int(span_id, 16)
    parent = trace.SpanContext(*ids, is_remote=True, trace_flags=trace.TraceFlags(sampled))
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _as_text(content: object) -> str:
    content = redact_data(content)
    text = content.encode(errors="replace") if isinstance(content, str) else encode_json(content)
    return text.decode()[:_MOST_CONTENT_CHARS]


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
