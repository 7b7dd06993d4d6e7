"""docs/spend.md"""

import json
import re
import shutil
import subprocess

import pytest
from fastapi.testclient import TestClient

from matins.operations import access
from matins.testing import finish
from matins_console.app import create_app
from tests.support.manual import example, shell_lines


@pytest.fixture
def runs(site, clock):
    """One of each of two instances that have the tag `billing`, and one of another job."""
    site.config(models={"default": {"name": "small", "price": {"input": 1000, "output": 1000}}})
    site.job("exports", instances=["acme", "globex"], tags=["billing"])
    site.job("digest")
    return [site.run([finish("no-op")], j) for j in ("exports.acme", "exports.globex", "digest")]


def test_each_command_adds_up_the_runs_that_it_selects(site, runs):
    def rows(words):
        assert "COST" in site.command(*words).stdout.upper()
        return {
            tuple(row[key] for key in ("job", "file", "model", "day") if key in row): row["cost"]
            for row in site.json(*words[1:])
        }

    by_job, by_day, of_exports, by_file = map(rows, shell_lines(example("spend", "matins spend")))

    acme, globex, digest = (run.cost for run in runs)
    instances = {("exports.acme",): acme, ("exports.globex",): globex}
    assert by_job == pytest.approx(instances | {("digest",): digest})
    assert by_day == pytest.approx({("small", "2027-03-01"): acme + globex + digest})
    assert of_exports == pytest.approx(instances)
    assert by_file == pytest.approx({("exports",): acme + globex})


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_prometheus_gives_a_days_cost_by_tag(site, runs):
    token = access.create_token(site.app, "prometheus", "viewer", by="test")
    with TestClient(create_app(site.app), headers={"Authorization": f"Bearer {token}"}) as client:
        scraped = re.findall(r"^(matins_\w+\{.*\}) (\S+)$", client.get("/metrics").text, re.M)
    # Scraped each minute for a day, with the runs at noon.
    series = [
        {"series": name, "values": f"0x720 {value}x720"}
        for name, value in scraped
        if name.startswith(("matins_model_cost_total", "matins_job_tag"))
    ]
    by_tag = example("spend", "cost by tag")
    query = {
        "expr": f"round({by_tag})",
        "eval_time": "1d",
        "exp_samples": [{"labels": '{tag="billing"}', "value": round(runs[0].cost + runs[1].cost)}],
    }
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": [query]}]
    site.write("queries.yaml", json.dumps({"tests": tests}))

    done = subprocess.run(
        ["promtool", "test", "rules", site.root / "queries.yaml"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert query["exp_samples"][0]["value"] > 1
