"""One log stream for Matins, Celery and libraries: readable on a terminal, JSON anywhere else."""

import logging
import sys
from logging.handlers import WatchedFileHandler
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from matins.redaction import redact_data


def configure_logs(
    level: str, *, library_level: int | str = logging.WARNING, file: str | None = None
) -> None:
    context: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *context,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=lambda *_: logging.getLogger("matins"),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(pad_event_to=20, sort_keys=False)
        if not file and sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    handler = WatchedFileHandler(file) if file else logging.StreamHandler(sys.__stderr__)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*context, structlog.stdlib.add_logger_name],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _redact,
                renderer,
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=library_level, force=True)
    logging.getLogger("matins").setLevel(level.upper())
    logging.captureWarnings(True)


def _redact(_logger: Any, _method: str, event: EventDict) -> EventDict:
    return {key: redact_data(value) for key, value in event.items()}
