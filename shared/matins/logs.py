"""One log stream for Matins, Celery and libraries: readable on a terminal, JSON anywhere else."""

import logging
import sys
from contextlib import suppress
from logging.handlers import WatchedFileHandler
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from matins.redaction import redact

_CONTEXT: list[Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso", utc=True),
    structlog.processors.format_exc_info,
]


def _mask(_logger: Any, _method: str, event: EventDict) -> EventDict:
    return {redact(key): _masked(value) for key, value in event.items()}


def _masked(value: Any) -> Any:
    """A renderer would write out any other object after the masking."""
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, dict):
        return {redact(str(key)): _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_masked, value)]
    return redact(value if isinstance(value, str) else repr(value))


class _Sink:
    """Takes Matins's own lines past `logging`, whose records would be a tenth of a run's cost."""

    handler: "logging.StreamHandler[Any]"
    renderer: Processor

    def render(self, _logger: Any, method: str, event: EventDict) -> str:
        return str(self.renderer(None, method, _mask(None, method, event)))

    def write(self, line: str) -> None:
        handler = self.handler
        with handler.lock, suppress(OSError, ValueError):  # type: ignore[union-attr]
            if isinstance(handler, WatchedFileHandler):
                handler.reopenIfNeeded()
                handler.stream = handler.stream or handler._open()  # If that failed last time.
            handler.stream.write(line + "\n")
            handler.stream.flush()

    debug = info = warning = error = critical = write


# The same one throughout: a logger that has been used keeps it, and Celery configures twice.
_sink = _Sink()


def mask_unconfigured_logs() -> None:
    """For a test's process. By default structlog masks nothing, and prints every local variable."""
    if not structlog.is_configured():
        structlog.configure(processors=[*_CONTEXT, _mask, structlog.dev.ConsoleRenderer()])


def configure_logs(
    level: str, *, library_level: int | str = logging.WARNING, file: str | None = None
) -> None:
    _sink.renderer = (
        structlog.dev.ConsoleRenderer(pad_event_to=20, sort_keys=False)
        if not file and sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    _sink.handler = WatchedFileHandler(file) if file else logging.StreamHandler(sys.__stderr__)
    _sink.handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*_CONTEXT, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, _sink.render],
        )
    )
    structlog.configure(
        processors=[*_CONTEXT, _sink.render],
        logger_factory=lambda *_: _sink,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_sink.handler], level=library_level, force=True)
    logging.captureWarnings(True)
