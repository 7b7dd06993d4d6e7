"""`?wait=`: answering once a run has come to rest. Waiting holds no thread and no connection."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Query
from fastapi.concurrency import run_in_threadpool

from matins.app_context import AppContext
from matins.db.execution import runs
from matins.db.execution.runs import Run
from matins.durations import parse_duration
from matins.errors import DatabaseUnavailable, MatinsError
from matins.outcome import is_at_rest

# Proxies commonly give up on a request after a minute.
_MOST_SECONDS = 50
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
_WORDS = {"true": _MOST_SECONDS, "": _MOST_SECONDS, "false": 0}
_HELP = f"Seconds, at most {_MOST_SECONDS}, to wait for the run to end or to need a person."


def _seconds(wait: Annotated[str, Query(description=_HELP)] = "0") -> float:
    if wait.lower() in _WORDS:
        return _WORDS[wait.lower()]
    try:
        asked = parse_duration(f"{wait}s" if wait[-1].isdigit() else wait)
    except ValueError:
        raise MatinsError(f"wait: expected `true`, or seconds such as 30, got {wait!r}") from None
    return min(asked.total_seconds(), _MOST_SECONDS)


Wait = Annotated[float, Depends(_seconds)]


async def waited_for(app: AppContext, run: Run, seconds: float) -> Run:
    """As it is when the time is up, if it has not come to rest by then."""
    give_up_at, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while not is_at_rest(run.state, run.reason) and (left := give_up_at - time.monotonic()) > 0:
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 1.25, _LONGEST_PAUSE)
        with suppress(DatabaseUnavailable):
            run = await run_in_threadpool(runs.get, app.db, run.id)
    return run
