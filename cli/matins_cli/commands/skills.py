"""Listing skills, and trying one alone."""

import json
import uuid
from typing import TYPE_CHECKING, Annotated

import typer

from matins.errors import MatinsError
from matins_cli import output
from matins_cli.arguments import json_argument, use_dev_samples
from matins_cli.output import JsonFlag
from matins_cli.rows import skill_row

if TYPE_CHECKING:
    from matins_worker.skills.library import Library

group = typer.Typer(
    name="skills",
)


@group.callback(invoke_without_command=True)
def skills(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List the workspace's skills, and any that do not load."""
    if context.invoked_subcommand:
        return None
    with _library() as library:
        catalogue = library.catalogue()
    found = [skill for _, skill in sorted(catalogue.everything.items())]
    if as_json:
        shown = ("name", "kind", "description", "parameters", "timeout", "policy", "key", "file")
        listed = [{name: getattr(skill, name) for name in shown} for skill in found]
        lists = {
            "skills": [each for each in listed if each["kind"] != "agent"],
            "functions": [each for each in listed if each["kind"] == "agent"],
        }
        return output.print_json(vars(catalogue) | lists)
    for problem in (*catalogue.problems, *catalogue.warnings):
        output.warn(str(problem))
    return output.table(
        ("SKILL", "KIND", "IF UNKNOWN", "FILE", "DESCRIPTION"), map(skill_row, found)
    )


@group.command()
def call(
    name: str,
    args: Annotated[str, typer.Option(metavar="JSON", help="JSON, @FILE, or - for stdin.")] = "{}",
    as_json: JsonFlag = False,
) -> None:
    """Call one skill for real, with no run. A write is made, and nothing records it."""
    from matins.logs import configure_logs
    from matins_worker.skills.host import HostError, Tenant

    if not isinstance(arguments := json_argument("--args", args), dict):
        raise MatinsError('--args takes a JSON object, such as {"service": "checkout"}')
    use_dev_samples()
    with _library() as library:
        catalogue = library.catalogue([name])
        if (skill := catalogue.skills.get(name)) is None:
            unknown = catalogue.lacks(name) or f"unknown skill {name!r}"
            raise MatinsError("\n".join([unknown, *map(str, catalogue.problems)]))
        if skill.file is None:
            raise MatinsError(f"{name} is built in, and works only inside a run")
        context = dict.fromkeys(("idempotency_key", "run_id", "job", "trace_id"), str(uuid.uuid4()))
        try:
            with library.host_for(skill, Tenant()) as host:
                configure_logs("info")  # For what the skill prints and logs.
                reply = host.call(skill, arguments, context, skill.timeout)
        except HostError as error:
            raise MatinsError(str(error)) from None
    if not reply.succeeded:
        unknown = " Whether it happened is unknown." * (
            skill.kind == "write" and reply.status == "error"
        )
        raise MatinsError(f"{name}: {reply.message}{unknown}")
    if as_json:
        output.print_json({"status": reply.status, "result": reply.value})
    else:
        output.say(
            output.status(reply.status), " ", json.dumps(reply.value, indent=2, ensure_ascii=False)
        )


def _library() -> "Library":
    from matins.definitions.config import Config, load_config
    from matins.settings import load_settings
    from matins_worker.skills.library import Library

    settings = load_settings()
    try:
        config = load_config(settings)
    except MatinsError as error:
        output.warn(f"{error}\nSo no MCP server or everyday skill is used.")
        config = Config()
    return Library(settings, lambda: config)
