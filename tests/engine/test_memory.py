import pytest

from matins.errors import MatinsError
from matins.maintenance import recovery
from matins.operations.memory import read_memory, set_memory
from matins.testing import HttpError, call, finish

NOTHING = finish("no-op")
AGENT = {"skills": ["read_memory", "save_memory"]}


def save(**changes):
    return call("save_memory", changes=changes)


def memory(site):
    return read_memory(site.app, "job").value


def test_memory_is_handed_on_as_a_hint_and_nothing_else_is(site):
    site.job(agent=AGENT, memory={"initial": {"seen": 0}})

    first = site.run(
        [save(seen=5, drop=1), save(drop=None), call("read_memory"), finish("no-op", "Chatter.")]
    )
    assert site.model.requests[-1].results("read_memory") == [{"seen": 5}]
    site.run([NOTHING])

    fresh = site.model.requests[-1]
    assert (first.verdict, len(fresh.messages)) == ("no-op", 2)
    assert 'a hint, not a fact: check before you rely on it):\n{"seen": 5}' in fresh.prompt


@pytest.mark.parametrize("ending", [finish("blocked"), HttpError(400)])
def test_only_a_successful_run_commits_it(site, ending):
    site.job(agent=AGENT, memory={"save": {"by_template": 1}})

    site.run([save(seen=5), ending])

    assert memory(site) == {}


def test_a_resumed_run_keeps_its_snapshot_and_never_winds_a_key_back(site):
    site.job(agent=AGENT, memory={"initial": {"cursor": 0}})
    site.model.script = [save(cursor=10, note="mine"), NOTHING]
    run = site.claim(site.fire(), after="save_memory")

    set_memory(site.app, "job", {"cursor": 500}, by="ann")

    assert site.work(run).verdict == "no-op"
    assert '{"cursor": 0}' in site.model.requests[-1].prompt
    assert memory(site) == {"cursor": 500, "note": "mine"}


def test_it_expires_to_its_initial_value(site):
    site.job(agent=AGENT, memory={"initial": {"n": 0}, "expires": "1h"})
    site.run([save(n=1), NOTHING])
    site.db.execute("UPDATE memories SET expires_at = expires_at - interval '59 minutes'")
    assert memory(site) == {"n": 1}

    site.db.execute("UPDATE memories SET expires_at = expires_at - interval '2 minutes'")

    site.run([NOTHING])
    assert '{"n": 0}' in site.model.requests[-1].prompt


@pytest.mark.parametrize("form", ["skill", "template"])
def test_a_full_memory_is_refused_whole_and_alerts_once(site, room, form):
    large = "x" * 17_000
    site.job(agent=AGENT, memory={"save": {"log": large}} if form == "template" else {})

    for _ in range(2):
        site.run([save(log=large), NOTHING] if form == "skill" else [NOTHING])

    site.deliver()
    assert (memory(site), room.said("reason")) == ({}, ["memory_full"])
    assert "over the limit of 16 KiB" in room.messages[0]["details"]
    with pytest.raises(MatinsError, match="over the limit of 16 KiB"):
        set_memory(site.app, "job", {"log": large}, by="ann")


def test_the_command_shows_sets_and_resets_it(site):
    site.job(memory={"initial": {"cursor": 0}})

    assert site.json("memory", "job", "--set", '{"cursor": 7}') == {"cursor": 7}
    assert '"cursor": 7' in site.command("matins", "memory", "job").stdout
    assert site.json("memory", "job", "--reset") == {"cursor": 0}


def test_steps_need_no_model_keep_types_and_retry_only_what_failed(site):
    site.world.faults["before effect"] = ["refuse"]
    site.job(
        steps=[
            {"id": "seen", "skill": "look", "with": {"at": "row {{ memory.n }}"}},
            {"id": "sent", "skill": "ask", "with": {"text": "{{ steps.seen.saw }}"}},
        ],
        memory={"initial": {"n": 0}, "save": {"n": "{{ steps.sent.number }}"}},
    )

    run = site.run([])

    assert (run.verdict, run.attempts, memory(site), site.model.requests) == (
        "acted",
        2,
        {"n": 1},
        [],
    )
    assert [(s.position, s.status) for s in site.steps(run)] == [
        ("seen/1", "ok"),
        ("sent/1", "error"),
        ("sent/2", "ok"),
    ]
    assert site.world.effects[0]["text"] == "row 0"


BATCHES = {
    "steps": [{"id": "sent", "skill": "ask", "with": {"text": "after {{ memory.cursor }}"}}],
    "memory": {"initial": {"cursor": 0}, "save": {"cursor": "{{ memory.cursor + 1 }}"}},
    "overlap": "queue",
}


def test_a_halt_gives_no_two_runs_the_same_memory(site):
    site.job(**BATCHES)
    fired = [site.fire() for _ in range(3)]
    site.flip("halt", None, by="ann")
    assert [site.claim(run).state for run in fired] == ["waiting", "queued", "queued"]
    site.flip("unhalt", None, by="ann")

    fired.append(site.claim(site.fire()))  # It comes before maintenance's sweep.
    recovery.resume_waiting(site.app)

    assert [site.work(run).verdict for run in fired] == ["acted"] * 4
    assert [effect["text"] for effect in site.world.effects] == [f"after {n}" for n in range(4)]


def test_a_run_that_waited_before_doing_anything_takes_the_memory_anew(site):
    site.job(limits={"daily_tokens": 1})
    waiting = site.run([NOTHING], trigger="event")
    set_memory(site.app, "job", {"cursor": 9}, by="ann")
    site.job()

    site.pass_time(waiting)
    recovery.resume_waiting(site.app)

    assert site.work(waiting).memory == {"cursor": 9}


def test_a_reset_is_not_undone_by_a_run_in_flight(site):
    site.job(**BATCHES)
    site.run([])
    run = site.claim(site.fire(), after="ask")

    set_memory(site.app, "job", None, by="ann")

    assert (site.work(run).verdict, memory(site)) == ("acted", {"cursor": 0})


def test_a_null_or_a_new_key_has_its_initial_value(site):
    site.job(memory={"initial": {"cursor": None}, "save": {"cursor": "{{ memory.cursor }}"}})
    assert [site.run([NOTHING]).state for _ in range(2)] == ["done"] * 2

    site.job(memory={"initial": {"new": 1}, "save": {"new": "{{ memory.new + 1 }}"}})

    assert (site.run([NOTHING]).state, memory(site)["new"]) == ("done", 2)
