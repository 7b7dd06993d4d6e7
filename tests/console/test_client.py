"""`matins.Client`, against the console on a real port."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import httpx2
import pytest

from matins import Client
from matins.client import ApiError, WaitTimeout
from matins.errors import MatinsError
from matins.operations import access
from tests.support.flows import look, write
from tests.support.waiting import wait_for


@pytest.fixture
def token(site):
    return access.create_token(site.app, "app", "admin", by="test")


@pytest.fixture
def client(console, token, monkeypatch):
    monkeypatch.setenv("MATINS_TOKEN", f"{token}\n")
    with Client(f"{console.url}/") as client:
        yield client


def test_it_fires_a_job_and_waits_for_its_output(site, client):
    site.job(steps=[look("{{ input.day }}") | {"id": "it"}])
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(client.run, "job", {"day": date(2030, 1, 2)}, key="k", wait=True)
        site.work(wait_for(site.runs)[0])
        run = asked.result()

    assert (run.verdict, run.succeeded, run.output["saw"]) == ("no-op", True, "2030-01-02")
    assert run.finished_at == site.get(run).finished_at
    assert client.run("job", key="k").output == client.runs("job", key="k")[0].output == run.output
    assert client.get(run.id[:8]).steps[0]["name"] == "look"
    assert site.json("runs")[0]["output"] == run.output
    assert {"details", "output"} <= site.json("run", "job", "--key", "k", "--wait").keys()


@pytest.mark.parametrize("more", [{}, {"for_each": "[1]"}])
def test_waiting_ends_when_a_person_is_needed_and_goes_on_once_they_answer(site, client, more):
    site.job(steps=[{"id": "go", "approval": "Go?"} | more, write("it")])
    first = client.run("job")
    site.work(first)
    assert client.wait(first).reason == "approval"

    approved = client.approve(first, comment="Fine.")
    with pytest.raises(WaitTimeout) as late:
        client.wait(approved, timeout=0.1)
    assert late.value.run.id == first.id
    site.work(first)
    assert client.wait(first.id).verdict == "acted"

    site.work(second := client.run("job"))
    site.work(client.reject(second))
    assert client.wait(second).reason == "rejected"
    assert client.cancel(client.run("job")).state == "cancelled"


def test_an_answer_that_names_its_question_never_goes_to_the_next(site, client):
    site.job(steps=[{"id": id, "approval": "Go?"} for id in "ab"])
    site.work(run := client.run("job"))
    (first,) = client.get(run).questions
    site.work(client.approve(run, question=first["id"]))
    with pytest.raises(ApiError) as repeated:
        client.approve(run, question=first["id"])
    assert repeated.value.status == 409
    assert [each["state"] for each in client.get(run).questions] == ["approved", "open"]


def test_an_error_says_what_to_fix(site, client, console, monkeypatch):
    site.job()
    with pytest.raises(ApiError, match="did you mean 'job'") as refused:
        client.run("jbo")
    assert refused.value.status == 404
    with pytest.raises(ApiError, match="matins tokens create"):
        Client(console.url, "wrong").runs()
    with pytest.raises(ApiError, match="not as Matins does"):
        Client(site.model.address, "token").run("job")
    with pytest.raises(MatinsError, match="not JSON data"):
        client.run("job", object())
    with pytest.raises(MatinsError, match="not the name of a job"):
        client.cancel("../jobs/job")
    with pytest.raises(MatinsError, match="MATINS_CONSOLE_URL"):
        Client("matins.example.com")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ApiError, match="no answer from"):
            Client(f"http://127.0.0.1:{closed.getsockname()[1]}").run("job")
    assert site.runs() == []


def test_waiting_sits_out_an_outage(site, client, monkeypatch):
    site.job(steps=[look("it")])
    site.work(run := client.run("job"))
    send, failures = httpx2.Client.send, [httpx2.ConnectError("down")] * 2

    def flaky(*arguments, **options):
        if failures:
            raise failures.pop()
        return send(*arguments, **options)

    monkeypatch.setattr(httpx2.Client, "send", flaky)
    assert (client.wait(run).verdict, failures) == ("no-op", [])


def test_the_api_waits_and_names_a_parameter_that_it_does_not_know(site, console, token):
    site.job(steps=[look("it")])
    headers = {"Authorization": f"Bearer {token}"}
    with (
        httpx2.Client(base_url=f"{console.url}/api", headers=headers, timeout=60) as api,
        ThreadPoolExecutor() as threads,
    ):
        asked = threads.submit(api.post, "/jobs/job/run?wait=true")
        site.work(run := wait_for(site.runs)[0])
        assert asked.result().json()["output"]["saw"] == "it"
        assert "warning" not in asked.result().headers
        assert api.post("/jobs/job/run?wait=0.05").json()["state"] == "queued"
        assert "wait: expected" in api.post("/jobs/job/run?wait=soon").json()["error"]
        assert "Content-Type" in api.post("/jobs/job/run", data={"key": "k"}).json()["error"]
        assert len(site.runs()) == 2

        listed = api.get("/runs", params={"verdcit": "acted", 'a"\r\né': 1, "limit": 5})
        assert (listed.status_code, len(listed.json())) == (200, 2)
        misspelt, odd = listed.headers.get_list("warning")
        assert "'verdcit' is ignored; did you mean 'verdict'?" in misspelt
        assert odd.count('"') == 2
        assert "did you mean 'wait'" in api.get(f"/runs/{run.id}?wiat=1").headers["warning"]


def test_importing_the_skill_api_stays_light():
    program = "import sys; from matins import skill, Report; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"httpx2", "pydantic", "celery", "openai", "asyncio", "structlog"}
