"""The examples in the README and the manual, run as written."""

import json
import re

import pytest
from fastapi.testclient import TestClient
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from matins.definitions.config import load_config
from matins.settings import Settings
from matins.testing import call, finish
from matins_console.app import create_app
from tests.support.changes import change
from tests.support.hooks import SECRET, standard
from tests.support.providers.openai import OpenAI
from tests.support.site import REPOSITORY, command, examples

RECIPES = REPOSITORY / "cli/matins_cli/recipes"
SYNC_SKILLS = """
from matins import skill

@skill.read
def fetch_rows(after: int, limit: int): ...

@skill.write
def store_rows(rows: list[int]): ...

@skill.write
def start_scan(report_to: str): ...

@skill.write(idempotent=True)
def show_progress(ticket: str, step: str, state: str): ...
"""


@pytest.fixture
def workspace(tmp_path):
    command("matins", "init", tmp_path)
    return tmp_path


def test_the_readmes_job_passes_the_manuals_test(workspace, urls):
    (workspace / "skills/disk.py").write_text(*examples("README.md", "python"))
    (workspace / "jobs/disks.yaml").write_text(*examples("README.md", "yaml"))
    (workspace / "test_disks.py").write_text(*examples("docs/testing.md", "python"))
    env = {"MATINS_DATABASE_URL": urls.database, "MATINS_REDIS_URL": urls.redis}

    command("pytest", "-p", "no:celery", cwd=workspace, env=env)

    assert (workspace / "alerts.txt").read_text() == "/ Rotate the logs.\n"


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_the_readmes_job_tells_a_person_on_either_of_openais_apis(site, room, api):
    site.write("skills/disk.py", *examples("README.md", "python"))
    site.write("jobs/disks.yaml", *examples("README.md", "yaml"))
    site.apply()
    script = [
        [call("disk_usage", path="/"), call("disk_usage", path="/tmp")],
        call("report_full_disk", path="/", advice="Rotate the logs."),
        finish("acted", "/ is nearly full."),
    ]
    with OpenAI(script) as openai:
        model = {"name": "gpt-6-luna", "base_url": openai.url, "api": api}
        site.config(
            models={"default": model}, channels={"ops": room.channel()}, notify={"to": ["ops"]}
        )

        run = site.work(site.fire("disks"))

    site.deliver()
    assert (run.verdict, (site.root / "alerts.txt").read_text()) == (
        "acted",
        "/ Rotate the logs.\n",
    )
    assert room.said("headline", "writes") == [
        ("/ is nearly full.", ['`report_full_disk(path="/", advice="Rotate the logs.")`'])
    ]


def test_the_manuals_own_agent_opens_its_ticket(site):
    site.write("skills/triage.py", examples("docs/own-agent.md", "python")[0])
    site.write("jobs/triage.yaml", *examples("docs/own-agent.md", "yaml"))
    site.apply()

    run = site.run(["Free some room."], "triage", input={"least": 10**6})

    assert (run.verdict, [each.subject for each in run.findings]) == ("acted", ["/"])
    assert (site.root / "tickets.txt").read_text() == "Free some room.\n"


def test_the_manuals_files_pass_check(workspace):
    job, sync, config = examples("docs/jobs.md", "yaml")
    (routing,), (channels, *_) = (
        examples(f"docs/{p}.md", "yaml") for p in ("notifications", "channels")
    )
    (workspace / "jobs/example.yaml").write_text(job.replace("CN", "DE"))
    (workspace / "jobs/sync.yaml").write_text(sync + routing)
    clocks, calendar, events = examples("docs/triggers.md", "yaml")
    body = "owner: sre@example.com\nagent: {goal: Look.}\n"
    (workspace / "jobs/clocks.yaml").write_text(body + clocks.replace("CN", "office"))
    (workspace / "jobs/events.yaml").write_text(body + events)
    for number, workflow in enumerate(examples("docs/workflows.md", "yaml")):
        (workspace / f"jobs/workflow{number}.yaml").write_text(workflow)
    (workspace / "calendars").mkdir()
    # Whatever year it is, the calendars must have no gap to warn of.
    (workspace / "calendars/office.yaml").write_text(calendar.replace("CN", "DE"))
    (workspace / "skills/sync.py").write_text(SYNC_SKILLS)
    (workspace / "skills/example.py").write_text(*examples("docs/skills.md", "python"))
    (workspace / "matins.yaml").write_text(re.sub(r"channels:\n.*\nnotify.*\n", channels, config))
    env = dict.fromkeys(re.findall(r"\$\{(\w+)", config + channels), "http://127.0.0.1/unused")
    env |= {"MATINS_CONSOLE_URL": "http://127.0.0.1", "MATINS_LINK_SECRET": "x" * 16}
    env["PAGERDUTY_KEY"] = "0" * 32
    env["SERVICES_TOKEN"] = "a-value-for-the-manual"

    checked = command("matins", "check", cwd=workspace, env=env)

    assert checked.stderr == ""
    assert "example: At 09:00 on Monday through Friday (Asia/Shanghai)\n" in checked.stdout
    assert checked.stdout.endswith("No problems. Jobs: 9. Skills: 20.\n")
    schema = Draft202012Validator(json.loads(command("matins", "schema").stdout))
    for file in (workspace / "jobs").iterdir():
        spec = json.loads(json.dumps(YAML(typ="safe").load(file), default=str))
        assert list(schema.iter_errors(spec)) == []
        assert not schema.is_valid(spec | {"triggers": [{"every": "often"}]})
        assert not schema.is_valid(spec | {"trigger": []})


@pytest.mark.parametrize("page", ["models", "operations", "skills"])
def test_the_manuals_other_parts_of_matins_yaml_load(page, tmp_path, monkeypatch):
    part = "".join(examples(f"docs/{page}.md", "yaml"))
    (tmp_path / "matins.yaml").write_text(part)
    for name in re.findall(r"\$\{(\w+)", part):
        monkeypatch.setenv(name, "a-value-for-the-manual")

    assert load_config(Settings(workspace=tmp_path)).model_fields_set >= {part.partition(":")[0]}


def test_the_manuals_findings_and_reuse_pass_check(workspace):
    job, ladder, quiet = examples("docs/findings.md", "yaml")
    for number, text in enumerate([job + ladder, *examples("docs/reuse.md", "yaml")]):
        (workspace / f"jobs/example{number}.yaml").write_text(text)
    skills, *_ = examples("docs/everyday-skills.md", "yaml")
    pager = f"  pager: {{type: pagerduty, secret: {'a' * 32}}}\nnotify: {{to: [team]}}\n"
    (workspace / "matins.yaml").write_text(skills + quiet + pager)
    env = {"SLACK_WEBHOOK_URL": "http://127.0.0.1/unused", "ORDERS_URL": "sqlite:///orders.db"}

    checked = command("matins", "check", cwd=workspace, env=env)

    assert "example" not in checked.stderr
    schema = Draft202012Validator(json.loads(command("matins", "schema").stdout))
    for file in (*workspace.glob("jobs/example*"), *RECIPES.glob("*/jobs/*")):
        assert list(schema.iter_errors(YAML(typ="safe").load(file))) == []


def test_the_manuals_instances_are_the_same_from_its_sheet(site, monkeypatch):
    config, job = examples("docs/many-jobs.md", "yaml")
    monkeypatch.setenv("STAGE", "production")
    monkeypatch.setenv("API_URL", "https://staging.example.com")
    site.write("matins.yaml", config)
    site.write("jobs/exports.yaml", job)
    site.write("customers.csv", *examples("docs/many-jobs.md", "csv"))
    site.apply()

    site.write("jobs/exports.yaml", job.partition("instances:")[0] + "instances: customers.csv")

    assert [each.change for each in site.apply()] == ["updated", "unchanged", "unchanged"]
    site.run([finish("no-op")], "exports.acme")
    assert (
        "of acme at https://staging.example.com that is over 90%" in site.model.requests[0].prompt
    )
    for line in examples("docs/many-jobs.md", "sh")[0].splitlines():
        site.command(*line.partition("#")[0].replace("--wait", "").split())
    for line in examples("docs/spend.md", "sh")[0].splitlines():
        site.command(*line.partition("#")[0].split())
    schema = Draft202012Validator(site.json("schema"))
    assert list(schema.iter_errors(YAML(typ="safe").load(job))) == []


def test_the_manuals_change_data_capture_tells_of_a_refund(site, room, monkeypatch):
    monkeypatch.setenv("DEBEZIUM_SECRET", SECRET)
    site.write("jobs/refunds.yaml", *examples("docs/change-data-capture.md", "yaml"))
    site.apply()
    paid, refunded = ({"id": 7, "state": state, "total": "9.50"} for state in ("paid", "refunded"))
    events = [change("c"), change("u") | {"before": paid, "after": refunded}, change("d")]

    with TestClient(create_app(site.app)) as client:
        client.post("/hooks/refunds", **standard(events))

    assert [site.work(run).reason for run in site.runs()] == ["filtered", None, "filtered"]
    site.deliver()
    assert room.said("headline") == ["Order 7 was refunded, for 9.50."]


def test_the_manual_shows_each_recipe_as_it_is():
    jobs = {path.read_text() for path in RECIPES.glob("*/jobs/*")}

    assert (set(examples("docs/recipes.md", "yaml")), len(jobs)) == (jobs, 3)


def test_every_link_in_the_manual_leads_somewhere():
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), page
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            assert anchor in anchors, page


def test_every_setting_is_in_the_manual():
    documented = set(re.findall(r"MATINS_(\w+)", (REPOSITORY / "docs/operations.md").read_text()))

    assert documented == {name.upper() for name in Settings.model_fields} | {"OPERATOR", "SECRETS"}
