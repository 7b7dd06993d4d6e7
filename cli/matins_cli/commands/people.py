"""Answering what a run has asked."""

from typing import Annotated, Any

import typer

from matins_cli.arguments import RunId, connect, json_argument, operator
from matins_cli.commands.runs import print_brief
from matins_cli.output import JsonFlag

StepOption = Annotated[
    str | None, typer.Option("--step", metavar="ID", help="If the run has asked several things.")
]
Comment = Annotated[str | None, typer.Option(help="Kept with the answer, and shown to the run.")]


def approve(
    run_id: RunId,
    step: StepOption = None,
    comment: Comment = None,
    output: Annotated[
        str | None, typer.Option(metavar="JSON", help="For a step that was handed to you.")
    ] = None,
    choice: Annotated[int | None, typer.Option(help="For a vote with no majority.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say yes to a run's question."""
    value = None if output is None else json_argument("--output", output)
    _answer(run_id, step, as_json, approved=True, comment=comment, output=value, choice=choice)


def reject(
    run_id: RunId, step: StepOption = None, comment: Comment = None, as_json: JsonFlag = False
) -> None:
    """Say no to a run's question."""
    _answer(run_id, step, as_json, approved=False, comment=comment)


def _answer(run_id: str, step: str | None, as_json: bool, **answer: Any) -> None:
    from matins.runs.approvals import answer_run

    with connect() as app:
        print_brief(app, answer_run(app, run_id, step, by=operator(), **answer), as_json)
