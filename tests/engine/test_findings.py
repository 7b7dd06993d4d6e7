"""A finding's life, from run to run, and what is said of it."""

import re

import pytest

from matins.findings import MOST_FINDINGS
from matins.maintenance.housekeeping import prune
from matins.operations import repair
from matins.testing import HttpError, call, finish
from tests.support.findings import changes, found, id_of, states, stating, told
from tests.support.flows import look, write

DB, CLEAR = stating("db"), stating()
SILENT = [call("look"), finish("no-op")]
AGENT = {"goal": "Look.", "skills": ["look"]}


def test_an_agent_that_only_reads_tells_of_a_finding_once(site, room):
    site.job(agent={"skills": ["look"]})
    orders = found("orders", summary="Some orders lack an email.")
    reworded = found(" Orders", summary="Emails are missing from orders.")

    said = told(site, room, CLEAR, stating(orders), stating(reworded), CLEAR, CLEAR)

    assert said == ["", "+orders", "", "-Orders", ""]
    (finding,), run = site.json("findings", "--all"), site.runs()[1]
    assert room.messages[0]["text"] == (
        "**Looked.**\n\nNew:\n\n"
        f"- **warning** Some orders lack an email. `{finding['id'][:8]}`\n\n"
        f"job · no-op · run {run.id[:8]} · trace {run.trace_id}"
    )
    assert finding.keys() >= {"job", "severity", "summary", "first_seen", "last_seen", "run"}
    assert (finding["state"], site.json("findings")) == ("resolved", [])


def test_one_message_has_every_change_and_what_is_still_open(site, room):
    site.job()

    said = told(site, room, stating("a", "b", "c"), stating(found("a", "critical"), "c", "d"))

    assert said == ["+a +b +c", "+d ^a -b"]
    assert [each["subject"] for each in room.messages[1]["findings"]["open"]] == ["a", "c", "d"]
    assert "Still open: c (warning)\n" in room.messages[1]["text"]


def test_a_streak_of_runs_ends_where_a_finding_comes(site):
    site.job()
    for script in (CLEAR, CLEAR, DB, DB, DB):
        site.run(script)

    assert re.findall(r"no-op x(\d)", site.command("matins", "runs").stdout) == ["3", "2"]


def test_a_fall_in_severity_is_no_news_and_a_return_is(site, room):
    site.job()
    critical = stating(found("db", "critical"))

    assert told(site, room, critical, DB, CLEAR, DB) == ["+db", "", "-db", "+db"]
    assert len({m["findings"]["new"][0]["id"] for m in room.messages[::2]}) == 1


def test_the_model_must_list_them_and_is_shown_the_open_ones(site):
    site.job()

    site.run(stating(found("db", summary="An old summary.")))
    site.run(CLEAR)

    first, *_, last = site.model.requests
    assert "findings" in last.body["tools"][-1]["function"]["parameters"]["required"]
    assert '[{"subject": "db", "severity": "warning"}]' in last.prompt
    assert ("earlier runs" in first.prompt, "old summary" in last.prompt) == (False, False)


@pytest.mark.parametrize(
    "script",
    [
        SILENT,
        stating(verdict="blocked"),
        [HttpError(400)],
        [[call("look", at="db"), call("look")], finish("no-op", findings=[])],
        [call("look", at="db"), call("look"), finish("no-op", findings=[])],
    ],
    ids=["says nothing", "blocked", "failed", "a read failed", "another read worked later"],
)
def test_what_resolves_nothing(site, script):
    site.job()
    site.run(DB)
    site.world.faults["db"] = ["refuse"]

    site.run(script)

    assert states(site) == {"db": "open"}


@pytest.mark.parametrize("first", [call("look", at="db"), call("look", where="db")])
def test_a_read_that_is_put_right_does_not_keep_a_finding_open(site, first):
    site.job()
    site.run(DB)
    site.world.faults["db"] = ["refuse"] * ("at" in first.arguments)

    site.run([first, call("look", at="db"), finish("no-op", findings=[])])

    assert states(site) == {"db": "resolved"}


def test_resolve_after_counts_runs_in_a_row(site, room):
    site.job(notify={"resolve_after": 2})

    said = told(site, room, DB, CLEAR, DB, CLEAR, SILENT, CLEAR)

    assert said == ["+db", "", "", "", "", "-db"]


def test_a_blocked_run_still_tells_what_it_found(site, room):
    site.job()

    assert told(site, room, stating("db", verdict="blocked")) == ["+db"]


@pytest.mark.parametrize(
    ("notify", "expected"),
    [
        ({"when": "acted"}, ["", "", "", "failed", "verdict"]),
        ({"when": "never"}, ["", "", "", "failed", "verdict"]),
        ({"fingerprint": "same"}, ["", "", "", "failed", "verdict"]),
        ({"when": "always"}, ["+db", "verdict", "-db", "failed", "verdict"]),
    ],
)
def test_when_and_a_fingerprint_still_decide_alone(site, room, notify, expected):
    site.job(notify=notify)

    assert told(site, room, DB, DB, CLEAR, [HttpError(400)], CLEAR) == expected
    assert states(site) == {"db": "resolved"}


def test_having_nothing_more_to_do_is_no_recovery_while_a_finding_is_open(site, room):
    site.job()
    acts = [call("ask"), finish("acted", findings=[found("db")])]

    assert told(site, room, acts, DB, CLEAR) == ["+db", "", "-db"]


def test_each_scope_has_its_own_findings(site, room):
    site.job(lock="{{ input.customer }}")

    for _ in range(3):
        told(site, room, DB, input={"customer": "acme"})
        told(site, room, CLEAR, input={"customer": "globex"})

    assert room.said("scope") == ["acme"]
    assert room.messages[0]["text"].startswith("**acme: Looked.**")
    assert "earlier runs" not in site.model.requests[-1].prompt


def test_each_scope_has_its_own_fingerprint_and_blocks(site, room):
    site.job(lock="{{ input.customer }}")
    broken, fine = [call("keyed", topic="db"), finish("acted")], [finish("no-op")]

    for script in (broken, broken, broken, [finish("blocked")], fine):
        told(site, room, script, input={"customer": "acme"})
        told(site, room, fine, input={"customer": "globex"})

    assert room.said("scope", "verdict", "recovered") == [
        ("acme", "acted", False),
        ("acme", "blocked", False),
        ("acme", "no-op", True),
    ]


def test_a_failure_of_every_scope_is_told_once(site, room):
    site.job(lock="{{ input.customer }}")

    for script in (CLEAR, [HttpError(400)], CLEAR):
        for customer in "abc":
            told(site, room, script, input={"customer": customer})

    assert room.said("event", "recovered") == [("failed", False), ("verdict", True)]


def test_a_lock_name_that_is_only_the_key_is_no_scope(site, room):
    site.job(lock="{{ key }}")

    assert told(site, room, DB, DB, CLEAR) == ["+db", "", "-db"]


@pytest.mark.parametrize(("lock", "state"), [(None, "open"), ("{{ input.host }}", "resolved")])
def test_an_event_resolves_only_within_a_scope(site, lock, state):
    site.job(lock=lock)

    for id, script in enumerate((DB, CLEAR)):
        site.run(script, trigger="webhook", event={"id": str(id)}, input={"host": "a"})

    assert states(site) == {"db": state}


def test_a_run_that_looked_earlier_neither_resolves_nor_brings_back(site):
    site.job(
        steps=[{"id": "a", "agent": AGENT}, {"id": "b", "approval": "Go?", "if": "input.slow"}]
    )
    slow, quick = {"slow": True}, {"slow": False}
    site.run(stating("gone"), input=quick)
    waiting = site.run(stating("gone"), input=slow)
    site.run(stating("come"), input=quick)

    site.json("approve", waiting.id)

    assert site.work(waiting).verdict == "no-op"
    assert states(site) == {"come": "open", "gone": "resolved"}


def test_the_finding_and_its_message_survive_a_crash_once(site, room):
    site.job()
    site.model.script = DB

    site.work(site.claim(site.fire(), after="agent/2"))

    site.deliver()
    assert ([*map(changes, room.messages)], len(site.model.requests)) == (["+db"], 2)


def by_goal(**scripts):
    return lambda r: scripts[r.prompt.partition("Your job: ")[2].split()[0]][r.turn]


def agent_step(id, **fields):
    return {"id": id, "agent": AGENT | {"goal": id}} | fields


def test_only_the_step_that_raised_a_finding_resolves_it(site, room):
    site.job(steps=[agent_step("a", **{"if": "input.a"}), agent_step("b", needs=[])])
    both, only_b = {"a": True}, {"a": False}

    assert told(site, room, by_goal(a=DB, b=stating("api")), input=both) == ["+db +api"]
    assert told(site, room, by_goal(b=CLEAR), input=only_b) == ["-api"]
    assert told(site, room, by_goal(a=CLEAR, b=SILENT), input=both) == ["-db"]


def test_a_finding_outlives_no_step(site):
    site.job(steps=[agent_step("old")])
    site.run(DB)
    site.job(steps=[agent_step("new")])

    site.run(CLEAR)

    assert states(site) == {"db": "resolved"}


def test_a_workflow_that_fails_later_still_tells_what_it_found(site, room):
    site.job(steps=[agent_step("a"), {"id": "b", "rule": "input.fine"}])

    assert told(site, room, DB, CLEAR, input={"fine": False}) == ["+db", "verdict"]
    assert states(site) == {"db": "open"}


def test_items_state_findings_together_and_resolve_only_if_none_failed(site, room):
    each = {"items": "input.hosts", "on_error": "continue"}
    site.job(steps=[{"id": "a", "for_each": each, "agent": AGENT | {"goal": "{{ item }}"}}])
    script = by_goal(x=stating("x"), y=stating("y"), ok=CLEAR, stuck=[finish("blocked")])

    said = [
        told(site, room, script, input={"hosts": hosts})[0]
        for hosts in (["x", "y"], ["ok", "stuck"], ["x", "ok"], [])
    ]

    assert said == ["+x +y", "verdict", "-y", "-x"]


def test_a_job_states_findings_with_no_model(site, room):
    rule = {"subject": "{{ steps.db.saw }}", "summary": "{{ input.n }} rows are bad."}
    site.job(steps=[look("db")], findings=rule | {"if": "input.n"})

    said = [told(site, room, [], input={"n": n})[0] for n in (0, 7, 8, 0)]

    assert (said, site.model.requests) == (["", "+db", "", "-db"], [])
    assert room.said("headline") == ["db: 7 rows are bad.", "Resolved: db"]
    assert [run.headline for run in site.runs()[2:]] == ["db: 8 rows are bad.", "All clear."]
    assert room.messages[0]["findings"]["new"][0]["evidence"].startswith('{"saw": "db"')


def test_an_expression_gives_a_whole_list_and_a_bad_one_fails_the_run(site, room):
    site.job(steps=[look("a")], findings="input.found")

    assert told(site, room, [], input={"found": [found("a", "INFO"), found("b")]}) == ["+b +a"]
    assert room.said("headline") == ["b: It is down. (and 1 more)"]
    for given, why in (
        ("oops", "needs a list, and got 'oops'"),
        ([found("a", "high"), found("c")], "`findings.severity` is 'high'"),
        ([{"subject": "a"}], "cannot render `findings.summary`"),
    ):
        assert why in site.run([], input={"found": given}).headline
    assert states(site) == {"a": "open", "b": "open", "c": "open"}


def test_a_partial_run_resolves_none_of_the_jobs_own(site):
    site.job(steps=[look("a", on_fail="continue", retries=0)], findings="input.found")
    site.run([], input={"found": [found("db")]})
    site.world.faults["a"] = ["refuse"]

    run = site.run([], input={"found": []})

    assert (run.reason, states(site)) == ("partial", {"db": "open"})
    site.work(repair.retry(site.app, run.id, by="ann"))
    assert states(site) == {"db": "resolved"}


def test_past_the_limit_one_finding_stands_for_the_rest(site, room):
    rule = {"for_each": f"range({MOST_FINDINGS + 3})", "subject": "{{ item }}", "summary": "Bad."}
    site.job(steps=[look("a")], findings=[rule, found("last", "critical")])

    told(site, room, [])

    listed = {each["subject"]: each["summary"] for each in site.json("findings")}
    assert (len(listed), "last" in listed) == (MOST_FINDINGS + 1, True)
    assert listed["too many findings"].startswith("4 more findings are left out")
    assert "- and 481 more" in room.messages[0]["text"]


def test_a_runs_own_report_carries_its_findings(site, room):
    site.job(agent={"skills": ["look", "notify"]})
    report = [call("look"), call("notify", headline="Report."), DB[1]]

    assert told(site, room, report, report) == ["+db", "message"]
    assert room.said("headline") == ["Report."] * 2


def test_a_report_waits_only_a_minute_for_the_findings(site, room, clock):
    site.job(agent={"skills": ["notify"]})
    site.model.script = [call("notify", headline="Report."), DB[1]]
    run = site.claim(site.fire(), after="notify")

    clock.advance("61s")
    assert room.said("headline") == ["Report."]
    site.work(run)

    site.deliver()
    assert [*map(changes, room.messages)] == ["", "+db"]


def test_a_workflow_that_alerts_by_itself_is_silent_while_it_has_nothing_to_say(site, room):
    alert = {"id": "alert", "if": "input.changed", "notify": "Down."}
    site.job(steps=[look("check"), alert, {"id": "up", "if": "false", "notify": "Up."}])

    for changed in (True, False, False):
        told(site, room, [], input={"changed": changed})

    assert room.said("headline") == ["Down."]


def test_a_last_notice_to_another_channel_is_the_only_message(site, room):
    site.config(channels={n: room.channel(path=f"/{n}") for n in "ab"}, notify={"to": ["a"]})
    site.job(steps=[write("ship"), {"id": "say", "notify": {"message": "Shipped.", "to": "b"}}])

    told(site, room, [])

    assert (room.said("headline", path="/b"), len(room.messages)) == (["Shipped."], 1)
    assert site.runs()[0].headline == "Shipped."


def test_a_workflows_headline_says_what_was_done(site):
    site.write(
        "skills/ops.py",
        '''
        from matins import skill

        @skill.write
        def restart(text: str):
            """Restart a service. It takes a minute."""
        ''',
    )
    site.job(
        steps=[write("a", skill="restart"), write("b", skill="restart"), write("c", skill="resend")]
    )

    assert site.run([]).headline == "Done: Restart a service (2 times); resend."


def test_odd_text_is_one_finding_and_mentions_nobody(site, room):
    site.job()
    odd = stating(found("@all \0 \ud800 " + "x" * 300, summary="<!channel>\n# @here"))

    assert [bool(each) for each in told(site, room, odd, odd)] == [True, False]
    assert not any(sign in room.messages[0]["text"] for sign in ("@all", "<!", "@here", "\n#"))


def test_findings_that_cannot_be_read_go_back_to_the_model(site):
    site.job()
    as_text = call("finish", verdict="no-op", headline="H", findings=str([found("db", "Critical")]))

    run = site.run([finish("no-op", findings=[found("db", "high")]), as_text])

    assert "findings.0.severity" in site.model.requests[-1].results()[0]["error"]
    assert [(each.subject, each.severity) for each in run.findings] == [("db", "critical")]


def test_a_person_resolves_one_and_it_is_new_if_it_is_found_again(site, room):
    site.job()
    told(site, room, DB)

    assert site.json("ack", id_of(site, "db")[:6], "--resolve")["state"] == "resolved"

    assert told(site, room, DB) == ["-db | +db"]
    assert room.messages[1]["headline"].startswith("Resolved by ")


def test_one_that_no_run_has_seen_for_the_retention_time_is_dropped(site, clock):
    site.job()
    site.run(stating("old", "seen"))
    clock.advance("2d")
    site.run([call("look"), finish("blocked", findings=[found("seen")])])

    site.config(retention="1d")
    prune(site.app)

    assert states(site) == {"seen": "open"}
