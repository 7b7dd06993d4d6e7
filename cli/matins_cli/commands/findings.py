"""What the jobs have found wrong, and the files that go with it."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from matins.errors import MatinsError
from matins_cli import output
from matins_cli.arguments import Jobs, RunId, Tags, connect, operator, selector
from matins_cli.completion import job_names
from matins_cli.output import JsonFlag, status
from matins_cli.rows import subject
from matins_cli.timeline import summary_of

if TYPE_CHECKING:
    from matins.db.registry.selection import Selector

Target = Annotated[str | None, typer.Argument(metavar="[JOB_OR_FINDING]", autocompletion=job_names)]


def findings(
    job: Jobs = None,
    tags: Tags = None,
    resolved_too: Annotated[bool, typer.Option("--all", help="The resolved ones too.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000)] = 1000,
    as_json: JsonFlag = False,
) -> None:
    """List what is wrong, the most severe first."""
    from matins.operations.findings import list_findings

    with connect() as app:
        found = list_findings(
            app, selector(job or None, tags), resolved_too=resolved_too, limit=limit
        )
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No findings." if resolved_too else "No open findings.")
    return output.table(
        ("FINDING", "JOB", "SEVERITY", "STATE", "SINCE", "WHAT"),
        (
            (
                *(each["id"][:8], " · ".join(filter(None, (each["job"], each["scope"])))),
                *(status(each["severity"]), status(each["state"])),
                datetime.fromisoformat(each["first_seen"]),
                summary_of(each),
            )
            for each in found
        ),
    )


def ack(
    finding: Annotated[str, typer.Argument(help="Its id, or the start of it.")],
    resolve: Annotated[bool, typer.Option("--resolve", help="Close it as well.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Stop a finding's reminders and escalation."""
    from matins.operations.findings import acknowledge

    with connect() as app:
        found = acknowledge(app, finding, resolve=resolve, by=operator())
    if as_json:
        return output.print_json(found)
    by = f" by {found['handled_by']}" if found["handled_by"] else ""
    then = (
        "If a run finds it again, it is new." if resolve else "You will hear when it is resolved."
    )
    return output.say(
        status("resolved" if resolve else "acknowledged"), f"{by}: {found['subject']}. {then}"
    )


def mute(
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 2h or 3d.")],
    target: Target = None,
    tags: Tags = None,
    as_json: JsonFlag = False,
) -> None:
    """Hold messages for one digest at the end. Runs go on."""
    from matins.operations import findings as operations

    chosen = selector(target, tags, required=True)
    with connect() as app:
        _print_mute(chosen, operations.mute(app, chosen, duration, by=operator()), as_json)


def unmute(target: Target = None, tags: Tags = None, as_json: JsonFlag = False) -> None:
    """End a mute, and send what it has held."""
    from matins.operations import findings as operations

    chosen = selector(target, tags, required=True)
    with connect() as app:
        _print_mute(chosen, operations.unmute(app, chosen, by=operator()), as_json)


def files(
    run_id: RunId,
    name: Annotated[str | None, typer.Argument(help="Save this one: its name or its id.")] = None,
    to: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PATH", help="Where; - to print it.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List a run's files, or save one."""
    from matins.operations.files import list_files, read_file

    with connect() as app:
        if name is None:
            return _print_files(run_id, list_files(app, run_id), as_json)
        file, content = read_file(app, run_id, name)
    if to == "-":
        sys.stdout.buffer.write(content)
        return None
    path = Path(to or ".")
    path = path / file.name if path.is_dir() else path
    try:
        # A skill chose the name, so it replaces a file only where the person has given the path.
        with path.open("wb" if str(path) == to else "xb") as saved:
            saved.write(content)
    except OSError as error:
        raise MatinsError(f"cannot write {path}: {error.strerror}. Choose with --output.") from None
    if as_json:
        return output.print_json(vars(file) | {"path": str(path)})
    return output.say(status("created"), f" {path}, {file.size:,} bytes")


def _print_files(run_id: str, found: list[Any], as_json: bool) -> None:
    if as_json:
        output.print_json(found)
    elif found:
        output.table(("FILE", "BYTES", "NAME"), ((f.id[:8], f"{f.size:,}", f.name) for f in found))
        output.note(f"To save one: matins files {run_id[:8]} NAME")
    else:
        output.say("That run has no files.")


def _print_mute(chosen: "Selector", report: dict[str, Any], as_json: bool) -> None:
    what = (
        f"The finding {report['subject']} is"
        if report["finding"]
        else subject(chosen, report["jobs"])
    )
    if as_json:
        output.print_json(report)
    elif report["muted_until"]:
        output.say(what, " muted until ", report["muted_until"], ".")
    else:
        output.say(what, " no longer muted." if report["changed"] else " not muted.")
