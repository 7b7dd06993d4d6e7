"""Executes a claimed run as far as it can go, and says what should become of it."""

from functools import partial

from matins.runs.outcome import Outcome
from matins.workspace.job import SOLE_STEP
from matins_worker.attempt import Attempt
from matins_worker.failures import guarded
from matins_worker.handover import hand_over, note_skills
from matins_worker.workflow.children import perform_item
from matins_worker.workflow.coordinator import Coordinator
from matins_worker.workflow.kinds import perform
from matins_worker.workflow.task import Task, skills_for


def execute(attempt: Attempt) -> Outcome:
    return guarded(attempt, partial(perform_item if attempt.run.parent_id else _whole_run, attempt))


def _whole_run(attempt: Attempt) -> Outcome:
    job = attempt.version.job
    skills = skills_for(attempt, job.graph.steps.values())
    note_skills(attempt, skills)
    if job.steps:
        outcome = Coordinator(attempt, skills).run()
    else:  # A graph of one has nothing to coordinate, and its step's outcome is the run's.
        outcome = perform(Task(attempt, job.graph.steps[SOLE_STEP], attempt.names, skills))
    return hand_over(attempt, outcome) if outcome.succeeded else outcome
