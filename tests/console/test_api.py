"""The console's JSON API, its tokens and its metrics."""

import re
from contextlib import ExitStack
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from matins.db.system import heartbeats
from matins.definitions.config import Breaker
from matins.testing import call, finish
from matins_console.app import create_app
from tests.support.flows import texts, write


@pytest.fixture
def sign_in(site):
    with ExitStack() as stack:

        def sign_in(role=None, name=None, **options):
            token = role and site.json("tokens", "create", name or role, "--role", role)["token"]
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return stack.enter_context(TestClient(create_app(site.app, **options), headers=headers))

        yield sign_in


def test_each_role_is_refused_every_route_that_is_not_its_own(site, sign_in):
    site.job()
    run = site.fire()
    clients = {role: sign_in(role) for role in (None, "viewer", "approver", "admin")}
    paths = clients["viewer"].get("/api/openapi.json").json()["paths"]
    routes = [(method, f"/api{path}") for path in paths for method in paths[path]]
    assert len(routes) > 20

    for method, path in [*routes, ("get", "/api/openapi.json"), ("get", "/metrics")]:
        url = path.format(
            job="job",
            run=run.id,
            switch="resume",
            step="agent",
            file="a.csv",
            finding="abcd",
            name="tag",
            channel="ops",
        )
        statuses = [client.request(method, url).status_code for client in clients.values()]
        refused = 0 if method == "get" else 1 if re.search("approve|reject|findings", path) else 2
        assert statuses[: 1 + refused] == [401, *[403] * refused], path
        assert not {401, 403, 500} & set(statuses[1 + refused :]), path
    assert {action["actor"] for action in site.json("audit")} >= {"admin"}
    assert not {"viewer", "approver"} & {action["actor"] for action in site.json("audit")}


def test_a_token_is_kept_only_as_a_hash_and_ends_when_it_is_revoked(site, sign_in):
    client = sign_in("viewer", "prometheus")
    secret = client.headers["Authorization"].removeprefix("Bearer ")

    assert client.get("/api/jobs").json() == []
    assert secret[7:] not in str(
        site.db.values("SELECT t::text FROM tokens t") + site.json("audit")
    )
    assert [(t["name"], t["role"]) for t in site.json("tokens")] == [("prometheus", "viewer")]
    assert "already" in site.command("matins", "tokens", "create", "prometheus", check=False).stderr
    site.json("tokens", "revoke", "prometheus")
    assert client.get("/api/jobs").status_code == 401


def test_the_public_routes_can_be_served_without_the_rest(site, sign_in):
    site.job(triggers=[{"webhook": {"unsigned": True}}])
    client = sign_in("admin", public_only=True)

    assert [client.get(path).status_code for path in ("/api/jobs", "/metrics")] == [404, 404]
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    assert client.post("/hooks/job").status_code == 202


def test_the_api_answers_as_the_command_line_does(site, sign_in):
    admin, odd = sign_in("admin"), {"text": "\ud800 \0 é"}
    site.job(
        steps=[{"id": "ok", "approval": {"message": "Go?", "approvers": "ann"}}, write("ship")]
    )
    site.work(site.fire(input=odd, key="k"))
    (run,) = site.runs()

    for path, command in {
        "/jobs": ["jobs"],
        "/runs?job=job": ["runs", "job"],
        f"/runs/{run.id[:8]}": ["show", run.id],
        "/jobs/job/versions": ["versions", "job"],
        "/jobs/job/memory": ["memory", "job"],
        "/audit": ["audit"],
    }.items():
        assert admin.get(f"/api{path}").json() == site.json(*command)

    assert admin.post(f"/api/runs/{run.id}/approve").status_code == 403
    ann = sign_in("approver", "Ann")
    assert ann.post(f"/api/runs/{run.id}/approve", json={"comment": "Yes."}).status_code == 200
    assert ann.post(f"/api/runs/{run.id}/reject").status_code == 409
    assert (site.work(run).verdict, texts(site)) == ("acted", ["ship"])
    assert admin.post("/api/jobs/job/run", json={"key": "k"}).json()["id"] == run.id
    assert admin.post("/api/halt", json={"note": "Incident."}).json()["changed"]
    assert admin.post("/api/jobs/job/run").json()["headline"] == "Halted by admin: Incident."


def test_runs_are_searched_and_paged(site, sign_in):
    site.job()
    site.job("other")
    quiet = site.run([finish("no-op")], key="same")
    stuck = site.run([finish("blocked")], job="other", key="same")
    queued, viewer = site.fire(), sign_in("viewer")

    def found(**search):
        return [run["id"] for run in viewer.get("/api/runs", params=search).json()]

    assert found(key="same") == [stuck.id, quiet.id]
    assert found(key="same", job="job") == found(trace_id=quiet.trace_id) == [quiet.id]
    assert (found(verdict="blocked"), found(verdict="queued")) == ([stuck.id], [queued.id])
    assert found(before=queued.created_at.isoformat(), limit=1) == [stuck.id]
    assert [run["id"] for run in site.json("runs", "--verdict", "no-op", "--key", "same")] == [
        quiet.id
    ]


def test_a_bad_request_is_told_why(site, sign_in):
    site.job()
    admin = sign_in("admin")

    def fire(**request):
        return admin.post("/api/jobs/job/run", **request)

    as_json = {"Content-Type": "application/json"}
    for status, words, answer in [
        (404, "did you mean 'job'?", admin.post("/api/jobs/jbo/run")),
        (404, "there is no run", admin.get("/api/runs/nothing")),
        (400, "did you mean 'blocked'?", admin.get("/api/runs?verdict=blokced")),
        (400, "slot: expected an ISO time", fire(json={"slot": "noon"})),
        (400, "limit of 1 MiB", fire(json={"input": "x" * 2**20})),
        (400, "input was refused", fire(content=b'{"input": NaN}', headers=as_json)),
        (400, "has a secret", fire(json={"key": "https://me:hunter2@example.com"})),
        (422, "body.inptu", fire(json={"inptu": 1})),
        (413, "over the limit", fire(content=b" " * (2**23 + 1))),
        (411, "Content-Length", fire(content=iter([b"{}"]))),
    ]:
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    assert site.runs() == []


def test_metrics_count_each_run_once_and_show_what_is_stuck(site, sign_in):
    site.config(models={"default": {"name": "m", "price": {"input": 1, "output": 1}}})
    site.job(overlap="queue", notify={"to": ["nobody"]})
    viewer = sign_in("viewer")

    def scrape():
        families = text_string_to_metric_families(viewer.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {(s.name.removeprefix("matins_"), *s.labels.values()): s.value for s in samples}

    scrape()
    ended = [site.run([call("look"), finish(verdict)]) for verdict in ("no-op", "no-op", "blocked")]
    site.fire(), site.fire()
    site.db.execute(
        """WITH a AS (UPDATE counted SET until = until - interval '1h'),
                b AS (UPDATE steps SET finished_at = finished_at - interval '1m',
                                       started_at = finished_at - interval '63s')
           UPDATE runs SET finished_at = finished_at - interval '1m',
                           ready_at = ready_at - interval '1m'"""
    )
    heartbeats.renew(
        site.db, heartbeats.Process("w", "worker", ["default"], {"default": 32}), timedelta(hours=1)
    )
    for _ in range(2):
        site.worker.breakers.record("skill:look", Breaker(in_a_row=2), failed=True)

    first, now = scrape(), scrape()

    assert now["runs_total", "job", "no-op"] == first["runs_total", "job", "no-op"] == 2
    assert now["runs_total", "job", "failed"] == 0
    assert now["tokens_total", "job"] == sum(run.tokens for run in ended)
    assert now["cost_total", "job"] == pytest.approx(sum(run.cost for run in ended))
    assert [now["step_seconds_bucket", "read", le] for le in ("2.5", "5.0", "+Inf")] == [0, 3, 3]
    assert now["trigger_lag_seconds_count", "default"] == 3
    assert [now[name, "default"] for name in ("queue_depth", "runs_in_line", "lane_slots")] == [
        1,
        1,
        32,
    ]
    assert now["queue_age_seconds", "default"] >= 60 > now["job_silence_seconds", "job"]
    assert (now["breaker_open", "skill:look"], now["outbox_backlog", "nobody"]) == (1, 1)
    assert (now["processes", "beat"], now["redis_up",]) == (0, 1)


def test_jobs_are_selected_by_tag_and_with_their_instances(site, sign_in):
    site.job(instances=["a", "b"], tags=["billing", "{{ instance }}"], triggers=[{"every": "1d"}])
    site.job("other")
    client = sign_in("admin")

    def jobs(response, key="job"):
        return sorted(each[key] for each in response.json())

    assert jobs(client.post("/api/jobs/job/run")) == ["job.a", "job.b"]
    assert client.post("/api/jobs/job.a/run").json()["job"] == "job.a"
    assert jobs(client.post("/api/tags/billing/run?tag=b")) == ["job.b"]
    assert "name one of them" in client.post("/api/jobs/job/run?one=true").json()["error"]
    assert jobs(client.get("/api/runs?tag=a&since=1h")) == ["job.a"] * 2
    assert client.get("/api/runs?job=job&until=1h").json() == []
    assert client.post("/api/tags/a/pause", json={"for": "1h"}).json()["jobs"] == ["job.a"]
    assert jobs(client.get("/api/jobs?job=job"), "paused") == [False, True]
    days = {"start": "2026-01-01", "end": "2026-01-01"}
    assert jobs(client.post("/api/jobs/job/backfill", json=days)) == ["job.a", "job.b"]
    assert client.post("/api/tags/none/halt").status_code == 404
    assert "/hooks/JOB.INSTANCE" in client.post("/hooks/job").json()["error"]


def test_spend_is_the_same_in_the_command_the_api_and_the_metrics(site, sign_in):
    price = {"input": 1, "output": 2}
    site.config(models={"default": {"name": "small", "base_url": site.model.url, "price": price}})
    site.job(tags=["billing"])
    run, client = site.run([finish("no-op")]), sign_in("viewer")

    rows = client.get("/api/spend?by=tag,model,day&since=30d").json()

    assert rows == site.json("spend", "--by", "tag,model,day", "--since", "30d")
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    for name, field in (("input_tokens",) * 2, ("output_tokens",) * 2, ("model_cost", "cost")):
        expected = pytest.approx(getattr(run, field))
        assert samples[f"matins_{name}_total", "job", "small"] == rows[0][field] == expected
    assert (run.cost > 0, samples["matins_job_tag", "job", "billing"]) == (True, 1)
