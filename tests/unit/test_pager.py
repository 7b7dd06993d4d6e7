"""The `pagerduty` channel: which incidents a message opens and closes."""

import pytest

from matins.definitions.channels import Channel
from matins.notify import sending
from matins.notify.channels import KINDS
from matins.notify.channels.base import SendError
from tests.support.services import APPROVE, PagerDuty, attachment, deliver, parcel


@pytest.fixture
def pager():
    with PagerDuty() as server:
        yield server


def finding(id, state="open", **more):
    about = {"job": "nightly", "scope": "acme", "subject": "orders.email", "severity": "critical"}
    evidence = {"summary": "714 lack one.", "evidence": '{"missing": 715}', "unverified": ["714"]}
    about["handled_by"] = "ann" if state == "acknowledged" else None
    return {"id": id, "state": state, **about, **evidence, **more}


def events(pager, **body):
    message = parcel(**body)
    pager.requests.clear()
    if KINDS["pagerduty"].takes(message.body):
        deliver(pager.channel(), message)
    return pager.said("event_action", "dedup_key")


def test_an_incident_follows_its_finding(pager):
    events(pager, findings={"new": [finding("a")], "worse": [finding("b")], "open": [finding("c")]})
    assert pager.incidents == {"a": "triggered", "b": "triggered"}

    acknowledged = {"open": [finding("a", "acknowledged")]}
    events(pager, event="finding", reason="acknowledged", findings=acknowledged)
    events(
        pager, event="finding", reason="closed", findings={"resolved": [finding("b", "resolved")]}
    )
    assert pager.incidents == {"a": "acknowledged"}

    still = {"open": [finding("c"), finding("d", "acknowledged")]}
    assert events(pager, event="finding", reason="escalated", findings=still) == [("trigger", "c")]


def test_an_incident_has_the_evidence_and_the_links(pager):
    files = [attachment(url="https://matins.example/files/t"), attachment("big.csv")]
    message = parcel(findings={"new": [finding("a")]}, actions=[APPROVE], files=files)

    deliver(pager.channel(), message)

    (event,) = pager.messages
    payload, details = event["payload"], event["payload"]["custom_details"]
    assert payload["summary"] == "[nightly] acme: orders.email: 714 lack one."
    assert (payload["source"], payload["severity"]) == ("nightly", "critical")
    assert (details["evidence"], details["unverified"]) == ('{"missing": 715}', "714")
    assert "matins files 9f8e7d6c" in details["files"]
    assert [link["href"] for link in event["links"]] == [APPROVE.url, files[0].url]


@pytest.mark.parametrize(
    ("trouble", "recovery"),
    [
        ({"event": "failed"}, "verdict"),
        ({"verdict": "blocked"}, "verdict"),
        ({"verdict": "acted", "reason": "partial"}, "verdict"),
        ({"event": "overdue"}, "message"),
    ],
)
def test_only_the_matching_recovery_resolves_a_jobs_trouble(pager, trouble, recovery):
    events(pager, **trouble)
    events(pager, **trouble)
    events(pager, event="verdict" if recovery == "message" else "message", recovered=True)
    assert len(pager.incidents) == 1

    events(pager, event=recovery, recovered=True)
    assert pager.incidents == {}


def test_what_needs_a_person_pages_and_a_routine_verdict_does_not(pager):
    assert events(pager, verdict="acted", findings={"open": [finding("a")]}) == []

    for event in ("unknown_write", "unknown_write", "message"):
        events(pager, event=event)
    for reason in (None, "reminder"):
        events(pager, event="approval", question="q1", reason=reason)
    sending.send_test(Channel.model_validate(pager.channel()), "pager", "ann")

    assert len(pager.incidents) == 5


def test_a_digest_pages_only_for_what_is_still_wrong(pager):
    held = [
        parcel(event="failed").body,
        parcel(recovered=True, findings={"new": [finding("gone")]}).body,
        parcel(event="overdue").body,
    ]
    now = {"open": [finding("a")], "resolved": [finding("gone", "resolved")]}

    events(pager, event="digest", job=None, run=None, held=held, findings=now)

    assert pager.incidents == {"matins/nightly/overdue": "triggered", "a": "triggered"}


def test_a_huge_message_is_within_the_limits(pager):
    assert len(events(pager, headline="满" * 5000, details="满" * 300_000, event="failed")) == 1


@pytest.mark.parametrize(("status", "permanent"), [(400, True), (429, False), (500, False)])
def test_only_a_bad_event_is_final(pager, status, permanent):
    pager.answers = [(status, "")]

    with pytest.raises(SendError) as caught:
        events(pager, event="failed")

    assert caught.value.permanent == permanent


def test_the_address_has_a_default_and_each_key_its_own_rate():
    first, second = (Channel(type="pagerduty", secret=digit * 32) for digit in "78")

    assert first.url == "https://events.pagerduty.com/v2/enqueue"
    assert sending.endpoint(first) != sending.endpoint(second)
