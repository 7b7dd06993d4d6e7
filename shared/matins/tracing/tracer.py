"""Whether this process sends spans, and the `traceparent` that its calls pass on."""

import os
from typing import TYPE_CHECKING

import structlog

from matins.db.execution.runs import NewRun
from matins.errors import MatinsError
from matins.tracing.spans import Span, TraceParent

if TYPE_CHECKING:
    from matins.tracing.exporter import Exporter

log = structlog.get_logger()

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def load_exporter() -> "Exporter | None":
    """None unless traces are asked for. Raises MatinsError if they cannot be had."""
    kinds = setting("OTEL_TRACES_EXPORTER") or ("otlp" if any(map(setting, _ENDPOINTS)) else "none")
    if kinds == "none" or setting("OTEL_SDK_DISABLED") == "true":
        return None
    try:
        from matins.tracing.exporter import Exporter
    except ImportError:
        raise MatinsError(
            "the OTEL_* variables ask for traces, but Matins was installed without its `otel` "
            "extra. Install that, or set OTEL_TRACES_EXPORTER=none."
        ) from None
    return Exporter([kind.strip() for kind in kinds.split(",")])


class Tracer:
    def __init__(self, exporter: "Exporter | None" = None) -> None:
        self._exporter = exporter

    @classmethod
    def from_environment(cls) -> "Tracer":
        """A cluster may set the variables on every pod, so nothing here may stop the process."""
        try:
            return cls(load_exporter())
        except MatinsError as error:
            log.warning("traces not sent", error=str(error))
            return cls()

    @property
    def is_on(self) -> bool:
        return self._exporter is not None

    def records(self, run: NewRun) -> bool:
        return self._exporter is not None and self._exporter.samples(run)

    @property
    def records_content(self) -> bool:
        return self._exporter is not None and self._exporter.sends_content

    def traceparent(self, run: NewRun, span_id: str) -> str | None:
        """For a call from that span. With no spans of its own, a run passes on what it got."""
        if self._exporter is None:
            return run.traceparent
        return str(TraceParent(run.trace_id, span_id, self.records(run)))

    def send(self, span: Span) -> None:
        """It never waits for the receiver."""
        if self._exporter:
            self._exporter.send(span)

    def close(self) -> None:
        if self._exporter:
            self._exporter.close()
