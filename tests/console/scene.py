"""A fleet with something on every page."""

from urllib.parse import urlsplit

from matins.definitions.config import Breaker
from matins.notify.links import FindingsLink, QuestionLink, url_of
from matins.testing import HttpError, call, finish
from tests.console.support import alive
from tests.support.findings import found
from tests.support.flows import look, write

RELEASE = """\
owner: platform@example.com
description: Builds, checks and ships the day's release.
tags: [release]
triggers:
  - cron: "0 9 * * MON-FRI"
steps:
  - {id: build, skill: look}
  - {id: unit, skill: look, needs: [build]}
  - id: hosts
    skill: look
    needs: [build]
    for_each: {items: "['eu-west-1.payments', 'us-east-2.payments']", id: item}
  - id: ship
    needs: [unit, hosts]
    approval: Ship release 4.12 to production?  # Someone on call answers.
    on_fail: {back_to: build, times: 2}
"""


def pages_of_a_busy_fleet(site, room):
    """Their paths, by name."""
    price = {"input": 30, "output": 90, "currency": "USD"}
    models = {"default": {"name": "small-1", "price": price}}
    site.config(models=models, channels={"ops": room.channel()}, notify={"to": ["ops"]})
    site.write("jobs/release.yaml", RELEASE.replace("4.12", "4.11"))
    site.job("disks", tags=["inspection"], triggers=[{"every": "1h"}])
    site.job("exports", tags=["billing"], instances=["acme", "globex", "initech"])
    site.write("jobs/release.yaml", RELEASE)
    site.job(
        "refunds", steps=[look("order"), write("pay"), write("tell", "{{ steps.pay.number }}")]
    )

    listed = [
        found("db-1 /var", "critical", "Nearly full, and growing."),
        found("web-2"),
    ]
    inspection = site.run(
        [call("look"), finish("no-op", "Two disks need a look.", findings=listed)], "disks"
    )
    for name in ("acme", "globex"):
        site.run([HttpError(401, "The key has expired.")], f"exports.{name}")
    site.world.faults["after effect"] = ["raise"]
    unknown, asking = site.run([], "refunds"), site.run([], "release")
    room.answers.append((400, {}))
    site.deliver()
    for _ in range(5):
        site.worker.breakers.record("skill:look", Breaker(), failed=True, cause="It timed out.")
    site.json("pause", "exports.initech", "--note", "Moving to the new region.")
    alive(site, "worker", "default"), alive(site, "beat")

    (question,) = site.json("show", asking.id)["questions"]
    link = QuestionLink(question["id"], True, "ops", None, 2**33)
    (message,) = site.db.values("SELECT message FROM outbox WHERE job = 'disks'")
    return {
        "overview": "/",
        "instances": "/?of=exports",
        **{name: f"/{name}" for name in ("runs", "findings", "spend", "fleet", "audit", "sign-in")},
        "inspection": f"/runs/{inspection.id}",
        "unknown-write": f"/runs/{unknown.id}",
        "question": f"/runs/{asking.id}",
        "whole": f"/runs/{inspection.id}/whole/steps.1.result",
        "job": "/jobs/release",
        "job-with-instances": "/jobs/exports",
        **{name: f"/jobs/release/{name}" for name in ("source", "schedule", "versions")},
        "step": "/jobs/release/steps/ship",
        "version": "/jobs/release/versions/1",
        "diff": "/jobs/release/diff?old=1&new=2",
        "link": urlsplit(url_of(site.settings, link)).path,
        "mute-link": urlsplit(
            url_of(site.settings, FindingsLink(message, True, "ops", None, 2**33))
        ).path,
        "not-found": "/jobs/nothing",
    }
