"""Findings as a message lists them. Pure. It works on a message's `findings`."""

from collections.abc import Mapping
from typing import Any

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
    reminded = lists["open"] if body["event"] in ("finding", "digest") else []
    found = (*lists["new"], *lists["worse"], *lists["resolved"], *reminded)
    return list({each["id"]: each for each in found}.values())


def headline(lists: Lists) -> str:
    """For a message that has no other news."""
    changed = {name: lists[name] for name in ("new", "worse", "resolved") if lists[name]}
    match [*(changed or {"open": lists["open"]}).items()]:
        case [("resolved", [one])]:
            return f"Resolved: {one['subject']}"
        case [(_, [one])]:
            return Stated(one["subject"], one["severity"], one["summary"]).sentence
        case several:
            counts = ", ".join(f"{len(found)} {_TITLES[name].lower()}" for name, found in several)
            return f"Findings: {counts}."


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
            names = ", ".join(defuse(each["subject"]) for each in found[:_MOST_IN_BRIEF])
            rest = len(found[_MOST_IN_BRIEF:])
            parts.append(f"{title}: {names}" + f" and {rest:,} more" * bool(rest))
    return "\n\n".join(parts)


def _item(finding: dict[str, Any], body: Mapping[str, Any]) -> str:
    where = [finding[part] for part in ("job", "scope") if finding[part] != body[part]]
    subject = defuse(" · ".join([*filter(None, where), finding["subject"]]))
    if finding["state"] == "resolved":
        by = f", by {defuse(finding['handled_by'])}" if finding["handled_by"] else ""
        return f"- {subject}{by}. It was {finding['severity']}: {_summary(finding)}"
    told = finding["summary"] in body["headline"] and not finding["unverified"]
    line = f"- **{finding['severity']}** {subject}" + ("" if told else f": {_summary(finding)}")
    if finding["state"] != "open":
        line += f" ({finding['state']})"
    evidence = f"\n  > {code_span(defuse(finding['evidence']))}" if finding["evidence"] else ""
    return f"{line} `{finding['id'][:8]}`{evidence}"


def _summary(finding: dict[str, Any]) -> str:
    doubt = f" *(unverified: {', '.join(finding['unverified'])})*" * bool(finding["unverified"])
    return defuse(finding["summary"] + doubt)
