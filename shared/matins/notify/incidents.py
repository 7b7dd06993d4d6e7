"""Which incidents a message opens, acknowledges or resolves on a pager. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from matins.notify.parcel import Body
from matins.outcome import PARTIAL

Verb = Literal["trigger", "acknowledge", "resolve"]


@dataclass(frozen=True)
class Change:
    action: Verb
    key: str
    body: Body
    finding: Body | None = None
    severity: str = "error"


def changes(message_id: str, body: Body) -> list[Change]:
    """Only the last for each incident, so trouble that ended while it was held wakes nobody."""
    found = [*_of_message(message_id, body)]
    for number, held in enumerate(body.get("held") or ()):
        found += _of_message(f"{message_id}/{number}", held)
    found += _of_findings(body)
    return list({change.key: change for change in found}.values())


def _of_findings(body: Body) -> Iterator[Change]:
    findings = body.get("findings") or {}

    def change(action: Verb, finding: Body) -> Change:
        return Change(action, finding["id"], body, finding, finding["severity"])

    for finding in (*findings.get("new", ()), *findings.get("worse", ())):
        if finding["state"] != "acknowledged":  # As it may be by the time of a digest.
            yield change("trigger", finding)
    # In any other message, the open ones are only context.
    for finding in findings.get("open", ()) if body["event"] in ("finding", "digest") else ():
        if body["reason"] == "acknowledged":
            yield change("acknowledge", finding)
        elif finding["state"] == "open":
            yield change("trigger", finding)
    for finding in findings.get("resolved", ()):
        yield change("resolve", finding)


def _of_message(message_id: str, body: Body) -> Iterator[Change]:
    event, reason, job = body["event"], body["reason"], f"matins/{body['job']}"
    # A failure is the whole job's, and a block is its scope's.
    in_scope = "/".join(filter(None, (job, "run", body.get("scope"))))
    if body["recovered"]:
        keys = [f"{job}/run", in_scope] if event == "verdict" else [f"{job}/overdue"]
        yield from (Change("resolve", key, body) for key in keys)
    elif event == "failed" or (
        event == "verdict" and (body["verdict"] == "blocked" or reason == PARTIAL)
    ):
        yield Change("trigger", f"{job}/run" if event == "failed" else in_scope, body)
    elif event == "overdue":
        yield Change("trigger", f"{job}/overdue", body)
    elif event == "approval":  # Its reminders join the same incident.
        yield Change("trigger", f"matins/approval/{body.get('question') or message_id}", body)
    elif event == "message" and reason and body["job"]:  # One of Matins's own notices.
        severity = "error" if reason == "paused" else "warning"
        yield Change("trigger", f"{job}/{reason}", body, severity=severity)
    elif event in ("message", "unknown_write") or (event == "digest" and "held" not in body):
        yield Change("trigger", f"matins/message/{message_id}", body)
