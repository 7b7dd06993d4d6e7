"""A release stores runs in every state and is killed. Today's code takes over its database."""

from collections import Counter

from tests.support.waiting import wait_for
from tests.upgrade import in_flight
from tests.upgrade.comparing import differences, everything
from tests.upgrade.in_flight import HELD, RECONCILED
from tests.upgrade.workspace import write_job

ENDED = {
    "keyed/acted": "acted",
    "no-op": "no-op",
    "blocked": "blocked",
    "failed": "failed",
    "cancelled": "cancelled",
    "skipped": "skipped",
}


def test_stored_runs_read_the_same_and_carry_on(release, old, new, world, model, room):
    store_runs_in_every_state(old, world)
    stored = everything(old)
    assert {(run["state"], run["verdict"] or run["reason"]) for run in stored["runs"].values()} == {
        ("queued", None),
        ("running", None),
        *(("waiting", why) for why in ("approval", "children", "scheduled", "unknown_write")),
        *(("done", verdict) for verdict in ("acted", "no-op", "blocked")),
        ("skipped", "overlap"),
        ("failed", "model_refused"),
        ("cancelled", "operator"),
    }
    (stage,) = stored["show"]["fan-out"]["stages"]
    assert [child["state"] for child in stage["children"]][:3] == ["done", "done", "running"]
    assert {file.is_relative_to(release) for files in world.code.values() for file in files} == {
        True
    }
    memory = old.json("memory", "agent")
    calls_of_ended = {name: world.calls(name) for name in ENDED}

    new.json("migrate")

    assert differences(stored, everything(new)) == []
    assert differences(memory, new.json("memory", "agent")) == []

    new.json("apply")
    new.worker()
    new.json("resolve", stored["runs"]["parked"]["id"], "--happened")
    in_flight.finish(new, world, killed=True)
    others = {"queued": [], "parked": [], "holder": ["turn 1"]}
    others |= {name: calls for name, (_, calls) in RECONCILED.items()}
    new.wait_for(dict.fromkeys(others, "acted"))

    for name, calls in others.items():
        world.assert_done_once(name, also=calls)
    assert {name: world.calls(name) for name in ENDED} == calls_of_ended
    assert len(model.requests) == sum(n for point, n in world.visits.items() if ": turn" in point)
    assert_history_stands(stored["show"], everything(new)["show"], world)
    told = Counter(room.said("run", "event"))
    assert [message for message, times in told.items() if times > 1] == []

    assert_keys_and_retries_hold(new, stored["runs"], world)


def store_runs_in_every_state(old, world):
    worker = old.worker()
    world.faults["failed: turn 3"] = ["refuse"]
    world.faults["parked: after effect"] = ["raise"]
    old.fire("agent", "keyed/acted", "no-op", "blocked", "failed", "parked")
    old.json("run", "agent", "--key", "scheduled", "--at", "2099-01-01T09:00:00Z")
    cancelled = old.fire("careful", "cancelled")["cancelled"]
    old.wait_for({"cancelled": "approval"})
    old.json("cancel", cancelled["id"])
    holding_the_lock = world.hold("holder: turn 1")
    old.fire("alone", "holder")
    holding_the_lock.wait_until_reached()
    old.fire("alone", "skipped")
    in_flight.begin(old, world)
    runs = old.wait_for(ENDED | {"parked": "unknown_write"})
    # A message that is cut short by the kill may be sent twice, upgrade or not.
    wait_for(lambda: not unsent_messages(old, runs), "the messages to be sent")
    in_flight.hold(old, world, RECONCILED)
    worker.kill()
    old.fire("agent", "queued")


def unsent_messages(version, runs):
    at_rest = {key: run for key, run in runs.items() if run["state"] != "running"}
    shown = version.show(at_rest).values()
    return [m for run in shown for m in run["notifications"] if m["state"] == "pending"]


def assert_history_stands(before, after, world):
    for name in (*ENDED, "scheduled"):
        assert differences(before[name], after[name], name) == []
    for name, run in before.items():
        assert differences(run["steps"], after[name]["steps"][: len(run["steps"])], name) == []
    for name in (*HELD, *RECONCILED, "parked", "queued"):
        run = after[name]
        assert [write["id"] for write in run["writes"]] == world.effects_of(name)
        assert run["tokens"] >= sum(step["tokens"] for step in run["steps"]) > 0


def assert_keys_and_retries_hold(new, runs, world):
    fired = new.fire("agent", "keyed/acted", "keyed/again")
    new.json("retry", runs["failed"]["id"])

    new.wait_for({"keyed/again": "no-op", "failed": "acted"})

    assert fired["keyed/acted"]["id"] == runs["keyed/acted"]["id"]
    world.assert_done_once("keyed/acted")
    assert world.effects_of("keyed/again") == []
    world.assert_done_once("failed", also=["turn 3"])


def test_an_upgrade_does_not_tell_a_scope_again(old, new, room, tmp_path):
    agent = {"goal": "Look after <<keyed/{{ key[:4] }}>>.", "skills": ["*"]}
    write_job(tmp_path, "scoped", {"agent": agent, "lock": "{{ key[:4] }}"})
    old.json("apply")
    worker = old.worker()
    old.fire("scoped", "acme 1")
    runs = old.wait_for({"acme 1": "acted"})
    wait_for(lambda: not unsent_messages(old, runs), "the message to be sent")
    worker.kill()

    new.json("migrate")
    new.worker()
    new.fire("scoped", "acme 2")
    same = new.show(new.wait_for({"acme 2": "no-op"}))["acme 2"]

    assert (same["notifications"], room.said("key")) == ([], ["acme 1"])
    assert new.json("findings") == []
