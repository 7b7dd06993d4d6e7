"""What must hold for Matins's containers, whether the chart or Compose describes them."""

import json

import httpx2

from tests.deploy.fleet import CLEAN_EXIT
from tests.deploy.shop import LANES, send_order
from tests.support.waiting import wait_for


def matins(run, *arguments):
    return json.loads(run("matins", *arguments, "--json").stdout)


def check_confinement(container):
    (main,) = container.first_process.children()
    status = container.run("cat", "/proc/1/status").stdout
    assert container.first_process.name() == "tini"
    assert {*main.uids(), *main.gids()} == {10001}
    for line in ("CapEff:\t" + "0" * 16, "CapBnd:\t" + "0" * 16, "NoNewPrivs:\t1"):
        assert line in status
    for path in ("/anything", "/workspace/anything"):
        assert "Read-only" in container.run("touch", path, check=False).stderr


def check_a_job_in_each_lane(console, world, ops):
    for lane in LANES:
        order = json.dumps({"id": lane, "lane": lane})
        run = matins(console.run, "run", "order", "--input", order, "--wait")
        assert (run["verdict"], run["lane"]) == ("acted", lane)
    wait_for(lambda: len(ops.messages) >= len(LANES))
    assert sorted(ops.said("headline")) == sorted(f"Placed {lane}." for lane in LANES)
    assert [effect["text"] for effect in world.effects] == list(LANES)
    assert [world.visits[f"read {lane}"] for lane in LANES] == [1, 1, 1]


def check_doctor(console):
    results = {each["check"]: each["status"] for each in matins(console.run, "doctor")}
    checks = ("skills", "model default", "channel ops", "broker", "database", "workers", "beat")
    assert {results[check] for check in checks} == {"ok"}


def check_pages(console, token, flower):
    with httpx2.Client(base_url=console.url, follow_redirects=True, timeout=30) as browser:
        assert "Placed batch." in browser.get("/sign-in", params={"token": token}).text
        assert browser.get("/static/console.css").status_code == 200
    login = tuple(flower.env["FLOWER_BASIC_AUTH"].split(":"))
    assert httpx2.get(flower.url, timeout=30).status_code == 401
    assert httpx2.get(flower.url, auth=login, timeout=30).status_code == 200


def check_that_a_stuck_process_fails_its_probes(beat):
    (stuck,) = beat.first_process.children()
    stuck.suspend()
    beat.run("touch", "--date=4 minutes ago", beat.env["MATINS_PULSE_FILE"])  # Time passes.
    assert not any(map(beat.passes, beat.probes.values()))
    stuck.resume()
    beat.wait_until_ready()


def check_stopping_during_a_call(running, world, elsewhere):
    """`elsewhere` runs a command in a new container."""
    gate = world.hold("read last")
    run = send_order(running["console"], "last", "default")
    gate.wait_until_reached()
    for container in running.values():
        container.terminate()
    workers = [container for name, container in running.items() if "worker" in name]
    wait_for(lambda: all("Warm shutdown" in each.output() for each in workers), "workers to drain")
    gate.open()
    for name, container in running.items():
        assert container.exit_status() == CLEAN_EXIT.get(name, 0), name
    assert [step["status"] for step in matins(elsewhere, "show", run)["steps"]] == ["ok", "ok"]


def exercise(running, token, world, ops):
    for container in running.values():
        check_confinement(container)
    check_a_job_in_each_lane(running["console"], world, ops)
    check_doctor(running["console"])
    check_pages(running["console"], token, running["flower"])
    check_that_a_stuck_process_fails_its_probes(running["beat"])
