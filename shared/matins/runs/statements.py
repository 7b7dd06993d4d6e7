"""Gathers what a run's steps have said of findings, however the run has ended."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from matins.db.database import Sql
from matins.db.execution.runs import Run
from matins.db.workflow import stages
from matins.definitions.job import Job
from matins.findings import Statement, listed_in, within_limit, worst_first
from matins.outcome import Outcome

_MOST_NAMED = 3


def with_all_statements(sql: Sql, job: Job, run: Run, outcome: Outcome) -> Outcome:
    statements = list(outcome.statements)
    if job.steps and job.has_agents:
        statements += _of_agent_steps(sql, job, run, outcome)
    if not outcome.succeeded:
        statements = [replace(each, thorough=False) for each in statements]
    if not job.notify.evidence:
        statements = [
            replace(each, findings=[replace(found, evidence=None) for found in each.findings])
            for each in statements
        ]
    outcome = replace(outcome, statements=within_limit(statements))
    if statements and outcome.stock_headline and outcome.verdict == "no-op":
        return replace(outcome, headline=_headline(outcome.statements))
    return outcome


def _of_agent_steps(sql: Sql, job: Job, run: Run, outcome: Outcome) -> Iterator[Statement]:
    for id, rows in groupby(stages.stated_by_agents(sql, run), key=lambda row: row.step):
        stage, *_ = items = list(rows)
        stated = [Statement.from_json(each) for item in items for each in item.statements or ()]
        # With no items there is nothing to find.
        no_items = job.graph.steps[id].for_each and (stage.state, stage.total) == ("done", None)
        if stated or no_items:
            short = any(each == id or job.graph.precedes(each, id) for each in outcome.fell_short)
            all_spoke = no_items or len(stated) == len(items)
            yield Statement(
                id,
                worst_first(finding for each in stated for finding in each.findings),
                min((each.as_of for each in stated), default=stage.started_at),
                thorough=bool(all_spoke and not short and all(each.thorough for each in stated)),
                # Each item restates its own findings, and they are seldom all asked at once.
                reused=bool(stated) and all(each.reused for each in stated),
            )


def _headline(statements: list[Statement]) -> str:
    match listed_in(statements):
        case []:
            return "All clear."
        case [one]:
            return one.sentence
        case several:
            names = ", ".join(each.subject for each in several[:_MOST_NAMED])
            return f"{len(several):,} findings: {names}" + ", …" * (len(several) > _MOST_NAMED)
