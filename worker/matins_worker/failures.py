"""Turns whatever stops a piece of work into what should become of its run."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

import structlog

from matins.db.execution.runs import Run
from matins.errors import DatabaseUnavailable, MatinsError, OverLimit, TemplateError, describe
from matins.outcome import Outcome, backoff
from matins_worker.claim import Claim, Stop
from matins_worker.model.errors import ModelError, ModelRefused
from matins_worker.skills.host import HostError

log = structlog.get_logger()
T = TypeVar("T")


class SkillFailed(Exception):
    """A step's own skill has, and another try may do better."""


def guarded(claim: Claim, work: Callable[[], T]) -> T | Outcome:
    try:
        return work()
    except Stop as stop:
        return stop.outcome
    except SkillFailed as error:
        return claim.out_of_time() or _try_again(claim, "skill_error", str(error))
    except HostError as error:
        return claim.out_of_time() or _leave_for_another_worker(claim, str(error))
    except TemplateError as error:
        return Outcome.failed("template_error", str(error))
    except OverLimit as error:
        return Outcome.blocked("bad_output", f"Matins {error}")
    except ModelRefused as error:
        return Outcome.failed("model_refused", str(error))
    except ModelError as error:
        return _try_again(claim, "model_error", str(error), error.wait)
    except DatabaseUnavailable:
        raise
    except MatinsError as error:  # Another worker may be newer, or better set up.
        return _try_again(claim, "configuration", str(error))
    except Exception as error:
        log.exception("attempt crashed")
        return _try_again(claim, "internal_error", describe(error))


def crashed(run: Run, error: Exception) -> Outcome:
    """For an error around the work, rather than in it."""
    log.exception("attempt crashed")
    return Outcome.retry(
        "internal_error", describe(error), attempt=run.attempts, of=run.max_attempts
    )


def _try_again(claim: Claim, reason: str, cause: str, at_least: timedelta = timedelta()) -> Outcome:
    """Or fail, if that was the last try."""
    number, of = claim.tries
    delay = max(backoff(number), at_least)
    return replace(Outcome.retry(reason, cause, attempt=number, of=of, delay=delay), is_error=True)


def _leave_for_another_worker(claim: Claim, cause: str) -> Outcome:
    """Normal in a rolling deploy, so it costs no attempt. But it must not go on for ever."""
    run = claim.run
    log.warning("skill unavailable", error=cause)
    stalled = run.claimed_at - run.stalled_since if run.claimed_at and run.stalled_since else None
    if stalled and stalled > claim.version.job.limits.time:
        return Outcome.failed("missing_skill", f"No worker could run it: {cause}")
    delay = min(max((stalled or timedelta()) / 10, timedelta(seconds=1)), timedelta(seconds=30))
    return Outcome(
        state="queued", headline=f"{run.worker} cannot run it: {cause}", delay=delay, stalled=True
    )
