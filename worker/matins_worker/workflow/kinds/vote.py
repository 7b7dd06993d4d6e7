"""The same `ask` put to several voters. More than half of them must agree."""

import json
from collections import defaultdict
from functools import partial
from itertools import zip_longest
from typing import Any

from matins.db.execution.steps import NewStep
from matins.db.workflow.questions import NewQuestion
from matins.outcome import Outcome
from matins_worker.model.errors import ModelError, ModelRefused
from matins_worker.parallel import side_by_side
from matins_worker.workflow.context import StepContext
from matins_worker.workflow.kinds.ask import ask, summary
from matins_worker.workflow.kinds.people import decided


def perform(ctx: StepContext) -> Outcome:
    vote, spec = ctx.step.vote, ctx.step.ask
    assert vote and spec  # noqa: PT018
    voters = [
        (m or spec.model, p or spec.prompt) for m, p in zip_longest(vote.models, vote.prompts)
    ]
    cast = side_by_side([partial(_ballot, ctx, n, *voter) for n, voter in enumerate(voters, 1)])
    ballots = [ballot for ballot in cast if isinstance(ballot, Outcome)]
    camps: defaultdict[str, list[Any]] = defaultdict(list)
    for ballot in ballots:
        if ballot.succeeded and isinstance(ballot.output, dict) and vote.field in ballot.output:
            camps[_as_key(ballot.output[vote.field])].append(ballot.output)
    for value, answers in camps.items():
        if len(answers) * 2 > len(voters):
            headline = f"{len(answers)} of {len(voters)} voted {vote.field} = {summary(value)}."
            return Outcome.done(headline, answers[0])
    for error in (each for each in cast if isinstance(each, ModelError)):
        raise error  # Its model is down for now, and its vote could decide.

    options = [answers[0] for answers in camps.values()]
    lines = [f"- Voter {n + 1} ({voters[n][0]}): {b.headline}" for n, b in enumerate(ballots)]
    lines += ["", *(f"Choice {n}: {summary(option)}" for n, option in enumerate(options, 1))]
    question = NewQuestion(
        step=ctx.label,
        message=f"The vote of {ctx.label} on {vote.field} has no majority.",
        details="\n".join(lines).strip(),
        wants={"schema": spec.output_schema, "options": options},
        asking=vote,
    )
    return decided(ctx.ask_person(ctx.position("person"), question))


def _ballot(ctx: StepContext, number: int, model: str, prompt: str) -> Outcome | ModelError:
    """An abstention is recorded, so that the count is the same when the run resumes."""
    scope = f"{ctx.scope}/voter{number}"
    position = ctx.journal.position(scope, f"abstained{ctx.run.retry}")
    if not (abstention := ctx.journal.get(position)):
        try:
            return ask(ctx, scope, model, prompt)
        except ModelError as error:
            if not (ctx.is_last_try or isinstance(error, ModelRefused)):
                return error
            failure = NewStep(kind="call", name=model, status="error", error=str(error))
            abstention = ctx.journal.step(position, lambda: failure)
    return Outcome.failed("model_error", str(abstention.error))


def _as_key(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, sort_keys=True, ensure_ascii=False)
