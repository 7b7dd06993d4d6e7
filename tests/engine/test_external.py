"""Steps that start something outside, and wait for it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from jenkins import find_build
from matins import Context
from matins.testing import Sandbox
from matins_cli.demo.jenkins import Build, SampleJenkins
from matins_console.app import create_app
from tests.support.flows import texts, write
from tests.support.hooks import SECRET, standard
from tests.support.site import REPOSITORY

CALLED_BACK = {
    "skill": "ask",
    "with": {"text": "{{ callback.url }}"},
    "callback": {"secret_env": "HOOK"},
    "succeeded": "result.ok",
}
BUILD = {
    "skill": "jenkins_build",
    "with": {"job": "shop/test", "parameters": {"BRANCH": "a&b=c"}},
    "poll": {
        "skill": "jenkins_result",
        "with": {"job": "shop/test", "queue_id": "{{ started.queue_id }}"},
        "until": "result.finished",
    },
    "succeeded": "result.result == 'SUCCESS'",
}


@pytest.fixture
def settings(settings):
    return settings.replace(console_url="http://testserver")


@pytest.fixture
def post(site, monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    with TestClient(create_app(site.app)) as client:
        yield lambda url, body, **signing: client.post(url, **standard(body, **signing)).status_code


@pytest.fixture
def jenkins(site, monkeypatch):
    site.write("skills/jenkins.py", (REPOSITORY / "skills/jenkins.py").read_text())
    with SampleJenkins() as jenkins:
        monkeypatch.setenv("JENKINS_URL", jenkins.address)
        yield jenkins


@pytest.mark.parametrize("spread", [{}, {"retries": 1}])
def test_a_signed_callback_ends_the_wait_and_its_repeat_changes_nothing(site, post, spread):
    steps = [{"id": "out", "external": CALLED_BACK} | spread, write("after", "n{{ steps.out.n }}")]
    site.job(steps=steps)
    run = site.run([])
    (url,) = texts(site)
    assert (run.reason, run.worker, run.holds_lock) == (
        "children" if spread else "external",
        None,
        True,
    )

    assert post(url, {"ok": True, "n": 0}, key=b"another") == 401
    assert post(url, b"{") == 400
    assert post(url[:-4] + "0000", {}) == post(url + "x", {}) == 404
    assert [post(url, {"ok": True, "n": n}) for n in (1, 2)] == [202, 200]

    assert (site.work(run).verdict, texts(site)) == ("acted", [url, "n1"])
    assert post(url, {"ok": False}) == 200


def test_a_callback_may_come_before_the_write_has_answered(site, post):
    site.job(steps=[{"id": "out", "external": CALLED_BACK}])
    run, gate = site.fire(), site.world.hold("after effect")

    with ThreadPoolExecutor() as threads:
        claim = threads.submit(site.claim, run)
        gate.wait_until_reached()
        assert post(texts(site)[0], {"ok": True}) == 202
        gate.open()

    assert (claim.result().verdict, claim.result().output) == ("acted", {"ok": True})


def test_a_timeout_blocks_the_run_and_a_retry_goes_on_waiting(site, post):
    site.job(steps=[{"id": "out", "external": CALLED_BACK, "timeout": "2h"}])
    run = site.run([])
    assert 7100 < (run.ready_at - site.db.now()).total_seconds() <= 7200

    site.db.execute("UPDATE externals SET deadline = now()")
    assert site.work(run).headline.startswith("out: Gave up on what ask started after 2h.")
    site.json("retry", run.id)

    assert site.work(run).reason == "external"
    post(texts(site)[0], {"ok": True})
    assert (site.work(run).verdict, len(texts(site))) == ("acted", 1)


def test_a_jenkins_build_is_polled_and_after_a_failure_a_retry_builds_anew(site, jenkins):
    site.job(steps=[{"id": "build", "external": BUILD}])

    run = site.run([])
    assert (run.verdict, run.reason) == ("blocked", "external")
    assert "FAILED checkout" in run.details
    assert [step.kind for step in site.steps(run)] == ["write", "external"]
    site.json("retry", run.id)

    assert site.work(run).output["number"] == 2
    assert [build.parameters["BRANCH"] for build in jenkins.builds] == ["a&b=c"] * 2


@pytest.mark.parametrize("looks", [0, 3], ids=["still queued", "already over"])
def test_a_build_whose_answer_was_lost_is_read_back(site, jenkins, looks):
    site.job(steps=[{"id": "build", "external": BUILD}])
    run = site.claim(site.fire(), during="jenkins_build")
    jenkins.builds[0].looks = looks

    assert site.work(run).reason == "external"
    assert len(jenkins.builds) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"job": "shop/test", "parameters": {"BRNACH": "a"}}, "Add a parameter named BRNACH"),
        ({"job": "shop/tset"}, "HTTP 404"),
        ({"job": "shop/../test"}, "not the name of a Jenkins job"),
    ],
)
def test_a_build_that_jenkins_would_get_wrong_is_not_started(site, jenkins, arguments, words):
    site.job(steps=[{"id": "build", "external": BUILD | {"with": arguments}, "retries": 0}])

    run = site.run([])

    assert (run.reason, words in run.headline, jenkins.builds) == ("skill_error", True, [])


def test_the_sandbox_plays_the_caller(site):
    site.job(steps=[{"id": "out", "external": CALLED_BACK}])

    with Sandbox(site.root) as sandbox:
        assert sandbox.call_back(sandbox.run("job"), {"ok": False}).reason == "external"


def test_a_build_is_found_behind_hundreds_of_newer_ones(jenkins):
    jenkins.builds += [Build(n, {"MATINS_ID": f"id{n}"}, "SUCCESS", looks=3) for n in range(300)]

    found = find_build(Context(idempotency_key="id0"), "shop/test")

    assert found.queue_id == jenkins.builds[0].queue_id
    assert find_build(Context(idempotency_key="absent"), "shop/test") is None
