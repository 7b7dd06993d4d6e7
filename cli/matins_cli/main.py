"""The list of commands, and the one place where an error becomes a message."""

import sys
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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
    spend,
    tokens,
    versions,
    workspace,
)

_SECTIONS: dict[str, Sequence[Callable[..., None] | typer.Typer]] = {
    "Get started": (services.demo, workspace.init, services.dev, look.doctor),
    "Write and change jobs": (
        *(workspace.check, workspace.apply, slots.next_slots, skills.group, replay.replay),
        *(replay.pin, replay.unpin, versions.versions, versions.rollback, versions.export),
        workspace.schema,
    ),
    "Run jobs": (runs.run, slots.backfill, runs.retry, runs.cancel),
    "See what happened": (
        *(look.jobs, look.runs, look.show, findings.files, findings.findings, spend.spend),
        look.audit,
    ),
    "Answer": (people.approve, people.reject, runs.resolve, findings.ack),
    "Stop, silence and steer": (
        *(controls.pause, controls.resume, controls.halt, controls.unhalt),
        *(findings.mute, findings.unmute, controls.memory),
    ),
    "Operate the fleet": (
        *(workspace.migrate, services.worker, services.beat, services.console),
        *(tokens.group, controls.channels),
    ),
}


def _name_of(command: Callable[..., None] | typer.Typer) -> str:
    if isinstance(command, typer.Typer):
        return str(command.info.name)
    return "next" if command is slots.next_slots else command.__name__


class _InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in _SECTIONS.items():
            names = map(_name_of, commands)
            rows = [(f"{name:<8}", self.commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_InSections,
    help="Run LLM agents unattended, on a fleet of Celery workers.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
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
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in chain(*_SECTIONS.values()):
    if isinstance(command, typer.Typer):
        app.add_typer(command)
    else:
        to_celery = command in (services.worker, services.beat)
        settings = services.PASS_ON_TO_CELERY if to_celery else None
        app.command(_name_of(command), context_settings=settings)(command)


def main() -> None:
    output.set_up()
    try:
        app(prog_name="matins")
    except MatinsError as error:
        output.error(explain(error))
        sys.exit(1)
