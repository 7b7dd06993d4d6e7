"""Reading what was typed, and who typed it."""

import getpass
import os
import socket
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from matins.errors import MatinsError
from matins.payloads import parse_json
from matins_cli.completion import job_names, tag_names

if TYPE_CHECKING:
    from matins.app_context import AppContext
    from matins.db.registry.selection import Selector

Job = Annotated[str, typer.Argument(autocompletion=job_names)]
Jobs = Annotated[
    str | None,
    typer.Argument(metavar="JOB", help="With all its instances.", autocompletion=job_names),
]
Tags = Annotated[
    list[str] | None,
    typer.Option(
        "--tag",
        metavar="TAG",
        help="The jobs with this tag. If it is repeated, those with every one.",
        autocompletion=tag_names,
    ),
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="A time in UTC, or an age: 2h.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="A date means all of that day.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
RunFunctionsFlag = Annotated[
    bool,
    typer.Option(
        "--run-functions", help="Let agent functions run. What is no @skill is really done."
    ),
]
WaitFlag = Annotated[
    bool,
    typer.Option("--wait", help="Exit 0 for acted or no-op, 3 for blocked or waiting, else 1."),
]
EmbeddedFlag = Annotated[
    bool, typer.Option("--embedded", help="Run on embedded servers, not in a scratch schema.")
]


def connect() -> "AppContext":
    from matins.app_context import AppContext
    from matins.settings import load_settings

    return AppContext(load_settings())


def json_argument(option: str, value: str) -> Any:
    """JSON text, `@FILE`, or `-` for standard input."""
    try:
        if value == "-":
            return parse_json(sys.stdin.buffer.read())
        return parse_json(Path(value[1:]).read_bytes() if value.startswith("@") else value)
    except OSError as error:
        raise MatinsError(f"{option}: cannot read {value[1:]}: {error.strerror}") from None
    except ValueError as error:
        raise MatinsError(f"{option} is not valid JSON: {error}") from None


def time_argument(option: str, value: str, zone: ZoneInfo) -> datetime:
    """A time with no offset is in `zone`."""
    from matins.definitions.timing.clocks import read_time

    return read_time(option, value, zone)


def selector(job: str | None, tags: list[str] | None, *, required: bool = False) -> "Selector":
    from matins.db.registry.selection import Selector

    if required and job is None and not tags:
        raise MatinsError("name a job, or give --tag")
    return Selector(job, [tag.strip() for listed in tags or () for tag in listed.split(",")])


def operator() -> str:
    """For the audit log. It is a name, not proof: whoever has the database's URL can act."""
    if name := os.environ.get("MATINS_OPERATOR"):
        return name
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's uid often has no name.
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


def use_dev_samples() -> None:
    """Let skills that run here reach the sample services of a running `matins dev`."""
    from matins.settings import load_settings

    for name in ("SERVICES_URL", "JENKINS_URL"):
        with suppress(MatinsError, KeyError):
            os.environ.setdefault(name, load_settings().dev.url(name))
