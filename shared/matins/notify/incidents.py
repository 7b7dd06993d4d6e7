"""Which incidents a message opens, acknowledges or resolves on a pager. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from matins.notify.causes import BREAKER
from matins.notify.findings.wording import about
from matins.notify.parcel import Body
from matins.outcome import PARTIAL

Verb = Literal["trigger", "acknowledge", "resolve"]
_VERBS: dict[str, Verb] = {"acknowledged": "acknowledge", "closed": "resolve"}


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
    def change(action: Verb, finding: Body) -> Change:
        return Change(action, finding["id"], body, finding, finding["severity"])

    if verb := _VERBS.get(body["reason"]):
        yield from (change(verb, finding) for finding in about(body))
    else:  # A mute is no reason to leave one out: the message is held until that ends.
        unattended = (f for f in about(body) if f["state"] != "resolved" and not f["handled_by"])
        yield from (change("trigger", finding) for finding in unattended)


def _of_message(message_id: str, body: Body) -> Iterator[Change]:
    event, reason, job = body["event"], body["reason"], f"matins/{body['job']}"
    # A failure is the whole job's, and a block is its scope's.
    in_scope = "/".join(filter(None, (job, "run", body.get("scope"))))
    if group := body.get("instances"):  # One incident, for as long as any of them is in trouble.
        if group["raised"] or not group["open"]:
            action: Verb = "trigger" if group["open"] else "resolve"
            severity = "warning" if event == "message" and reason != "paused" else "error"
            yield Change(
                action, f"matins/{body['instance_of']}/{body['cause']}", body, None, severity
            )
    elif reason == BREAKER:
        yield Change("resolve" if body["recovered"] else "trigger", f"matins/{body['cause']}", body)
    elif body["recovered"]:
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
