"""One message in place of those that were held."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from matins.db.database import Sql
from matins.db.registry import findings
from matins.db.registry.jobs import Versions
from matins.db.system.held import passed_since
from matins.db.system.outbox import Delivery
from matins.notify.findings import wording
from matins.notify.findings.life import Changes
from matins.notify.messages import MOST_FILES, Message, letter_for

_WHY = {"cap": "by the daily cap", "mute": "while muted", "quiet_hours": "during quiet hours"}
_MOST_WHOLE = 3
_MOST_LINES = 40
_LINE_CHARS = 200
_MOST_BODIES = 200
_IN_BRIEF = ("event", "job", "scope", "run", "verdict", "reason", "recovered", "headline")
_OF_A_GROUP = ("instance_of", "cause", "instances")


def has_other_news(body: Mapping[str, Any]) -> bool:
    """Whether a message says more than what has become of some findings."""
    return not (body["event"] == "finding" or body.get("findings_only"))


def digest(sql: Sql, versions: Versions, held: Sequence[Delivery]) -> Message | None:
    """None if later messages, or people, have left nothing to say."""
    passed = passed_since(sql, held[0])
    changes = _as_they_stand(sql, held, passed)
    others = [each for each in held if has_other_news(each.body)]
    # Without the recovery that has overtaken it, a failure would read as still standing.
    troubled = {each.job for each in others if each.urgency}
    others += (each for each in passed if each.body["recovered"] and each.job in troubled)
    others.sort(key=lambda each: each.serial)
    if not (others or changes.news or changes.open):
        return None
    lists, bodies = changes.as_json(), [each.body for each in others]
    if len(others) == 1:
        what = bodies[0]["headline"]
    elif others:
        what = f"{len(held)} in all, {sum(b['verdict'] == 'blocked' for b in bodies)} blocked."
    else:
        what = wording.headline(lists)
    why = " and ".join(dict.fromkeys(_WHY[each.held_by or "cap"] for each in held))
    whole = (_without_findings(sql, versions, each) for each in others)
    files = {(e.job, file["name"]): file for e in held for file in e.body.get("files", ())}
    jobs = {each.job for each in held}
    return Message(
        event="digest",
        headline=f"Held back {why}: {what}",
        details="\n\n---\n\n".join(whole) if len(others) <= _MOST_WHOLE else _in_brief(bodies),
        job=jobs.pop() if len(jobs) == 1 and not others else None,
        findings=lists,
        files=tuple(files.values())[-MOST_FILES:],
        held=tuple(_brief(body) for body in bodies[-_MOST_BODIES:]),
    )


def _brief(body: Mapping[str, Any]) -> dict[str, Any]:
    keys = _IN_BRIEF + _OF_A_GROUP * bool(body.get("instances"))
    return {key: body.get(key) for key in keys}


def _without_findings(sql: Sql, versions: Versions, held: Delivery) -> str:
    """What it said of them may no longer be true."""
    if not (held.job and any(held.body.get("findings", {}).values())):
        return held.text
    message = replace(Message(**held.body), findings=wording.NO_FINDINGS)
    return letter_for(message, versions.readable(sql, held.job)).text


def _as_they_stand(sql: Sql, held: Sequence[Delivery], passed: Sequence[Delivery]) -> Changes:
    """Each finding once, in its present state, unless a later message has already told of it."""
    last = {found["id"]: each.serial for each in held for found in wording.about(each.body)}
    for later in (each for each in passed if each.body["reason"] not in wording.FOR_PAGERS):
        for found in wording.about(later.body):
            if last.get(found["id"], later.serial) < later.serial:
                del last[found["id"]]

    def ids(name: str) -> set[str]:
        lists = (each.body.get("findings", wording.NO_FINDINGS) for each in held)
        return {found["id"] for each in lists for found in each[name]}

    new, worse, gone, changes = ids("new"), ids("worse"), ids("resolved"), Changes()
    for finding in findings.get(sql, last):
        if finding.resolved_at:
            if finding.id in gone:
                changes.resolved.append(finding)
        elif finding.id in new | worse:
            (changes.new if finding.id in new else changes.worse).append(finding)
            changes.open.append(finding)
        elif finding.state == "open":  # A reminder is void once someone has acknowledged it.
            changes.open.append(finding)
    return changes


def _in_brief(bodies: list[dict[str, Any]]) -> str:
    """Blocks first, then other trouble, then news. Repeats are counted rather than listed."""

    def rank(body: dict[str, Any]) -> int:
        return 0 if body["verdict"] == "blocked" else 1 if body["reason"] else 2

    def line(body: dict[str, Any]) -> str:
        which = " · ".join(filter(None, (body["job"], body.get("scope"))))
        return f"{which}, {body['verdict'] or body['event']}: {body['headline'][:_LINE_CHARS]}"

    lines = Counter(map(line, sorted(bodies, key=rank)))
    shown = [f"- {text}" + f" ({n} times)" * (n > 1) for text, n in lines.items()][:_MOST_LINES]
    if rest := sum(list(lines.values())[_MOST_LINES:]):
        shown.append(f"- and {rest} more: see `matins runs`")
    return "\n".join(shown)
