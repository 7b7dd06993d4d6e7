"""Changing how a job behaves, without changing its file."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from matins.errors import MatinsError, suggest
from matins_cli import output
from matins_cli.arguments import Job, Jobs, Tags, connect, json_argument, operator, selector
from matins_cli.completion import job_names
from matins_cli.output import JsonFlag
from matins_cli.rows import subject

if TYPE_CHECKING:
    from matins.db.registry.selection import Selector
    from matins.operations.controls import Flip

_MOST_WARNED = 10

AnyJob = Annotated[
    str | None,
    typer.Argument(metavar="JOB", help="Default: every job.", autocompletion=job_names),
]
Note = Annotated[str | None, typer.Option(help="Why, for the audit log and for skipped runs.")]

channels = typer.Typer(
    name="channels", help="Work with the channels in matins.yaml.", no_args_is_help=True
)


def pause(
    job: Jobs = None,
    tags: Tags = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Then it resumes by itself.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="In the job's zone.")] = None,
    note: Note = None,
    as_json: JsonFlag = False,
) -> None:
    """Skip a job's slots. It can still be fired by hand."""
    _switch("pause", selector(job, tags, required=True), as_json, note, duration, until)


def resume(job: Jobs = None, tags: Tags = None, as_json: JsonFlag = False) -> None:
    """End a pause."""
    _switch("resume", selector(job, tags, required=True), as_json)


def halt(
    job: AnyJob = None, tags: Tags = None, note: Note = None, as_json: JsonFlag = False
) -> None:
    """The kill switch: no new runs, and no further call from runs in flight."""
    _switch("halt", selector(job, tags), as_json, note)


def unhalt(job: AnyJob = None, tags: Tags = None, as_json: JsonFlag = False) -> None:
    """End a halt. The runs that it stopped carry on."""
    _switch("unhalt", selector(job, tags), as_json)


def memory(
    job: Job,
    new: Annotated[
        str | None, typer.Option("--set", metavar="JSON", help="Replace it: JSON, @FILE or -.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to its initial value.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show or set what a job hands from run to run."""
    from matins.operations.memory import read_memory, set_memory

    value = None if new is None else json_argument("--set", new)
    if new is not None and (reset or not isinstance(value, dict)):
        raise MatinsError('--set takes a JSON object such as {"cursor": 0}, and no --reset')
    with connect() as app:
        if reset or new is not None:
            set_memory(app, job, value, by=operator())
        stored = read_memory(app, job)
    if as_json:
        return output.print_json(stored.value)
    output.say(json.dumps(stored.value, indent=2, ensure_ascii=False))
    if stored.updated_at is None:
        return output.say("This is the job file's initial value.")
    expiry = (", and expires at ", stored.expires_at) if stored.expires_at else ()
    return output.say(f"Saved by {stored.updated_by} at ", stored.updated_at, *expiry, ".")


@channels.command("test")
def try_channel(name: str, as_json: JsonFlag = False) -> None:
    """Send a test message, and report what the service answers."""
    from matins.definitions.config import CONFIG_FILE, load_config
    from matins.notify.channels.base import SendError
    from matins.notify.sending import send_test
    from matins.settings import load_settings

    known = load_config(load_settings()).channels
    if name not in known:
        raise MatinsError(f"{CONFIG_FILE} has no channel {name!r}; {suggest(name, known)}")
    try:
        send_test(known[name], name, operator())
    except SendError as error:
        raise MatinsError(
            f"the channel {name} did not take the message ({error}). Check its `url` and `secret`."
        ) from None
    if as_json:
        output.print_json({"channel": name, "state": "sent"})
    else:
        output.say(output.status("sent"), f" a test message to {name}")


@channels.command()
def resend(name: str, as_json: JsonFlag = False) -> None:
    """Send again the messages that were given up on in the last day."""
    from matins.operations import messages

    with connect() as app:
        count = messages.resend(app, name, by=operator())
    if as_json:
        output.print_json({"channel": name, "messages": count})
    else:
        output.say(f"On their way to {name} again: {count:,}.")


def _switch(
    how: "Flip",
    chosen: "Selector",
    as_json: bool,
    note: str | None = None,
    duration: str | None = None,
    until: str | None = None,
) -> None:
    from matins.db.registry.switches import EVERY_JOB
    from matins.operations.controls import end_of_pause, flip

    with connect() as app:
        end = end_of_pause(app, chosen, duration, until)
        report = flip(app, how, chosen, note=note, until=end, by=operator())
    if as_json:
        return output.print_json(report)
    changed, still_on = report["changed"], report["switches"]
    on, word = how in ("halt", "pause"), "halted" if "halt" in how else "paused"
    state = ("now" if changed else "already") if on else ("no longer" if changed else "not")
    output.say(
        f"{subject(chosen, report['jobs'])} {state} {word}", *((" until ", end) if end else ()), "."
    )
    for switch in [] if on else still_on[:_MOST_WARNED]:
        output.warn(
            f"still on for {'every job' if switch.job == EVERY_JOB else switch.job}: {switch}"
        )
    if not on and (more := len(still_on[_MOST_WARNED:])):
        output.warn(f"and for {more:,} more; see `matins jobs`")
    return None
