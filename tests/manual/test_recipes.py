"""docs/recipes.md. tests/engine/test_recipes.py takes the three that ship through a week each."""

from datetime import timedelta
from urllib.parse import quote

import psycopg
import pytest
from ruamel.yaml import YAML

from matins.db.schema import temporary_schema
from matins.db.system import outbox
from matins.testing import call, finish
from tests.support.alertmanager import alertmanager
from tests.support.clock import MONDAY
from tests.support.everyday import Pages
from tests.support.following import bash, console_url, play_programs
from tests.support.manual import example, shell_lines
from tests.support.room import Room
from tests.support.services import PASSWORD, Mailbox, Slack, certificate_for_loopback
from tests.support.site import REPOSITORY
from tests.support.waiting import wait_for


@pytest.fixture
def slack(monkeypatch):
    with Slack() as slack:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", slack.address)
        yield slack


@pytest.fixture
def kubectl(site, monkeypatch):
    return play_programs(site, monkeypatch, "kubectl")


def install(site, files):
    (site.root / "skills/probes.py").unlink()
    for path, text in files.items():
        site.write(path, text)
    assert [each for each in site.json("check")["warnings"] if "links" not in each] == []
    site.apply()


def deliver_all(site):
    """Slack takes one message a second."""

    def sent():
        site.deliver()
        messages = (each for run in site.runs() for each in outbox.of_run(site.db, run.id))
        return all(each.state == "sent" for each in messages)

    wait_for(sent, "every message to be sent")


def test_the_recipes_that_ship_are_shown_as_they_are():
    shipped = (REPOSITORY / "cli/matins_cli/recipes").glob("*/jobs/*")

    assert {path.stem: path.read_text() for path in shipped} == {
        "monitor": example("recipes", "jobs/monitor.yaml"),
        "digest": example("recipes", "jobs/digest.yaml"),
        "data-check": example("recipes", "jobs/data-check.yaml"),
    }


def test_a_new_workspace_can_send_mail(tmp_path):
    tls, certificate = certificate_for_loopback(tmp_path)
    with Mailbox().serving(tls_context=tls) as mailbox:
        block = example("recipes", "init").replace("~/ops", str(tmp_path / "ops"))
        here = f"{quote(PASSWORD, safe='')}@127.0.0.1:{mailbox.port}"

        bash(block.replace("password@smtp.example.com:587", here), SSL_CERT_FILE=str(certificate))

    assert mailbox.logins == [True]
    ((recipients, mail),) = mailbox.mail
    assert (recipients, mail["from"]) == (["you@example.com"], "matins@example.com")


TRIAGE = {
    "matins.yaml": example("recipes", "triage/matins.yaml"),
    "skills/tickets.py": example("recipes", "triage/skills/tickets.py"),
    "jobs/triage.yaml": example("recipes", "triage/jobs/triage.yaml"),
}


def fire_repeat_resolve_and_fire_again(alerts, site):
    def tell(summary, **times):
        labels = {"alertname": "HighErrorRate", "service": "payments", "pod": "payments-1"}
        alerts.tell({"labels": labels, "annotations": {"summary": summary}, **times})

    def arrived():
        return [run.input["status"] for run in site.runs()]

    alerts.tell({"labels": {"alertname": "OfNoService"}})
    first = {"startsAt": "2020-03-01T01:00:00Z"}
    tell("42% of requests fail.", **first)
    wait_for(arrived)
    tell("43% of requests fail.", **first)  # Or the body alone would mark a repeat.
    alerts.repeats()
    tell("No requests fail.", **first, endsAt="2020-03-01T02:00:00Z")
    wait_for(lambda: arrived()[-1] == "resolved", arrived)
    tell("44% of requests fail.", startsAt="2020-03-01T03:00:00Z")
    wait_for(lambda: arrived()[-1] == "firing", arrived)


def test_an_alert_that_repeats_and_flaps_gets_one_ticket(site, slack, kubectl, monkeypatch):
    """Alertmanager is real, and the test plays GitHub."""
    monkeypatch.setenv("ALERTMANAGER_TOKEN", "YOUR_ALERTMANAGER_TOKEN")
    monkeypatch.setenv("GITHUB_TOKEN", "a-made-up-github-token")
    ticket = call("open_ticket", cause="The pool is exhausted.")
    site.model.script = [call("run_logs"), ticket, finish("acted", "The pool is full.")]

    with Room() as github:
        github.answers = [(201, {"html_url": "https://github.example/issues/1"})]
        monkeypatch.setenv("ISSUES_URL", github.address)
        install(site, TRIAGE)
        with console_url(site) as url:
            shown = example("recipes", "alertmanager.yml")
            config = YAML(typ="safe").load(shown.replace("http://127.0.0.1:8470", url))
            with alertmanager(config, site.root / "alertmanager") as alerts:
                fire_repeat_resolve_and_fire_again(alerts, site)
        verdicts = [site.work(run).verdict for run in site.runs()]
    deliver_all(site)

    assert [each for each in verdicts if each] == ["acted", "no-op"]
    assert {run.input["groupLabels"]["alertname"] for run in site.runs()} == {"HighErrorRate"}
    assert github.messages == [
        {"title": "HighErrorRate on payments", "body": "The pool is exhausted."}
    ]
    assert github.requests[0].headers["authorization"] == "Bearer a-made-up-github-token"
    assert kubectl() == ["logs deployment/payments --tail=200"] * 2
    assert "42% of requests fail." in site.model.requests[0].prompt
    assert (len(slack.messages), "The pool is full." in slack.shown) == (1, True)


def test_a_ticket_that_lacks_its_variables_is_refused_and_names_them(site, monkeypatch):
    monkeypatch.delenv("ISSUES_URL", raising=False)
    site.write("skills/tickets.py", TRIAGE["skills/tickets.py"])
    site.job(steps=[{"id": "it", "skill": "open_ticket", "with": {"alert": "A", "cause": "B"}}])

    run = site.work(site.fire())

    assert run.state != "waiting"
    assert "Set ISSUES_URL and GITHUB_TOKEN" in run.headline


@pytest.fixture
def rollback(site, slack, kubectl):
    files = {
        "matins.yaml": example("recipes", "rollback/matins.yaml"),
        "jobs/rollback.yaml": example("recipes", "rollback/jobs/rollback.yaml"),
    }
    install(site, files)


def test_a_rollback_waits_for_its_approval(site, slack, kubectl, rollback):
    ask, approve = shell_lines(example("recipes", "ask and approve"))

    site.command(*ask)
    run = site.work(*site.runs())
    deliver_all(site)
    assert (run.reason, kubectl()) == ("approval", ["rollout history deployment/payments"])
    assert "Roll payments back" in slack.shown
    assert "kubectl rollout history deployment/payments" in slack.shown

    site.command(*(run.id if word == "RUN" else word for word in approve))
    assert (site.work(run).verdict, kubectl()[1:]) == (
        "acted",
        ["rollout undo deployment/payments"],
    )
    deliver_all(site)
    assert "run_undo" in slack.shown


def test_a_rollback_is_not_repeated_after_a_crash(site, kubectl, rollback):
    run = site.work(site.fire("rollback", input={"service": "payments"}))
    site.command("matins", "approve", run.id)

    site.claim(run, during="run_undo")

    assert site.work(site.pass_time(run)).reason == "unknown_write"
    assert kubectl()[1:] == ["rollout undo deployment/payments"]


def test_each_customer_is_checked_and_paused_alone(site, slack):
    with Pages() as pages:
        pages.add("/acme.example.com/healthz")
        pages.add("/globex.example.com/healthz", status=503)
        config = example("recipes", "customers/matins.yaml")
        customers = example("recipes", "customers/customers.csv")
        files = {
            "matins.yaml": config.replace("*.example.com", pages.place),
            "customers.csv": customers.replace("https://", f"{pages.address}/"),
            "jobs/status.yaml": example("recipes", "customers/jobs/status.yaml"),
        }
        install(site, files)
        run_all, findings, pause = shell_lines(example("recipes", "one or all"))

        site.command(*run_all)
        assert [site.work(run).verdict for run in site.runs()] == ["no-op", "no-op"]

    deliver_all(site)
    assert (len(slack.messages), "globex is down: HTTP 503." in slack.shown) == (1, True)
    assert [(f["job"], f["severity"]) for f in site.json(*findings[1:])] == [
        ("status.globex", "warning")
    ]
    assert "globex is down" in site.command(*findings).stdout
    site.command(*pause)
    assert [job["name"] for job in site.json("jobs") if job["paused"]] == ["status.globex"]


def test_the_weekly_report_counts_each_order_once(site, slack, urls, monkeypatch):
    files = {
        "matins.yaml": example("recipes", "weekly/matins.yaml"),
        "jobs/weekly.yaml": example("recipes", "weekly/jobs/weekly.yaml"),
    }
    first = MONDAY.replace(hour=8)
    orders = [("failed", "too old", -8), ("paid", None, -1), ("failed", "timeout", 0)]
    orders += [("failed", "declined", -7), ("failed", "declined", -1), ("failed", "fraud", -2)]

    with temporary_schema(urls.database) as url, psycopg.connect(url, autocommit=True) as shop:
        shop.execute("CREATE TABLE orders (state text, reason text, created_at timestamptz)")
        for state, reason, day in orders:
            row = (state, reason, first + timedelta(days=day))
            shop.execute("INSERT INTO orders VALUES (%s, %s, %s)", row)
        monkeypatch.setenv("ORDERS_URL", url)
        install(site, files)

        slots = (first, first + timedelta(weeks=2))  # One Monday is missed.
        runs = [site.work(site.fire("weekly", trigger="clock", slot=slot)) for slot in slots]

    deliver_all(site)
    assert [run.headline for run in runs] == [
        "Failed orders since 2027-02-22: 3",
        "Failed orders since 2027-03-01: 1",
    ]
    rows = [line.replace("|", " ").split() for line in slack.shown.splitlines()]
    assert ["declined", "2"] in rows
