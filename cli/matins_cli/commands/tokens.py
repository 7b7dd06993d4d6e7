"""Tokens for the console's API and metrics."""

from typing import Annotated, Literal

import typer

from matins_cli import output
from matins_cli.arguments import connect, operator
from matins_cli.output import JsonFlag

group = typer.Typer(name="tokens", help="List, create and revoke the console's tokens.")


@group.callback(invoke_without_command=True)
def list_tokens(context: typer.Context, as_json: JsonFlag = False) -> None:
    from matins.db.system.tokens import listed

    if context.invoked_subcommand:
        return None
    with connect() as app:
        found = listed(app.db)
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No tokens yet. `matins tokens create NAME` makes one.")
    return output.table(
        ("NAME", "ROLE", "CREATED", "BY"),
        ((t.name, t.role, t.created_at, t.created_by) for t in found),
    )


@group.command()
def create(
    name: Annotated[str, typer.Argument(help="Who the audit log and `approvers` will know it as.")],
    role: Annotated[Literal["viewer", "approver", "admin"], typer.Option()] = "viewer",
    as_json: JsonFlag = False,
) -> None:
    """Make a token, and print it. Only its hash is kept, so it is never shown again."""
    from matins.operations.access import create_token

    with connect() as app:
        secret = create_token(app, name, role, by=operator())
    if as_json:
        output.print_json({"name": name, "role": role, "token": secret})
    else:
        output.say(secret)


@group.command()
def revoke(name: str, as_json: JsonFlag = False) -> None:
    """End a person's token, sessions and links at once."""
    from matins.operations.access import revoke_token

    with connect() as app:
        token = revoke_token(app, name, by=operator())
    if as_json:
        output.print_json(token or {"name": name})
    else:
        output.say(f"{name} is revoked.")
