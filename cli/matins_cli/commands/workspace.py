"""Setting up a workspace, and getting it into the database."""

from pathlib import Path
from typing import Annotated

import typer

from matins.errors import InvalidWorkspace
from matins_cli import output
from matins_cli.arguments import connect
from matins_cli.output import JsonFlag
from matins_cli.scaffold import RECIPES, copy_recipe, copy_starter


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path(),
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help=", ".join(RECIPES))] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a workspace from a recipe, or with starter jobs that use sample services."""
    files = copy_starter(folder) if recipe is None else copy_recipe(recipe, folder)
    made = [str(folder / file) for file in files]
    if as_json:
        return output.print_json(made)
    for path in made:
        output.say(output.status("created"), " ", path)
    go_there = "" if folder == Path() else f"cd {folder} && "
    if recipe:
        output.say(f"{RECIPES[recipe]}. For its mail, set SMTP_URL, MAIL_FROM and MAIL_TO.")
        return output.say(f"Then: {go_there}matins dev")
    return output.say(f"Set OPENAI_API_KEY or OPENAI_BASE_URL, then: {go_there}matins dev")


def migrate(as_json: JsonFlag = False) -> None:
    """Create or upgrade the database schema."""
    from matins.db import schema
    from matins.settings import load_settings

    before, after = schema.migrate(load_settings())
    if as_json:
        output.print_json({"before": before, "after": after})
    else:
        output.say(f"The schema is {'already' if before == after else 'now'} at revision {after}.")


def check(as_json: JsonFlag = False) -> None:
    """Validate the workspace, with no database."""
    from matins.settings import load_settings
    from matins_worker.check import check_workspace

    found = check_workspace(load_settings())
    problems = found.problems + found.catalogue.problems
    jobs, skills = (
        [name for file in found.jobs for name in file.jobs],
        list(found.catalogue.allowed(["*"])),
    )
    triggers = {name: job.triggers_in_words() for f in found.jobs for name, job in f.jobs.items()}
    if as_json:
        report = {"jobs": jobs, "skills": skills, "problems": problems, "warnings": found.warnings}
        output.print_json(report | {"triggers": triggers})
    if problems:
        raise InvalidWorkspace(*problems)
    if not as_json:
        for warning in found.warnings:
            output.warn(warning)
        for file in found.jobs:
            (name, job), *others = file.jobs.items()
            if others:
                output.note(f"{file.name} has {len(file.jobs):,} instances, such as {name}")
            for sentence in triggers[name] if job.enabled else ["Disabled"]:
                output.note(f"{name}: {sentence}")
        output.say(f"No problems. Jobs: {len(jobs)}. Skills: {len(skills)}.")


def apply(
    overwrite: Annotated[
        list[str] | None,
        typer.Option(metavar="JOB", help="Undo this job's edit or rollback; may be repeated."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Undo those of every job.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Store each changed job file as a new version."""
    from matins_cli.applying import apply_workspace, print_changes

    with connect() as app:
        changes = apply_workspace(app, force=force, overwrite=overwrite or ())
    if as_json:
        output.print_json(changes)
    else:
        print_changes(changes)


def schema(as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True) -> None:
    """Print the JSON Schema of a job file, for editors."""
    from matins.definitions.job import Job

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    output.print_json(dialect | Job.model_json_schema())
