"""Turns whatever stops a piece of work into what should become of its run."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

import structlog

from matins.errors import DatabaseUnavailable, MatinsError, TemplateError, describe
from matins.runs.outcome import Outcome, backoff
from matins_worker.attempt import Attempt, Stop
from matins_worker.model.errors import ModelError, ModelRefused
from matins_worker.skills.host import HostError

log = structlog.get_logger()
T = TypeVar("T")


def guarded(attempt: Attempt, work: Callable[[], T]) -> T | Outcome:
    try:
        return work()
    except Stop as stop:
        return stop.outcome
    except HostError as error:
        return attempt.out_of_time() or _leave_for_another_worker(attempt, str(error))
    except TemplateError as error:
        return Outcome.failed("template_error", str(error))
    except ModelRefused as error:
        return Outcome.failed("model_refused", str(error))
    except ModelError as error:
        return try_again(attempt, "model_error", str(error), error.wait)
    except DatabaseUnavailable:
        raise
    except MatinsError as error:  # Another worker may be newer, or better set up.
        return try_again(attempt, "configuration", str(error))
    except Exception as error:
        log.exception("attempt crashed")
        return try_again(attempt, "internal_error", describe(error))


def try_again(
    attempt: Attempt, reason: str, cause: str, at_least: timedelta = timedelta()
) -> Outcome:
    """Or fail, if that was the last of the step's `retries` or of the run's attempts."""
    run, retries = attempt.run, attempt.own_step.retries if attempt.own_step else None
    number, of = (
        (run.attempts, run.max_attempts) if retries is None else (run.errors + 1, retries + 1)
    )
    delay = max(backoff(number), at_least)
    return replace(Outcome.retry(reason, cause, attempt=number, of=of, delay=delay), is_error=True)


def _leave_for_another_worker(attempt: Attempt, cause: str) -> Outcome:
    """Normal in a rolling deploy, so it costs no attempt. But it must not go on for ever."""
    run = attempt.run
    log.warning("skill unavailable", error=cause)
    stalled = run.claimed_at - run.stalled_since if run.claimed_at and run.stalled_since else None
    if stalled and stalled > attempt.version.job.limits.time:
        return Outcome.failed("missing_skill", f"No worker could run it: {cause}")
    delay = min(max((stalled or timedelta()) / 10, timedelta(seconds=1)), timedelta(seconds=30))
    return Outcome(
        state="queued", headline=f"{run.worker} cannot run it: {cause}", delay=delay, stalled=True
    )
