"""docs/jobs.md."""

import json
import re

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from matins.definitions.config import Config
from matins.definitions.job import Job, Limits
from matins.definitions.steps import Agent
from matins.maintenance.housekeeping import ping_monitor
from matins.testing import call, finish
from matins_cli.demo.sample import SampleService
from matins_cli.demo.scripted_model import inspector
from tests.support.flows import texts, write
from tests.support.manual import PAGES, example, shell_lines
from tests.support.providers.openai import OpenAI
from tests.support.room import Room
from tests.support.site import REPOSITORY

SYNC_SKILLS = '''
from matins import skill

@skill.read
def fetch_rows(after: int, limit: int):
    """Read the next rows of a table of 1,500."""
    return [{"id": id} for id in range(after + 1, 1501)][:limit]

@skill.write(idempotent=True)
def store_rows(rows: list[dict]):
    """Note how many rows came, and the first."""
    with open("stored.txt", "a") as stored:
        print(len(rows), rows[:1], file=stored)
'''


def read(block):
    return YAML(typ="safe").load(block)


@pytest.fixture
def inspection(site, room, monkeypatch):
    """The page's first job, on a sample service that is broken."""
    monkeypatch.setenv("SERVICES_TOKEN", "a-value-for-the-manual")
    (site.root / "skills/probes.py").unlink()
    for name in ("_api", "services", "tickets"):
        site.write(f"skills/{name}.py", (REPOSITORY / f"skills/{name}.py").read_text())
    site.write("jobs/inspection.yaml", example("jobs", "jobs/inspection.yaml"))
    with SampleService() as sample:
        sample.broken = True
        monkeypatch.setenv("SERVICES_URL", sample.address)
        yield sample


def test_the_first_job_runs_once_a_day_with_its_pin(site, room, inspection):
    checked, _ = (site.command(*line) for line in shell_lines(example("jobs", "check and apply")))
    script = [
        call("service_health"),
        call("recent_errors", service="search"),
        call("open_ticket", service="payments", summary="Its pool is full."),
        finish("acted", "payments is down."),
    ]

    run = site.run(script, "inspection")

    site.deliver()
    assert checked.stderr == ""
    assert "At 09:00 on Monday through Friday (Asia/Shanghai)\n" in checked.stdout
    assert "pool exhausted" in str(site.model.requests[-1].results("recent_errors"))
    assert (len(inspection.tickets), room.said("headline")) == (1, ["payments is down."])
    assert site.fire("inspection").id == run.id


def test_versions_are_listed_compared_and_rolled_back(site, inspection):
    site.apply()
    changed = example("jobs", "jobs/inspection.yaml").replace("turns: 10", "turns: 12")
    site.write("jobs/inspection.yaml", changed)
    site.apply()

    listed, diff, _ = (site.command(*line) for line in shell_lines(example("jobs", "versions")))

    assert len(listed.stdout.splitlines()) == 3
    assert "+limits: {turns: 12" in diff.stdout
    assert site.app.versions.current(site.db, "inspection").job.limits.turns == 10
    assert [each.change for each in site.apply()] == ["kept"]


def test_the_sync_goes_on_from_its_cursor(site):
    site.write("skills/sync.py", SYNC_SKILLS)
    site.write("jobs/sync.yaml", example("jobs", "jobs/sync.yaml"))
    site.apply()

    for _ in range(3):
        site.run([], "sync")

    stored = (site.root / "stored.txt").read_text().splitlines()
    assert stored == ["1000 [{'id': 1}]", "500 [{'id': 1001}]", "0 []"]


def test_matins_yaml_gives_a_run_its_model_price_and_channel(site, room, inspection, monkeypatch):
    with OpenAI(inspector) as openai, Room() as monitor:
        monkeypatch.setenv("LLM_API_KEY", "a-made-up-key")
        monkeypatch.setenv("OPS_URL", room.address)
        monkeypatch.setenv("MONITOR_URL", monitor.address)
        config = example("jobs", "matins.yaml")
        site.write("matins.yaml", config.replace("https://llm.example.com/v1", openai.url))
        site.apply()

        run = site.work(site.fire("inspection"))
        ping_monitor(site.app)

    site.deliver()
    assert (room.said("verdict"), run.cost > 0, len(monitor.requests)) == (["acted"], True, 1)
    assert openai.received[0].headers["authorization"] == "Bearer a-made-up-key"


def test_the_default_limits_are_the_defaults_and_stop_an_eleventh_write(site):
    limits = example("jobs", "default limits")
    steps = json.dumps([write(f"write{number}") for number in range(11)])
    site.write("jobs/job.yaml", f"owner: sre@example.com\nsteps: {steps}\n{limits}")
    site.apply()

    run = site.work(site.fire())

    assert (run.reason, len(texts(site))) == ("write_limit", 10)
    assert Limits.model_validate(read(limits)["limits"]).model_dump() == Limits().model_dump()


def test_the_editors_schema_takes_the_jobs_and_refuses_mistakes(site):
    schema = Draft202012Validator(site.json("schema"))

    for block in (example("jobs", "jobs/inspection.yaml"), example("jobs", "jobs/sync.yaml")):
        assert list(schema.iter_errors(read(block))) == []
        assert not schema.is_valid(read(block) | {"triggers": [{"every": "often"}]})
        assert not schema.is_valid(read(block) | {"trigger": []})


@pytest.mark.parametrize(
    ("heading", "section"), [("The file", Job), ("The agent", Agent), ("matins.yaml", Config)]
)
def test_each_key_has_a_row(heading, section):
    text = PAGES["jobs"].read_text().partition(f"\n## {heading}\n")[2]
    table = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0]
    first_cells = "".join(row.split("|")[1] for row in table.splitlines()[2:])

    keys = {field.alias or name for name, field in section.model_fields.items()}
    assert set(re.findall(r"`(\w+)`", first_cells)) == keys
