"""Approvals, gated calls, votes and steps that are handed to a person."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

from matins.maintenance.recovery import follow_up_questions
from matins.testing import HttpError, call, finish
from matins_console.app import create_app
from tests.support.flows import look, stages, texts, write

SECRET = "the secret that signs links"
LEVEL = {"type": "object", "required": ["level"], "properties": {"level": {"type": "integer"}}}


@pytest.fixture
def settings(settings):
    return settings.replace(console_url="http://testserver/", link_secret=SECRET)


@pytest.fixture
def web(site):
    with TestClient(create_app(site.app)) as client:
        yield client


@pytest.fixture
def room(site, room):
    channels = {name: room.channel(path=f"/{name}", per_day=0) for name in ("ops", "lead")}
    channels["ann"] = room.channel(path="/ann", person="Ann")
    site.config(channels=channels, notify={"to": ["ops"]})
    return room


def sign_off(site, **asking):
    approval = {"message": "Ship {{ input.what }}?"} | asking
    after = write("ship", "{{ steps.ok.by }}: {{ steps.ok.comment }}")
    site.job(steps=[look("built"), {"id": "ok", "approval": approval}, after])
    run = site.run([], input={"what": "<b>v2</b>", "card": "4242"})
    site.deliver()
    return run


def pass_hours(site, hours):
    site.db.execute(
        """UPDATE questions SET asked_at = asked_at - :by, noticed_at = noticed_at - :by,
                                due_at = due_at - :by""",
        by=timedelta(hours=hours),
    )
    follow_up_questions(site.app)
    site.deliver()


def refused(site, *arguments):
    return site.command("matins", *arguments, check=False).stderr


def test_a_link_shows_the_question_and_only_a_post_decides_once(site, room, web):
    run = sign_off(site)
    (message,) = room.messages
    assert (run.state, run.reason, run.worker, run.holds_lock) == (
        "waiting",
        "approval",
        None,
        False,
    )
    assert (message["event"], message["run"]) == ("approval", run.id)
    assert '"saw": "built"' in message["details"]
    assert "card" not in str(message)
    assert f"[Approve]({message['approve_url']})" in message["text"]

    shown = web.get(message["approve_url"])
    assert "Ship &lt;b&gt;v2&lt;/b&gt;?" in shown.text
    assert site.work(run).state == "waiting"

    form = {"name": "Bo", "comment": "Go on é"}
    assert web.post(message["approve_url"], data=form).status_code == 200
    for again in (web.post(message["approve_url"]), web.post(message["reject_url"])):
        assert (again.status_code, "already approved by Bo" in again.text) == (409, True)
    assert site.work(run).verdict == "acted"
    assert texts(site) == ["Bo (by a link sent to ops): Go on é"]
    assert site.json("audit")[0]["action"] == "approve"
    token = message["approve_url"].rpartition("/")[2]
    assert token not in str(site.db.values("SELECT o::text FROM outbox o"))


def test_a_link_that_is_altered_or_old_decides_nothing(site, room, web):
    run = sign_off(site, on_expiry="hold", remind={"after": "1h"})
    approve, reject = room.said("approve_url", "reject_url")[0]
    forged = f"{approve.rpartition('.')[0]}.{reject.rpartition('.')[2]}"
    site.db.execute(
        "UPDATE outbox SET created_at = now() - interval '8d', state = 'pending', due_at = now()"
    )
    site.deliver()

    assert web.post(forged).status_code == 404
    assert web.post(room.messages[1]["approve_url"]).status_code == 410
    assert site.work(run).state == "waiting"


def test_of_answers_that_race_exactly_one_wins(site, room, web):
    run = sign_off(site)

    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(web.post, room.said("approve_url", "reject_url")[0] * 3))

    (winner,) = [n for n, answer in enumerate(answers) if answer.status_code == 200]
    assert site.work(run).verdict == ("blocked" if winner % 2 else "acted")


def test_a_rejection_blocks_the_run_and_a_retry_asks_anew(site, room, web):
    run = sign_off(site)

    site.json("reject", run.id, "--comment", "Not on a Friday.")
    run = site.work(run)
    assert (run.verdict, run.reason) == ("blocked", "rejected")
    assert run.headline.endswith(": Not on a Friday.")
    site.json("retry", run.id)

    assert site.work(run).reason == "approval"
    assert web.post(room.messages[0]["approve_url"]).status_code == 409
    site.json("approve", run.id)
    assert (site.work(run).verdict, site.world.visits["built"]) == ("acted", 1)


def test_only_named_approvers_get_links_or_may_answer(site, room, web, monkeypatch):
    ladder = [{"after": "4h", "to": "lead", "approvers": "cy"}]
    run = sign_off(site, to=["ops", "ann"], approvers=["ann"], escalate=ladder)
    (shared,), (own,) = ([r.json() for r in room.requests if r.path == p] for p in ("/ops", "/ann"))
    monkeypatch.setenv("MATINS_OPERATOR", "cy")

    assert "approve_url" not in shared
    assert "Approve as Ann" in web.get(own["approve_url"]).text
    assert "cy may not answer this; only ann may" in refused(site, "approve", run.id)
    pass_hours(site, 4)
    site.json("approve", run.id)

    site.work(run)
    assert texts(site) == ["cy: None"]


def test_reminders_climb_the_ladder_past_any_cap_until_the_question_expires(site, room):
    ladder = [{"after": "4h15m", "to": ["lead"]}]
    run = sign_off(site, remind={"after": "2h", "every": "1h"}, escalate=ladder, expire="9h")

    heard = []
    for hours in (1.9, 0.2, 0.2, 1.8, 0.2, 4, 1):
        room.requests.clear()
        pass_hours(site, hours)
        heard.append(sorted((r.path, r.json()["reason"]) for r in room.requests))

    reminder = [("/ops", "reminder")]
    assert heard == [
        [],
        reminder,
        [],
        reminder,
        [("/lead", "escalated")],
        [("/lead", "reminder"), *reminder],
        [],
    ]
    assert site.work(run).reason == "expired"
    assert "has expired" in refused(site, "approve", run.id)


def test_on_hold_a_question_outlives_its_time_with_one_notice(site, room):
    run = sign_off(site, expire="1h", on_expiry="hold")

    pass_hours(site, 2)
    pass_hours(site, 2)

    assert room.said("reason") == [None, "held"]
    site.json("approve", run.id)
    assert site.work(run).verdict == "acted"


def test_parallel_questions_are_answered_by_step_and_withdrawn_with_the_run(site, room):
    questions = {"id": "each", "needs": [], "for_each": "range(2)", "approval": "Do {{ item }}?"}
    site.job(steps=[{"id": "one", "approval": "Go?"}, write("after"), questions])
    run = site.run([])
    assert (run.reason, run.holds_lock) == ("approval", False)
    assert "Choose with --step: one, each[0], each[1]" in refused(site, "approve", run.id)

    site.json("approve", run.id, "--step", "one")
    assert (site.work(run).reason, texts(site)) == ("approval", ["after"])
    site.json("reject", run.id, "--step", "each[1]")

    assert site.work(run).reason == "rejected"
    assert "withdrawn" in refused(site, "approve", run.id, "--step", "each[0]")


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_an_agent_parks_at_a_gated_call_and_shows_its_exact_arguments(site, room, verb):
    site.job(agent={"approval": {"skills": "keyed"}, "pin": {"keyed": {"topic": "pinned"}}})
    run = site.run([call("look"), call("keyed", topic="x", text="rm -rf"), finish("no-op")])
    assert (run.reason, texts(site)) == ("approval", [])
    (question,) = site.json("show", run.id)["questions"]
    assert json.loads(question["details"]) == {"topic": "pinned", "text": "rm -rf"}

    site.json(verb, run.id, "--comment", "Because.")
    run = site.work(run)

    assert (len(site.model.requests), site.world.visits["look"]) == (3, 1)
    if verb == "approve":
        assert (run.verdict, texts(site)) == ("acted", ["rm -rf"])
    else:
        assert (run.verdict, texts(site)) == ("no-op", [])
        assert "refused this call" in site.model.requests[2].results("keyed")[0]["error"]


def test_a_gated_call_that_nobody_answers_expires(site, room):
    site.job(agent={"approval": {"skills": ["ask"]}})
    run = site.run([call("ask")])

    pass_hours(site, 7 * 24)

    assert (site.work(run).reason, texts(site)) == ("expired", [])


@pytest.mark.parametrize("beside", [[], [{"id": "other", "needs": [], "approval": "And?"}]])
def test_a_person_supplies_the_output_of_a_step_that_failed(site, room, beside):
    rate = {"id": "rate", "ask": {"prompt": "Rate.", "schema": LEVEL}, "on_fail": "person"}
    site.job(steps=[rate, write("use", "level {{ steps.rate.level }}"), *beside])
    run = site.run([HttpError(401, "no such key")])
    site.deliver()
    assert "no such key" in room.messages[-1]["details"]

    answer = ("approve", run.id, "--step", "rate", "--output")
    assert "'high' is not of type 'integer'" in refused(site, *answer, '{"level": "high"}')
    site.json(*answer, '{"level": 2}')
    site.work(run)

    assert texts(site) == ["level 2"]
    assert [s for s in stages(site, run) if s[0] == "rate"] == [
        ("rate", "failed"),
        ("rate", "done"),
    ]


def vote(site, room, answers, **voters):
    models = {name: {"name": name} for name in "abc"}
    site.config(models=models, channels={"ops": room.channel()}, notify={"to": ["ops"]})
    ask = {"prompt": "Rate.", "schema": LEVEL}
    site.job(steps=[{"id": "rate", "ask": ask, "vote": {"field": "level"} | voters}])

    def script(request):
        voter = request.body["model"] if "models" in voters else request.messages[1]["content"][0]
        level = answers["abc".index(voter)]
        return json.dumps({"level": level, "by": voter}) if isinstance(level, int) else level

    return site.run(script)


@pytest.mark.parametrize("voters", [{"models": list("abc")}, {"prompts": list("abc")}])
def test_a_majority_decides(site, room, voters):
    assert vote(site, room, [1, 2, 2], **voters).output == {"level": 2, "by": "b"}
    assert vote(site, room, [3, HttpError(503, retry_after="60"), 3], **voters).output == {
        "level": 3,
        "by": "a",
    }


def test_no_majority_goes_to_a_person_who_picks_an_answer(site, room, web):
    run = vote(site, room, [1, HttpError(401), 3], models=list("abc"))
    site.deliver()
    link = room.messages[0]["approve_url"]

    assert web.get(link).text.count('name="choice"') == 3
    assert web.post(link, data={"name": "Bo"}).status_code == 400
    assert web.post(link, data={"name": "Bo", "choice": "2"}).status_code == 200
    assert site.work(run).output == {"level": 3, "by": "c"}
    assert len(site.model.requests) == 3
