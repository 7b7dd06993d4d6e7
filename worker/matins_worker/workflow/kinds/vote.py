"""The same `ask` put to several voters. More than half of them must agree."""

import json
from collections import defaultdict
from itertools import zip_longest
from typing import Any

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep
from matins.store.workflow.questions import NewQuestion
from matins_worker.model.errors import ModelRefused
from matins_worker.workflow.kinds.ask import ask, summary
from matins_worker.workflow.kinds.people import decided
from matins_worker.workflow.task import Task


def perform(task: Task) -> Outcome:
    vote, spec = task.step.vote, task.step.ask
    assert vote and spec  # noqa: PT018
    voters = list(zip_longest(vote.models, vote.prompts))
    camps: defaultdict[str, list[Any]] = defaultdict(list)
    lines = []
    for number, (model, prompt) in enumerate(voters, 1):
        ballot = _ballot(
            task, f"{task.scope}/voter{number}", model or spec.model, prompt or spec.prompt
        )
        if ballot.succeeded and isinstance(ballot.output, dict) and vote.field in ballot.output:
            camps[_as_key(ballot.output[vote.field])].append(ballot.output)
        lines.append(f"- Voter {number} ({model or spec.model}): {ballot.headline}")
    for value, ballots in camps.items():
        if len(ballots) * 2 > len(voters):
            headline = f"{len(ballots)} of {len(voters)} voted {vote.field} = {summary(value)}."
            return Outcome.done(headline, ballots[0])

    options = [ballots[0] for ballots in camps.values()]
    lines += ["", *(f"Choice {n}: {summary(option)}" for n, option in enumerate(options, 1))]
    question = NewQuestion(
        step=task.label,
        message=f"The vote of {task.label} on {vote.field} has no majority.",
        details="\n".join(lines).strip(),
        wants={"schema": spec.output_schema, "options": options},
        asking=vote,
    )
    return decided(task.put_question(task.position("person"), question))


def _ballot(task: Task, scope: str, model: str, prompt: str) -> Outcome:
    """A refusal is recorded, so that the count is the same when the run resumes."""
    attempt = task.attempt
    position = attempt.position(scope, f"refused{attempt.run.round}")
    if position not in attempt.journal:
        try:
            return ask(task, scope, model, prompt)
        except ModelRefused as error:
            refusal = NewStep(kind="call", name=model, status="error", error=str(error))
            attempt.step(position, lambda: refusal)
    return Outcome.failed("model_refused", str(attempt.journal[position].error))


def _as_key(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, sort_keys=True, ensure_ascii=False)
