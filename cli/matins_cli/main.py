"""The list of commands, and the one place where an error becomes a message."""

import sys
from typing import Annotated

import typer

from matins.errors import MatinsError, explain
from matins_cli import output
from matins_cli.commands import (
    controls,
    findings,
    look,
    people,
    replay,
    runs,
    services,
    skills,
    slots,
    tokens,
    versions,
    workspace,
)

app = typer.Typer(
    help="Run LLM agents unattended, on a fleet of Celery workers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("matins"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version)] = False,
) -> None:
    pass


for command in (
    *(services.demo, workspace.init, services.dev, services.console),
    *(workspace.migrate, workspace.check, workspace.apply, workspace.schema),
    *(runs.run, slots.backfill, look.jobs, look.runs, look.show),
    *(findings.findings, findings.ack, findings.mute, findings.unmute, findings.files),
    *(look.audit, look.doctor, controls.memory),
    *(controls.pause, controls.resume, controls.halt, controls.unhalt),
    *(runs.retry, runs.cancel, runs.resolve, people.approve, people.reject),
    *(versions.versions, versions.rollback, versions.export),
    *(replay.replay, replay.pin, replay.unpin),
):
    app.command()(command)
app.command("next")(slots.next_slots)
app.add_typer(skills.group, name="skills")
app.add_typer(tokens.group, name="tokens")
app.add_typer(controls.channels, name="channels")
for service in (services.worker, services.beat):
    app.command(context_settings=services.PASS_ON_TO_CELERY)(service)


def main() -> None:
    output.set_up()
    try:
        app(prog_name="matins")
    except MatinsError as error:
        output.error(explain(error))
        sys.exit(1)
