"""A run as a person reads it."""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Any

from rich.text import Text

from matins.definitions.prices import format_cost
from matins.findings import Stated
from matins.outcome import SUCCESSES
from matins_cli.output import say, status, table, text

Report = dict[str, Any]
Row = tuple[datetime, Text, Text]

_MOST_CHARS = 160
_MOST_CHILDREN = 10


def outcome(run: Report) -> Text:
    shown = status(run["verdict"] or run["state"], run["reason"])
    return shown + text(" + unknown write", "yellow") if _left_unknown(run) else shown


def _left_unknown(run: Report) -> bool:
    return bool(run["finished_at"] and run.get("unknown_write"))


def print_run(run: Report) -> None:
    say(
        text(run["id"], "bold"),
        f"  {run['job']} v{run['version']}  ",
        outcome(run),
        " pinned" * run["pinned"],
    )
    if run["headline"]:
        say(run["headline"])
    if run["reason"] == "partial":
        say(f"To try only what failed again: matins retry {run['id'][:8]}")
    if run["reason"] == "approval":
        say(f"Answer with: matins approve {run['id'][:8]}, or matins reject {run['id'][:8]}")
    if run["reason"] == "unknown_write" or _left_unknown(run):
        say(f"Find out, then run: matins resolve {run['id'][:8]} --happened | --did-not-happen")


def print_timeline(run: Report) -> None:
    print_run(run)
    if run["details"]:
        say(run["details"])
    print_findings(run["findings"] or [])
    facts = {
        name: run[name] for name in ("key", "trigger", "lane", "slot", "created_at", "trace_id")
    }
    facts |= {name: run[name] for name in ("attempts", "tokens", "firings")}
    if run["input_tokens"]:
        parts = "{input_tokens} in, {cached_tokens} of them cached; {output_tokens} out"
        facts["tokens"] = f"{run['tokens']} ({parts.format_map(run)})"
    facts["cost"] = format_cost(run["cost"]) if run["cost"] else None
    if event := run["event"]:
        facts["event"] = " ".join(filter(None, (event["type"], "from", event.get("source"))))
    facts["reused"] = run["reused"]
    facts["files"] = ", ".join(file["name"] for file in run["files"]) or None
    facts["parent"] = run["parent"]
    facts["pruned_at"] = run["pruned_at"]
    facts["input"] = brief(run["input"]) if run["input"] != {} else None
    say()
    rows = [(text(name, "dim"), value) for name, value in facts.items() if value is not None]
    table(("name", "value"), rows, header=False)

    for question in run["questions"]:
        if question["state"] == "open":
            say("\n", status("waiting"), f" at {question['step']}: {question['message']}")
            say(question["details"])

    moments = sorted(
        [*_events(run), *_stages(run), *_steps(run), *_unsettled(run), *_messages(run)],
        key=lambda row: row[0],
    )
    if moments:
        say()
        start = run["created_at"]
        table(
            ("at", "what", "detail"),
            [(f"+{(at - start).total_seconds():.1f}s", *rest) for at, *rest in moments],
            header=False,
        )


def print_findings(findings: list[Report]) -> None:
    for finding in findings:
        say(status(finding["severity"]), " ", summary_of(finding))
        if finding["evidence"]:
            say(text(f"  {finding['evidence']}", "dim"))


def summary_of(finding: Report) -> Text:
    doubt = f" (unverified: {', '.join(finding['unverified'])})" * bool(finding["unverified"])
    stated = Stated(finding["subject"], finding["severity"], finding["summary"])
    return text(stated.sentence) + text(doubt, "yellow")


def _events(run: Report) -> Iterator[Row]:
    # A run that waits for a skill or a key is claimed and handed back many times over.
    busy = sorted(step["finished_at"] for step in run["steps"])
    for _, events in groupby(run["events"], key=lambda e: sum(at <= e["at"] for at in busy)):
        same: dict[tuple[str, ...], list[datetime]] = {}
        for event in events:
            same.setdefault((event["kind"], event["actor"], event["note"]), []).append(event["at"])
        for (kind, actor, note), times in same.items():
            by = f" [{actor}]" if actor else ""
            repeats = f" ({len(times)} times)" if len(times) > 2 else ""
            for at in times[:1] if repeats else times:
                yield at, status(kind), text(note) + text(by + repeats, "dim")


def _stages(run: Report) -> Iterator[Row]:
    for stage in run["stages"]:
        name = stage["step"] + (f" (iteration {stage['lap']})" if stage["lap"] > 1 else "")
        ending = text(f"{name}, {stage['kind']}: ", "bold") + status(
            stage["state"], stage["reason"]
        )
        yield stage["started_at"], text("step"), ending + text(f" {stage['summary'] or ''}")
        started = [child for child in stage["children"] if child["id"]]
        # Of a long list, the ones that need a look.
        listed = sorted(started, key=lambda c: c["verdict"] in SUCCESSES)[:_MOST_CHILDREN]
        for child in listed:
            label = f"{child['id'][:8]} {stage['step']}[{child['name'] or child['number']}] "
            detail = text(label) + outcome(child | {"finished_at": None})
            at = child["started_at"] or stage["started_at"]
            yield at, text("  child"), detail + text(f" {child['headline'] or ''}", "dim")
        if rest := len(stage["children"]) - len(listed):
            yield stage["started_at"], text("  child"), text(f"{rest:,} more in --json", "dim")


def _steps(run: Report) -> Iterator[Row]:
    for step in run["steps"]:
        took = (step["finished_at"] - step["started_at"]).total_seconds()
        if step["kind"] == "model":
            calls = [call["function"]["name"] for call in step["result"].get("tool_calls", [])]
            said = f"calls {', '.join(calls)}" if calls else brief(step["result"]["content"])
            detail = text(step["error"] or said) + text(
                f"  {'about ' * step['estimated']}{step['tokens']} tokens, {took:.1f}s", "dim"
            )
        else:
            detail = Text.assemble(
                text(f"{call_text(step['name'], step['arguments'])} "),
                status(step["status"]),
                text(f" {step['error'] or brief(step['result'])}  {took:.1f}s", "dim"),
            )
        yield step["started_at"], text(f"  {step['kind']}"), detail


def _unsettled(run: Report) -> Iterator[Row]:
    """Writes that were begun and not recorded in one go."""
    started = {step["position"]: step["started_at"] for step in run["steps"]}
    for write in run["writes"]:
        recorded = started.get(write["position"]) if write["run_id"] == run["id"] else None
        if recorded is None or write["created_at"] < recorded:
            detail = text(f"{call_text(write['skill'], write['arguments'])} ")
            if write["run_id"] != run["id"]:
                detail += text(f"of run {write['run_id'][:8]} ", "dim")
            if write["state"] == "pending":
                detail += status("in flight" if write["in_flight"] else "unknown")
            yield write["created_at"], text("  intent"), detail


def _messages(run: Report) -> Iterator[Row]:
    for sent in run["notifications"]:
        if sent["event"] == "progress" and not sent["error"]:
            continue
        to = text(f"{sent['event']} to {sent['channel'] or 'the default channels'}: ")
        trouble = f" after {sent['tries']} tries: {sent['error']}" if sent["error"] else ""
        yield sent["created_at"], text("notified"), to + status(sent["state"]) + text(trouble)


def call_text(name: str, arguments: Any, *, whole: bool = False) -> str:
    show = partial(json.dumps, ensure_ascii=False) if whole else brief
    if isinstance(arguments, dict):
        return f"{name}({', '.join(f'{key}={show(value)}' for key, value in arguments.items())})"
    return name if arguments is None else f"{name}({show(arguments)})"


def brief(value: Any) -> str:
    shown = json.dumps(value, ensure_ascii=False)
    return shown if len(shown) <= _MOST_CHARS else f"{shown[:_MOST_CHARS]}…"
