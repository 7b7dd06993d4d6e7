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

from matins.durations import parse_duration
from matins.errors import MatinsError
from matins.payloads import parse_json

if TYPE_CHECKING:
    from matins.app_context import AppContext

    pass

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
RunFunctionsFlag = Annotated[
    bool,
    typer.Option(
        "--run-functions", help="Let agent functions run. What is no @skill is really done."
    ),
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


def past_time_argument(option: str, value: str | None, now: datetime) -> datetime | None:
    """A time in UTC unless it says otherwise, or a duration such as 2h for that long ago."""
    if value is None:
        return None
    try:
        return now - parse_duration(value)
    except ValueError:
        return time_argument(option, value, ZoneInfo("UTC"))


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
