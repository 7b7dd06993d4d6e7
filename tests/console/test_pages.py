"""Signing in, what the pages show, and what their forms do."""

import html
import re

import pytest

from matins.broker import Broker
from matins.embedded.servers import free_port
from matins.operations import access
from matins.testing import HttpError, call, finish
from matins_console.pages import SIGNED_IN
from tests.console.support import alive, words
from tests.support.flows import look, texts, write


def bars(response):
    """Each row of the chart: its label, and the class that colours it."""
    found = re.findall(r'class="label[^>]*title="([^"]*)".*?<svg class="(\w+)', response.text, re.S)
    return [(html.unescape(label), colour) for label, colour in found]


def test_no_page_is_served_without_a_session(site, visitor):
    site.job()
    run, nobody, viewer = site.fire(), visitor(), visitor("viewer")

    for route in (route for each in SIGNED_IN for route in each.router.routes):
        names = {"name": "job", "id": "agent", "number": 1, "part": "input", "file": "a.csv"}
        path = route.path.format(run_id=run.id, **names) + "?old=1&new=1"
        assert {nobody.request(method, path).status_code for method in route.methods} == {401}
        assert viewer.get(path).status_code == (404 if "a.csv" in path else 200), path
    assert viewer.get("/api/jobs").status_code == 401  # So no other site can use the API.


def test_each_role_is_refused_every_action_that_is_not_its_own(site, visitor):
    site.job()
    run, clients = site.fire(), [visitor(role) for role in access.ROLES]
    actions = {
        f"/runs/{run.id}": "approve reject happened did-not-happen retry retry-afresh cancel "
        "pin unpin give-result give-result-and-retry",
        "/jobs/job": "run pause resume halt unhalt rollback",
        "/fleet": "halt unhalt resend",
        "/jobs/job/versions": "rollback",
        "/": "acknowledge resolve mute unmute",
        **dict.fromkeys(
            ("/jobs/job/source", "/jobs/job/schedule", "/jobs/job/steps/agent"), "save"
        ),
    }

    for path, action in ((path, a) for path, names in actions.items() for a in names.split()):
        statuses = [client.act(path, action).status_code for client in clients]
        refused = 1 if action in ("approve", "reject") or path == "/" else 2
        assert [status == 403 for status in statuses] == [n < refused for n in range(3)], action

    assert {action["actor"] for action in site.json("audit")} == {"test", "admin"}


def test_a_form_from_elsewhere_does_nothing(site, visitor):
    admin, other = visitor("admin"), visitor("admin", "other")
    (proof,) = set(re.findall(r'name="proof" value="(\w+)"', other.get("/fleet").text))

    assert admin.post("/fleet", data={"action": "halt"}).status_code == 403
    assert admin.act("/fleet", "halt", proof=proof).status_code == 403
    other.headers["Sec-Fetch-Site"] = "same-site"
    assert other.act("/fleet", "halt").status_code == 403
    assert "is halted" not in words(admin.get("/"))
    assert "Halted by admin: Incident." in words(admin.act("/fleet", "halt", note="Incident."))


def test_a_session_ends_with_its_token_or_its_time_and_leads_nowhere_else(site, visitor):
    token, client = access.create_token(site.app, "ann", "viewer", by="me"), visitor()

    def sign_in(**form):
        headers = {"X-Forwarded-Proto": form.pop("proto", "http")}
        form = {"token": f" {token}\n"} | form
        return client.post("/sign-in", data=form, headers=headers, follow_redirects=False)

    assert sign_in(token="wrong").status_code == 401
    assert re.search("HttpOnly.*SameSite=lax; Secure", sign_in(proto="https").headers["set-cookie"])
    for onward in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
        assert sign_in(onward=onward).headers["location"] == "/"
    assert sign_in(onward="/runs?q=a").headers["location"] == "/runs?q=a"
    (cookie,) = client.cookies.values()
    assert cookie not in token + str(site.db.values("SELECT s::text FROM sessions s"))
    site.db.execute("UPDATE sessions SET expires_at = now()")
    assert client.get("/").status_code == 401
    sign_in()
    assert client.get("/").status_code == 200
    access.revoke_token(site.app, "ann", by="me")
    assert client.get("/").status_code == 401


def test_the_overview_tells_quiet_from_dead(site, visitor):
    site.job(triggers=[{"every": "1h"}], lane="batch")
    viewer = visitor("viewer")

    assert "Not running No worker is alive" in words(viewer.get("/"))
    alive(site, "worker", "default")
    assert "lane batch. Start matins worker --lane batch . No beat is alive" in words(
        viewer.get("/")
    )
    alive(site, "worker", "batch"), alive(site, "beat")
    assert "Nothing has run in the last 24 hours" in words(viewer.get("/"))
    site.run([finish("no-op")])
    assert "All quiet Last 24 hours: 1 no-op" in words(viewer.get("/"))
    site.json("halt", "job")
    assert "1 job halted" in words(viewer.get("/"))
    site.fire(trigger="webhook", event={"id": "1"})
    assert "Runs are waiting until the halt is lifted: 1." in words(viewer.get("/"))
    site.app.broker = Broker(site.settings.replace(broker_url=f"redis://127.0.0.1:{free_port()}"))
    assert "Not running The broker does not answer" in words(viewer.get("/"))


def test_the_overview_lists_all_that_needs_a_person(site, visitor, room):
    for name in ("died", "fixed", "stuck", "writes"):
        site.job(name)
    site.job("asks", steps=[{"id": "ok", "approval": "Go?"}])
    site.run([HttpError(401)], job="died")
    site.run([HttpError(401)], job="fixed"), site.run([finish("no-op")], job="fixed")
    site.db.execute("UPDATE runs SET finished_at = finished_at - interval '9 days'")
    for verdict in ("blocked", "blocked", "no-op"):
        site.run([finish(verdict, "No access.")], job="stuck")
    site.db.execute("UPDATE runs SET created_at = created_at - interval '9 days'")
    site.world.faults["after effect"] = ["raise"]
    site.run([call("ask")], job="writes")
    site.json("reject", (refused := site.run([], job="asks")).id), site.work(refused)
    site.run([], job="asks")
    site.db.execute("UPDATE standings SET overdue_since = now() WHERE job = 'died'")
    room.answers += [(500, {})] * 10
    site.deliver()
    alive(site, "worker", "default")

    shown = words(visitor("viewer").get("/")).partition(" Jobs Search ")[0]

    assert re.search(
        r"6 things need a person.* approval asks Go\?.* unknown write writes .* undelivered "
        r"Messages not delivered to ops: .*500.* blocked · agent "
        r"stuck No access. and 1 more.* failed · model refused died .* 9 d ago "
        r"overdue died",
        shown,
    ), shown


def test_a_run_shows_its_attempts_conversation_log_and_messages(site, visitor, room):
    site.job(agent={"skills": ["look"]})
    site.run([finish("no-op")])  # So that the next has an event for its new skills.
    site.job(agent={"goal": "Look about."})
    replies = iter([call("look"), HttpError(500, "Overloaded."), call("ask"), finish("acted")])
    site.model.script = lambda request: next(replies)
    site.claim(run := site.fire(), after="look")
    site.worker.name = "there"
    site.work(run)
    site.deliver()

    page = visitor("viewer").get(f"/runs/{run.id[:6]}")

    assert [colour for _, colour in bars(page)] == [
        *("worker", "worker", "model", "read", "model", "write", "model")
    ]
    assert [label for label, _ in bars(page)[:2]] == ["attempt 1 on here", "attempt 2 on there"]
    assert re.search(r"on here \S+ \S+ .* lost attempt 2 on there .* acted", words(page))
    assert "skills" in [event.kind for event in site.events(run)]
    for expected in (
        "Your job: Look about.",
        "looking at=look",
        "Overloaded.",
        "sent verdict to ops",
    ):
        assert expected in words(page)


def test_a_runs_log_is_masked_and_bounded(site, monkeypatch):
    site.config(models={"default": {"name": "m", "api_key": "sk-a-very-secret-key"}})
    site.write(
        "skills/chatty.py",
        """
        from matins import Context, skill

        @skill.read
        def chatty(ctx: Context):
            print("sk-a-very-secret-key")
            for n in range(300):
                ctx.log.info("sk-a-very-secret-key", text="x" * 5000)
        """,
    )
    site.job()

    logs = site.json("show", site.run([call("chatty")] * 2 + [finish("no-op")]).id)["logs"]

    assert (len(logs), max(len(line["text"]) for line in logs) <= 4000) == (500, True)
    assert ("[masked secret]" in logs[0]["text"], "very-secret" in str(logs)) == (True, False)


def test_overdue_steps_are_red(site, visitor):
    site.write(
        "skills/slow.py",
        "import time\nfrom matins import skill\n"
        "@skill.read(timeout='50ms')\ndef slow(): time.sleep(9)",
    )
    waits = {"skill": "ask", "timeout": "1h", "poll": {"skill": "look", "until": "false"}}
    site.job("agent")
    site.job(
        "asks", steps=[{"id": "ok", "approval": {"message": "Go?", "remind": {"after": "1h"}}}]
    )
    site.job(steps=[look("first"), {"id": "build", "external": waits}])
    both, viewer = [site.claim(site.fire(job)) for job in ("job", "asks")], visitor("viewer")

    def colours(*runs):
        return dict(bar for run in runs for bar in bars(viewer.get(f"/runs/{run.id}")))

    assert {"first": "skill", "ok": "approval", "build": "external"}.items() <= colours(
        *both
    ).items()
    site.db.execute(
        "UPDATE stages SET started_at = started_at - interval '2h' WHERE step <> 'first'"
    )
    site.db.execute("UPDATE questions SET asked_at = asked_at - interval '2h'")
    assert {"first": "skill", "ok": "overdue", "build": "overdue"}.items() <= colours(*both).items()
    assert colours(site.run([call("slow"), finish("no-op")], job="agent"))["slow"] == "overdue"


def test_an_answer_about_one_unknown_write_never_settles_the_next(site, visitor):
    site.job(steps=[write("one"), write("two")])
    site.world.faults["after effect"] = ["raise", "raise"]
    run, admin = site.run([]), visitor("admin")
    (first,) = site.writes(run)

    admin.act(f"/runs/{run.id}", "happened", write=first.id, result='{"number": 1}')
    site.work(run)
    late = admin.act(f"/runs/{run.id}", "did-not-happen", write=first.id)

    assert (late.status_code, "that write is settled" in words(late)) == (400, True)
    assert (site.work(run).reason, texts(site)) == ("unknown_write", ["one", "two"])
    assert "Cancelled by admin" in words(admin.act(f"/runs/{run.id}", "cancel"))
    assert "Reopened." in words(admin.act(f"/runs/{run.id}", "retry"))


def test_runs_are_searched_and_paged(site, visitor):
    site.job(overlap="queue")
    blocked = site.run([finish("blocked")], key="the key")
    for _ in range(50):
        site.fire()
    viewer = visitor("viewer")

    def found(path="/runs", **search):
        page = viewer.get(path, params=search or None)
        return re.findall(r'href="/runs/([\w-]{36})"', page.text)

    for search in (
        {"q": " the key"},
        {"q": blocked.trace_id},
        {"job": "job", "verdict": "blocked"},
    ):
        assert found(**search) == [blocked.id]
    assert viewer.get("/runs", params={"q": blocked.id[:8]}).url.path == f"/runs/{blocked.id}"
    (older,) = re.findall(r'href="([^"]*)">Older', viewer.get("/runs").text)
    assert (len(found()), found(html.unescape(older))) == (50, [blocked.id])
    (newer,) = re.findall(r'href="([^"]*)">Newer', viewer.get(html.unescape(older)).text)
    assert found(html.unescape(newer)) == found()


@pytest.mark.parametrize(
    ("path", "status", "expected"),
    [
        ("/jobs/jbo", 404, "did you mean 'job'?"),
        ("/jobs/job/steps/agnet", 404, "did you mean 'agent'?"),
        ("/jobs/job/diff?old=1&new=9", 404, "has versions 1 to 1"),
        ("/runs/%00", 404, "there is no run"),
        ("/runs?verdict=blokced", 400, "did you mean 'blocked'?"),
        ("/runs?before=noon", 400, "cannot be read"),
        ("/nothing", 404, "no such page"),
    ],
)
def test_a_wrong_address_is_explained(site, visitor, path, status, expected):
    site.job()

    page = visitor("viewer").get(path)

    assert (page.status_code, expected in words(page)) == (status, True)
