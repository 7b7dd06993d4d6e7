"""Where the tokens and the money went."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from matins_cli import output
from matins_cli.arguments import Jobs, Since, Tags, Until, connect, selector
from matins_cli.output import JsonFlag

_COUNTS = {
    "runs": "RUNS",
    "input_tokens": "INPUT",
    "cached_tokens": "CACHED",
    "output_tokens": "OUTPUT",
}


def spend(
    job: Jobs = None,
    tags: Tags = None,
    by: Annotated[
        str,
        typer.Option(
            metavar="KEYS",
            help="Some of job, file, tag, model and day. A file is a job with all its instances.",
        ),
    ] = "job",
    since: Since = None,
    until: Until = None,
    as_json: JsonFlag = False,
) -> None:
    """Add up tokens and cost. By default, for the last seven days and today."""
    from matins.operations import spend

    keys, chosen = spend.keys_in(by), selector(job, tags)
    with connect() as app:
        days = spend.days_of(app, since, until)
        rows, (total,) = (spend.report(app, chosen, each, days) for each in (by, ""))
    if as_json:
        return output.print_json(rows)
    period = f"from {days.first} to {days.last}, in whole UTC days"
    if not rows:
        return output.say(f"Nothing was spent {period}.")
    saves = bool(total["saved_tokens"])
    lines = [(*(row[key] or "-" for key in keys), *_figures(row, saves)) for row in rows]
    if keys and len(rows) > 1:
        lines.append(
            (output.text("total", "bold"), *[""] * (len(keys) - 1), *_figures(total, saves))
        )
    figures = (*_COUNTS.values(), "COST", *("SAVED TOKENS", "SAVED COST") * saves)
    output.table((*map(str.upper, keys), *figures), lines, numbers=figures)
    output.note(f"Spent {period}. INPUT includes CACHED.")
    if "tag" in keys:
        output.note("A job counts under each of its tags, and once in the total.")
    return None


def _figures(row: Mapping[str, Any], saves: bool) -> list[str]:
    spent = [*(f"{row[name]:,}" for name in _COUNTS), f"{row['cost']:,.4f}"]
    return spent + [f"{row['saved_tokens']:,}", f"{row['saved_cost']:,.4f}"] * saves
