"""The console's /hooks, in this process. tests/fleet has it as a process of its own."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from fastapi.testclient import TestClient

from matins.testing import finish
from matins_console.app import create_app
from tests.support.hooks import SECRET, github, standard


@pytest.fixture
def post(site, monkeypatch):
    monkeypatch.setenv("HOOK", SECRET + "\n")
    with TestClient(create_app(site.app)) as client:
        yield lambda job="job", **request: client.post(f"/hooks/{job}", **request)


def hooked(site, scheme="standard", condition=None, **fields):
    site.job(
        triggers=[{"webhook": {"scheme": scheme, "secret_env": "HOOK"}, "if": condition}], **fields
    )


def test_an_event_is_a_run_and_its_repeats_are_the_same_run(site, post):
    hooked(site, agent={"goal": "Handle {{ event.type }} {{ event.id }}: {{ input.text }}"})
    body = {"type": "order.paid", "text": "{{ 7 * 7 }}"}

    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: post(**standard(body)), range(4)))

    (run,) = site.runs()
    assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 202]
    assert {answer.json()["id"] for answer in answers} == {run.id}
    assert (run.trigger, run.key, run.firings, run.input) == ("webhook", "msg_1", 4, body)
    site.model.script = [finish("no-op")]
    assert site.work(run).verdict == "no-op"
    assert "Handle order.paid msg_1: {{ 7 * 7 }}" in str(site.model.requests[0].messages)


def test_an_event_is_known_by_its_id_and_by_its_key(site, post):
    hooked(site, key="ticket-{{ input.ticket }}")

    first = post(**standard({"ticket": 1}, "a")).json()["id"]

    assert post(**standard({"ticket": 1}, "b")).json()["id"] == first
    assert post(**standard({"ticket": 2}, "b")).json()["id"] == first
    assert post(**standard({"ticket": 2}, "c")).json()["id"] != first


def test_a_filtered_event_costs_no_model_call_and_needs_no_key(site, post):
    hooked(site, "github", 'event.type == "issues"', key="{{ input.issue }}")

    answers = [post(**github(b"{}", "star")).json() for _ in range(2)]
    wanted = post(**github(b'{"issue": 7}', "issues", "delivery-2")).json()

    assert answers[0] == answers[1]
    assert (answers[0]["state"], answers[0]["reason"]) == ("skipped", "filtered")
    assert (wanted["key"], wanted["state"]) == ("7", "queued")
    assert site.claim(site.runs()[0]).state == "skipped"
    assert site.model.requests == []


def test_githubs_form_encoding_and_its_ping(site, post):
    hooked(site, "github")
    form = urlencode({"payload": json.dumps({"ref": "é+&"}, ensure_ascii=False)}).encode()

    assert post(**github(b"{}", "ping", "0")).json()["reason"] == "filtered"
    assert post(**github(form)).status_code == 202
    assert post(**github(b"{}", id="2", secret="another")).status_code == 401
    assert site.runs()[1].input == {"ref": "é+&"}


@pytest.mark.parametrize(
    "carry",
    [
        lambda token: {"headers": {"Authorization": f"Bearer {token}"}},
        lambda token: {"headers": {"X-Gitlab-Token": token}},
        lambda token: {"auth": ("jenkins", token)},
        lambda token: {"params": {"token": token}},
    ],
)
def test_a_plain_token_wherever_its_sender_puts_it(site, post, carry):
    hooked(site, "token")

    assert post(json={}, **carry(SECRET[:-1])).status_code == 401
    assert post(json={"echo": SECRET}, **carry(SECRET)).status_code == 202
    assert [run.input for run in site.runs()] == [{"echo": "[masked secret]"}]


def test_with_no_id_the_same_body_is_a_repeat_only_for_a_while(site, post):
    site.job(triggers=[{"webhook": {"scheme": "token", "unsigned": True}}])

    first, again, other = (post(content=body).json()["id"] for body in (b"", b"", b"[1]"))
    site.db.execute("UPDATE aliases SET expires_at = now()")
    tomorrow = post().json()["id"]
    named = [post(headers={"Idempotency-Key": key}).json()["id"] for key in "aab"]

    assert first == again
    assert named[0] == named[1]
    assert len({first, other, tomorrow, *named}) == len(site.runs()) == 5


def test_what_is_refused_gets_its_status_and_leaves_no_run(site, post):
    hooked(site)
    site.job("clocked", triggers=[{"every": "1d"}])
    tampered = standard({"a": 1}) | {"content": b'{"a": 2}'}
    cases = [
        (401, "No matching signature", tampered),
        (401, "No matching signature", standard({}, key=b"another")),
        (401, "Missing required headers", {"json": {}}),
        (401, "too old", standard({}, age=600)),
        (401, "too new", standard({}, age=-600)),
        (413, "limit of 1 MiB", standard("x" * 2**20)),
        (413, "limit of 1 MiB", {"content": iter([b"x" * 2**19] * 3)}),
        (400, "limit of 64 levels", standard(b"[" * 70 + b"]" * 70)),
        (400, "nested too deeply", standard(b"[" * 100_000)),
        (400, "cannot be read as JSON", standard(b'{"a": ')),
        (400, "cannot be read as JSON", standard(b"\xff\xfe\xfd")),
        (400, "NaN is not JSON", standard(b"[NaN]")),
        (400, "refused", standard(b"[1e999]")),
        (404, "No applied job", standard({}) | {"job": "clocked"}),
        (404, "No applied job", standard({}) | {"job": "nothing%00"}),
    ]

    for status, words, request in cases:
        answer = post(**request)
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    assert site.runs() == []


def test_a_full_backlog_puts_off_new_events_but_knows_its_own(site, post):
    site.app.settings = site.settings.replace(max_backlog=2)
    hooked(site, key="{{ input }}")
    site.command("matins", "halt")

    statuses = [post(**standard(n, id)).status_code for n, id in zip("12312", "abcad", strict=True)]

    assert statuses == [202, 202, 429, 200, 200]
    assert [(run.state, run.reason) for run in site.runs()] == [("waiting", "halted")] * 2
    assert post(**standard("3", "c")).headers["Retry-After"] == "60"


def test_a_secret_can_be_changed_with_no_gap_and_a_missing_one_lets_nobody_in(
    site, post, monkeypatch
):
    site.job(triggers=[{"webhook": {"secret_env": name}} for name in ("NEXT", "HOOK")])

    assert post(**standard({}, "1")).status_code == 202
    assert post(**standard({}, "2", key=b"")).status_code == 503
    monkeypatch.setenv("NEXT", "a plain secret")
    assert post(**standard({}, "2", key=b"a plain secret")).status_code == 202


def test_an_event_that_a_template_failed_on_runs_once_the_job_is_mended(site, post):
    hooked(site, key="{{ input.tikcet }}")
    failed = [post(**standard({"ticket": n, "type": "\0"}, f"id{n}")).json() for n in (1, 2, 1)]
    assert [run["reason"] for run in failed] == ["template_error"] * 3
    assert failed[0] == failed[2]
    assert "still cannot" in site.command("matins", "retry", failed[1]["id"], check=False).stderr

    hooked(site, key="{{ input.ticket }}")

    assert post(**standard({"ticket": 1}, "id1")).json()["key"] == "1"
    assert [run["key"] for run in site.json("retry", "--job", "job")] == ["2"]
    assert site.json("retry", "--job", "job") == []
    assert [run.event["id"] for run in site.runs() if run.state == "queued"] == ["id1", "id2"]


def test_a_gzip_body_is_read_within_the_limit_whichever_form_was_signed(site, post):
    hooked(site)
    packed, header = gzip.compress(b'{"n": 1}'), {"Content-Encoding": "gzip"}

    def send(signed, id, content=None, headers=header):
        request = standard(signed, id)
        return post(content=content or signed, headers=request["headers"] | headers)

    assert send(packed, "a").status_code == send(b'{"n": 1}', "b", packed).status_code == 202
    assert [run.input for run in site.runs()] == [{"n": 1}] * 2
    assert send(gzip.compress(bytes(2**26)), "c").status_code == 413
    assert send(packed[:-9], "d").status_code == 400
    assert send(packed, "e", headers={"Content-Encoding": "br"}).status_code == 415
    assert "send `Content-Encoding: gzip`" in send(packed, "f", headers={}).text
