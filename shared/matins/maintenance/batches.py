"""How a task goes through its rows: so many at a time, and each by itself."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from matins.errors import DatabaseUnavailable

log = structlog.get_logger()

BATCH = 500


@contextmanager
def isolated(**names: str) -> Iterator[None]:
    """One bad row must not keep the rest waiting."""
    with structlog.contextvars.bound_contextvars(**names):
        try:
            yield
        except DatabaseUnavailable:
            raise
        except Exception:
            log.exception("maintenance skipped a row")
