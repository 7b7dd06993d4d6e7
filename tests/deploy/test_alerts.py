"""The alert rules, and the metrics that they and KEDA read."""

import json
import re
from datetime import timedelta

from fastapi.testclient import TestClient
from ruamel.yaml import YAML

from matins.db.system import heartbeats
from matins.definitions.config import Breaker
from matins.operations import access
from matins.testing import call
from matins_console.app import create_app
from tests.support.site import REPOSITORY

RULES = REPOSITORY / "deploy/helm/matins/files/alerts.yaml"
# For each alert: a series, its values when all is well, and its values when not.
CASES = {
    "MatinsProcessMissing": ('matins_processes{role="beat"}', "2x30", "0x30"),
    "MatinsRedisDown": ("matins_redis_up", "1x30", "0x30"),
    "MatinsLaneBehind": ('matins_queue_age_seconds{lane="batch"}', "20x30", "0+60x30"),
    "MatinsJobOverdue": ('matins_job_overdue{job="a"}', "0x30", "1x30"),
    "MatinsRunsFailing": ('matins_runs_total{verdict="failed"}', "3x30", "0x20 1x10"),
    "MatinsUnknownWrite": ('matins_runs_waiting{reason="unknown_write"}', "_x20 1x10", "1x30"),
    "MatinsMessagesStuck": ('matins_outbox_age_seconds{channel="ops"}', "5x30", "0+60x30"),
    "MatinsBreakerOpen": ('matins_breaker_open{name="skill:a"}', "0x25 1x5", "1x30"),
    "MatinsNotScraped": ('matins_processes{role="beat"}', "2x30", "2x5 stale"),
}


def test_each_alert_fires_on_its_trouble_and_only_then(tools, tmp_path):
    (group,) = YAML(typ="safe").load(RULES)["groups"]
    assert {rule["alert"] for rule in group["rules"]} == CASES.keys()
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})',
                    "eval_time": "30m",
                    "exp_samples": [{"labels": "{}", "value": 1}] * fires,
                }
            ],
        }
        for alert, (series, *both) in CASES.items()
        for fires, values in enumerate(both)
    ]
    (file := tmp_path / "tests.yaml").write_text(
        json.dumps({"rule_files": [str(RULES)], "tests": tests})
    )

    tools("promtool", "check", "rules", RULES)
    assert "SUCCESS" in tools("promtool", "test", "rules", file).stdout


def test_the_console_serves_every_metric_that_is_read(site, tools):
    site.job(notify={"to": ["nobody"]})
    site.world.faults["after effect"] = ["raise"]
    site.run([call("ask")])
    site.worker.breakers.record("skill:look", Breaker(), failed=True)
    heartbeats.renew(site.db, heartbeats.Process("w", "worker", []), timedelta(hours=1))
    token = access.create_token(site.app, "prometheus", "viewer", by="test")
    client = TestClient(create_app(site.app), headers={"Authorization": f"Bearer {token}"})
    keda = {"enabled": True, "prometheusUrl": "http://p"}
    scaled = tools.helm("template", "m", keda=keda, monitoring={"enabled": True}).stdout

    served = client.get("/metrics").text

    tools("promtool", "check", "metrics", input=served)
    read = set(re.findall(r"matins_[a-z_]+", RULES.read_text() + scaled))
    assert read - set(re.findall(r"^matins_[a-z_]+", served, re.M)) == set()
    assert len(read) == 10
