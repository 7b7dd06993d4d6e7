"""Findings as a message lists them. Pure. It works on a message's `findings`."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from matins.durations import format_duration
from matins.errors import some_of
from matins.findings import Stated
from matins.notify.text import defuse
from matins.notify.written import code_span

Lists = Mapping[str, list[dict[str, Any]]]

NO_FINDINGS: Lists = {"new": [], "worse": [], "resolved": [], "open": []}
# The reasons of the messages that only keep a pager's incidents up to date.
FOR_PAGERS = ("acknowledged", "closed")
_TITLES = {"new": "New", "worse": "Worse", "resolved": "Resolved", "open": "Still open"}
_MOST_LISTED = 20
_MOST_IN_BRIEF = 5


def about(body: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The findings that a message is sent for. Any others are only there for context."""
    lists = {**NO_FINDINGS, **body.get("findings", {})}
    reminded = lists["open"] if body.get("event") in ("finding", "digest") else []
    found = (*lists["new"], *lists["worse"], *lists["resolved"], *reminded)
    return list({each["id"]: each for each in found}.values())


def headline(lists: Lists) -> str:
    """For a message that has no other news. It leads with the worst."""
    worsened = sorted([*lists["new"], *lists["worse"]], key=lambda each: -_stated(each).rank)
    first, *rest = [*worsened, *lists["resolved"]] or lists["open"]
    resolved = first["state"] == "resolved"
    words = f"Resolved: {first['subject']}" if resolved else _stated(first).sentence
    return words + f" (and {len(rest):,} more)" * bool(rest)


def lasted(start: datetime, end: datetime) -> str:
    seconds = max(round((end - start).total_seconds()), 0)
    return format_duration(timedelta(seconds=seconds if seconds < 60 else round(seconds / 60) * 60))


def markdown(lists: Lists, body: Mapping[str, Any]) -> str:
    """Those that the message is about in full, and the others by name."""
    changed = {each["id"] for name in ("new", "worse") for each in lists[name]}
    sections = {**lists, "open": [each for each in lists["open"] if each["id"] not in changed]}
    in_full = {each["id"] for each in about(body)}
    parts = []
    for name, title in _TITLES.items():
        if (found := sections[name]) and found[0]["id"] in in_full:
            lines = [_item(each, body) for each in found[:_MOST_LISTED]]
            if rest := len(found[_MOST_LISTED:]):
                lines.append(f"- and {rest:,} more: see `matins findings`")
            parts += [f"{title}:", "\n".join(lines)]
        elif found:
            names = [f"{defuse(f['subject'])} ({f['severity']})" for f in found]
            parts.append(f"{title}: {some_of(names, _MOST_IN_BRIEF)}")
    return "\n\n".join(parts)


def _item(finding: dict[str, Any], body: Mapping[str, Any]) -> str:
    stated, since = _stated(finding), datetime.fromisoformat(finding["first_seen"])
    where = "".join(
        f"{finding[p]} · " for p in ("job", "scope") if finding[p] and finding[p] != body[p]
    )
    doubt = f" *(unverified: {', '.join(finding['unverified'])})*" * bool(finding["unverified"])
    # Only a digest comes long after the event, and perhaps with nothing before it.
    began = f", from {since:%a %H:%M} UTC" * (body["event"] == "digest")
    if finding["state"] == "resolved":
        took = lasted(since, datetime.fromisoformat(finding["resolved_at"]))
        by = f", by {finding['handled_by']}" if finding["handled_by"] else ""
        was = f" It was: {stated.summary}{doubt}" * bool(began)
        return defuse(
            f"- {where}{stated.subject} ({stated.severity}{began}), after {took}{by}.{was}"
        )
    told = stated.summary in body["headline"] and not doubt
    words = stated.subject if told else stated.sentence
    since_when = f" (since {since:%a %H:%M} UTC)" * bool(began)
    line = f"- **{stated.severity}** {where}{words}{doubt}{since_when}"
    if finding["state"] != "open":
        line += f" ({finding['state']})"
    evidence = f"\n  > {code_span(defuse(finding['evidence']))}" if finding["evidence"] else ""
    return f"{defuse(line)} `{finding['id'][:8]}`{evidence}"


def _stated(finding: Mapping[str, Any]) -> Stated:
    return Stated(finding["subject"], finding["severity"], finding["summary"])
