"""Executes a claimed run as far as it can go, and says what should become of it."""

import math
from datetime import timedelta

import structlog

from matins.errors import DatabaseUnavailable, MatinsError, TemplateError, describe
from matins.runs.outcome import Outcome, backoff
from matins_worker.agent.loop import AgentLoop
from matins_worker.attempt import Attempt, Stop
from matins_worker.handover import hand_over, note_skills
from matins_worker.model.errors import ModelError, ModelRefused
from matins_worker.sequence import run_steps
from matins_worker.skills.host import HostError
from matins_worker.skills.protocol import SkillSpec

log = structlog.get_logger()

# `agent:` is a graph of one step, and this is its id.
_SOLE_STEP = "agent"


def execute(attempt: Attempt) -> Outcome:
    run = attempt.run

    def retry(reason: str, cause: str, at_least: timedelta = timedelta()) -> Outcome:
        delay = max(backoff(run.attempts), at_least)
        return Outcome.retry(reason, cause, attempt=run.attempts, of=run.max_attempts, delay=delay)

    try:
        skills, agent = _skills(attempt), attempt.version.job.agent
        note_skills(attempt, skills)
        if agent:
            outcome = AgentLoop(attempt, _SOLE_STEP, agent, skills).run()
        else:
            outcome = run_steps(attempt, skills)
        return hand_over(attempt, outcome) if outcome.succeeded else outcome
    except Stop as stop:
        return stop.outcome
    except HostError as error:
        return attempt.out_of_time() or _leave_for_another_worker(attempt, str(error))
    except TemplateError as error:
        return Outcome.failed("template_error", str(error))
    except ModelRefused as error:
        return Outcome.failed("model_refused", str(error))
    except ModelError as error:
        return retry("model_error", str(error), error.wait)
    except DatabaseUnavailable:
        raise
    except MatinsError as error:  # Another worker may be newer, or better set up.
        return retry("configuration", str(error))
    except Exception as error:
        log.exception("attempt crashed")
        return retry("internal_error", describe(error))


def _skills(attempt: Attempt) -> dict[str, SkillSpec]:
    job = attempt.version.job
    catalogue = attempt.worker.library.catalogue(job.skills, attempt.allow(math.inf))
    for pattern in (*job.skills, *(job.agent.requires if job.agent else ())):
        if lack := catalogue.lacks(pattern):
            broken = "".join(f" ({problem})" for problem in catalogue.problems[:3])
            raise HostError(lack + broken)
    return catalogue.allowed(job.skills)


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
