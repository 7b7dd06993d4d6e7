"""`matins.testing`, used as a user would: on the starter job."""

from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from matins.testing import Sandbox, call, finish
from matins_cli.demo.jenkins import SampleJenkins
from matins_cli.demo.sample import SampleService
from matins_cli.demo.scripted_model import inspector
from tests.support.release import REQUIREMENT, release_script
from tests.support.site import REPOSITORY


@pytest.fixture
def service(monkeypatch):
    with SampleService() as service:
        monkeypatch.setenv("SERVICES_URL", service.address)
        yield service


@pytest.fixture
def sandbox(urls, service, monkeypatch):
    with SampleJenkins() as jenkins, ExitStack() as stack:
        monkeypatch.setenv("JENKINS_URL", jenkins.address)
        yield stack.enter_context(Sandbox(REPOSITORY))


def test_the_starter_job_opens_one_ticket_for_each_outage(sandbox, service):
    verdicts = []
    for service.broken in (False, True, True, False, True):
        verdicts.append(sandbox.run("inspection", inspector).verdict)

    assert verdicts == ["no-op", "acted", "no-op", "no-op", "acted"]
    assert len(service.tickets) == 2


@pytest.mark.parametrize("when", ["crash_after", "crash_during"])
def test_a_crash_is_resumed(sandbox, service, when):
    ticket = {"service": "payments", "summary": "Down."}
    script = [call("service_health"), call("open_ticket", **ticket), finish("acted")]

    result = sandbox.run("inspection", script, **{when: "open_ticket"})

    assert (result.verdict, result.attempts, len(result.requests)) == ("acted", 2, 3)
    assert (result.writes, len(service.tickets)) == ([("open_ticket", ticket)], 1)


def test_a_test_that_is_wrong_says_so(sandbox):
    with pytest.raises(AssertionError, match="never got to that step"):
        sandbox.run("inspection", inspector, crash_after="open_tickets")
    assert "no reply for turn 2" in sandbox.run("inspection", [call("service_health")]).headline


def test_the_starter_report_is_made_once_for_each_working_day(sandbox, service):
    ticket = {"number": 1, "service": "search", "summary": "Slow."}
    service.tickets += [ticket | {"opened_on": day} for day in ("2027-01-08", "2027-01-09")]
    script = [call("tickets_opened_on"), finish("no-op", "One ticket.")]

    monday, sunday = (
        sandbox.run("daily-report", script, slot=datetime(2027, 1, day, 9, tzinfo=UTC))
        for day in (11, 10)
    )

    assert monday.id == sunday.id
    assert monday.steps[1].result == [ticket]
    assert len(monday.messages) == 1


def test_a_workflow_is_driven_through_its_children_polls_and_questions(sandbox):
    waiting = sandbox.run(
        "release", release_script, input=REQUIREMENT, crash_during="propose_change"
    )
    assert (waiting.reason, waiting.outputs["build"]["number"]) == ("approval", 2)

    done = sandbox.approve(waiting, by="ann")

    assert done.outputs["sign_off"] == {"approved": True, "by": "ann", "comment": None}
    assert [name for name, _ in done.writes].count("propose_change") == 6
    assert done.writes[-1] == ("release_branch", {"branch": "release-SHOP-7"})
