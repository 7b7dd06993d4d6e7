"""The same `ask` put to several voters. More than half of them must agree."""

import json
from collections import defaultdict
from itertools import zip_longest
from typing import Any

from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep
from matins.store.workflow.questions import NewQuestion
from matins_worker.attempt import Stop
from matins_worker.failures import try_again
from matins_worker.model.errors import ModelError, ModelRefused
from matins_worker.workflow.kinds.ask import ask, summary
from matins_worker.workflow.kinds.people import decided
from matins_worker.workflow.task import Task


def perform(task: Task) -> Outcome:
    vote, spec = task.step.vote, task.step.ask
    assert vote and spec  # noqa: PT018
    voters = [
        (m or spec.model, p or spec.prompt) for m, p in zip_longest(vote.models, vote.prompts)
    ]
    ballots = [_ballot(task, n, model, prompt) for n, (model, prompt) in enumerate(voters, 1)]
    camps: defaultdict[str, list[Any]] = defaultdict(list)
    for ballot in ballots:
        if ballot.succeeded and isinstance(ballot.output, dict) and vote.field in ballot.output:
            camps[_as_key(ballot.output[vote.field])].append(ballot.output)
    for value, answers in camps.items():
        if len(answers) * 2 > len(voters):
            headline = f"{len(answers)} of {len(voters)} voted {vote.field} = {summary(value)}."
            return Outcome.done(headline, answers[0])
    for ballot in ballots:
        if not ballot.final:  # Its model is down for now, and its vote could decide.
            raise Stop(ballot)

    options = [answers[0] for answers in camps.values()]
    lines = [f"- Voter {n + 1} ({voters[n][0]}): {b.headline}" for n, b in enumerate(ballots)]
    lines += ["", *(f"Choice {n}: {summary(option)}" for n, option in enumerate(options, 1))]
    question = NewQuestion(
        step=task.label,
        message=f"The vote of {task.label} on {vote.field} has no majority.",
        details="\n".join(lines).strip(),
        wants={"schema": spec.output_schema, "options": options},
        asking=vote,
    )
    return decided(task.put_question(task.position("person"), question))


def _ballot(task: Task, number: int, model: str, prompt: str) -> Outcome:
    """An abstention is recorded, so that the count is the same when the run resumes."""
    attempt, scope = task.attempt, f"{task.scope}/voter{number}"
    position = attempt.position(scope, f"abstained{attempt.run.round}")
    if position not in attempt.journal:
        try:
            return ask(task, scope, model, prompt)
        except ModelError as error:
            again = try_again(attempt, "model_error", str(error), error.wait)
            if not (again.final or isinstance(error, ModelRefused)):
                return again
            failure = NewStep(kind="call", name=model, status="error", error=str(error))
            attempt.step(position, lambda: failure)
    return Outcome.failed("model_error", str(attempt.journal[position].error))


def _as_key(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, sort_keys=True, ensure_ascii=False)
