"""A replay and a dry run as a person reads them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from matins.definitions.prices import format_cost
from matins_cli.output import say, status, table, text
from matins_cli.timeline import Report, brief, call_text, print_findings

if TYPE_CHECKING:
    from matins_worker.replay.compare import Comparison

_SIGNS = {True: ("+", "green"), False: ("-", "red")}


def print_replay(report: Report) -> None:
    found: list[Comparison] = report["runs"]
    if rows := [row for each in found if each.result != "same" for row in _rows(each)]:
        table(("RUN", "WAS", "IS", "WHAT CHANGED"), rows)
        say()
    counts = ", ".join(f"{count} {result}" for result, count in report["counts"].items())
    say(f"Replayed {len(found)}: {counts}.")
    # A run that stopped short would make the change look cheaper than it is.
    if whole := [each for each in found if each.result not in ("diverged", "unfinished")]:
        for unit, form in (("tokens", "{:,.0f}".format), ("cost", format_cost)):
            old, new = (
                sum(getattr(getattr(c, side), unit) for c in whole) for side in ("old", "new")
            )
            if old or new:
                change = f" ({new / old - 1:+.0%})" if old and new else ""
                say(f"{unit.capitalize()}: {form(old)} before, {form(new)} now{change}.")
    verdict = status("passed" if report["passed"] else "failed")
    say(verdict, f": {report['against']} against it, and {report['tolerated']} tolerated.")


def _rows(each: "Comparison") -> Iterator[tuple[object, ...]]:
    notes: list[Text] = []
    if each.new.reason == "daily_limit":
        notes.append(text("The replay's --budget is used up."))
    elif each.result != "differs":
        notes.append(text(each.new.headline))
    for change in each.writes:
        if change.old is None:
            notes.append(text(f"+ {call_text(change.skill, change.new)}", "green"))
        elif change.new is None:
            notes.append(text(f"- {call_text(change.skill, change.old)}", "red"))
        for name in change.new if change.old and change.new else ():
            was, now = (brief((side or {})[name]) for side in (change.old, change.new))
            notes.append(text(f"~ {change.skill}.{name}: {was} -> {now}", "yellow"))
    for found in each.findings:
        sign, style = ("~", "yellow") if found.old and found.new else _SIGNS[bool(found.new)]
        severity = " -> ".join(filter(None, (found.old, found.new)))
        notes.append(text(f"{sign} finding {found.subject}: {severity}", style))
    notes += (text(f"~ {change}", "yellow") for change in each.structure)
    unsure = each.result in ("diverged", "unfinished")
    became = status(each.result) if unsure else status(each.new.verdict, each.new.reason)
    label = each.run[:8] + " pinned" * each.pinned
    yield label, status(each.old.verdict, each.old.reason), became, notes[0]
    yield from (("", "", "", note) for note in notes[1:])


def print_dry_run(report: Report) -> None:
    for opening in report["prompts"]:
        for message in opening:
            say(text(f"--- {message['role']} prompt", "bold"), "\n", message["content"], "\n")
    for call in report["calls"]:
        what = "would write" if (call["kind"], call["status"]) == ("write", "ok") else call["kind"]
        shown = call["error"] or ("" if what == "would write" else brief(call["result"]))
        called = call_text(call["name"], call["arguments"], whole=call["kind"] == "write")
        ending = "" if call["status"] == "ok" else status(call["status"]) + text(" ")
        say(text(f"{what} ", "bold"), called, " ", ending, text(shown, "dim"))
    for question in report["questions"]:
        say(text("would ask ", "bold"), f"{question['step']}: {question['message']}")
    outcome = status(report["verdict"] or report["state"], report["reason"])
    say("\nDry run: ", outcome, f", {report['tokens']:,} tokens. Nothing was written or sent.")
    say(report["headline"])
    if report["details"]:
        say(report["details"])
    print_findings([vars(each) for each in report["findings"] or ()])
