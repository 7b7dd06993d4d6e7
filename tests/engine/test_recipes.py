"""Each recipe, as `matins init` makes it, over a scripted week: every mail that it sends."""

import csv
import re
from datetime import timedelta
from urllib.parse import urlsplit

import psycopg
import pytest
from fastapi.testclient import TestClient

from matins.db.schema import temporary_schema
from matins.embedded.loopback import LoopbackServer
from matins.testing import Sandbox
from matins_cli.scaffold import RECIPES
from matins_console.app import create_app
from tests.support.clock import MONDAY
from tests.support.services import Mailbox

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def at(when):
    day, hour, minute = re.split("[ :]", when)
    return MONDAY + timedelta(days=DAYS.index(day), hours=int(hour), minutes=int(minute))


class Sites(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.down = set()
        self.entries = {}  # By feed.

    def answer(self, request):
        name = request.path.split("/")[1]
        if name in self.down:
            return 503, {}
        items = "".join(
            f"<item><title>{title}</title><link>https://news.example/{title}</link>"
            f"<guid>urn:news:{title}</guid></item>"
            for title in self.entries.get(name, ())
        )
        return 200, iter([f'<rss version="2.0"><channel>{items}</channel></rss>'.encode()])


class Week:
    def __init__(self, site, clock, mailbox, sites):
        self.site, self.clock, self.mailbox, self.sites = site, clock, mailbox, sites
        self.subjects = []

    def init(self, recipe):
        """Only its addresses are changed."""
        self.job, site, address = recipe, self.site, self.sites.address
        site.json("init", str(site.root), "--recipe", recipe)
        job, config = site.root / f"jobs/{recipe}.yaml", site.root / "matins.yaml"
        job.write_text(job.read_text().replace("https://", f"{address}/"))
        hosts = f'hosts: ["{urlsplit(address).netloc}"]'
        config.write_text(re.sub(r"hosts: \[.*?\]", hosts, config.read_text()))
        site.apply()

    def run(self, moment):
        self.clock.set(moment)
        run = self.site.work(self.site.fire(self.job, trigger="clock", slot=moment))
        self.site.deliver()
        for mail in self.mail[len(self.subjects) :]:
            subject = mail["subject"].strip().replace(f"{self.sites.address}/", "")
            self.subjects.append(f"{moment:%a %H:%M} {subject}")
        return run

    @property
    def mail(self):
        return [mail for _, mail in self.mailbox.mail]


def text_of(mail):
    return mail.get_body(["plain"]).get_content()


@pytest.fixture
def settings(settings):
    return settings.replace(console_url="http://testserver", link_secret="sixteen letters or more")


@pytest.fixture
def week(site, clock, monkeypatch):
    with Mailbox().serving() as mailbox, Sites() as sites:
        monkeypatch.setenv("SMTP_URL", f"smtp://127.0.0.1:{mailbox.port}")
        yield Week(site, clock, mailbox, sites)


@pytest.mark.parametrize("recipe", RECIPES)
def test_it_passes_check_as_it_stands(site, recipe):
    site.json("init", str(site.root), "--recipe", recipe)

    checked = site.json("check")

    assert (checked["jobs"], [w for w in checked["warnings"] if "probes" not in w]) == (
        [recipe],
        [],
    )


def test_a_week_of_the_monitor(site, week):
    """It runs in every minute around a change or a timer, and every few hours in between."""
    week.init("monitor")
    shop, docs = "example.com", "example.org"
    outages = [
        (shop, "Mon 10:00", "Mon 14:30"),  # Acknowledged after the first reminder.
        (docs, "Tue 15:00", "Tue 15:01"),  # It flaps.
        (docs, "Tue 15:02", "Tue 15:04"),
        (docs, "Wed 02:00", "Wed 02:02"),  # A blip at night.
        (shop, "Thu 03:00", "Thu 03:03"),
        (docs, "Fri 23:00", "Sat 07:30"),  # All night.
    ]
    busy = [when for _, *times in outages for when in times]
    moments = {at(when) + timedelta(minutes=n) for when in busy for n in range(4)}
    moments |= {
        at(when)
        for when in ("Mon 12:01", "Mon 14:01", "Sat 01:01", "Wed 07:00", "Sat 07:00", "Sat 07:01")
    }
    moments |= {MONDAY + timedelta(hours=n) for n in range(0, 7 * 24, 9)}

    for moment in sorted(moments):
        week.sites.down = {name for name, start, end in outages if at(start) <= moment < at(end)}
        week.run(moment)
        if moment == at("Mon 12:01"):
            (link,) = re.findall(r"Acknowledge: (\S+)", text_of(week.mail[-1]))
            form = {site.json("findings")[0]["id"]: "on", "name": "Ann"}
            TestClient(create_app(site.app)).post(link, data=form).raise_for_status()

    assert week.subjects == [
        "Mon 10:00 [monitor] CRITICAL example.com/ is down: HTTP 503.",
        "Mon 12:01 [monitor] CRITICAL Still open after 2h1m: example.com/ is down: HTTP 503.",
        "Mon 14:32 [monitor] Resolved: example.com/",
        "Tue 15:00 [monitor] example.org/ is down: HTTP 503.",
        "Tue 15:06 [monitor] Resolved: example.org/",
        "Wed 07:00 [monitor] Held back during quiet hours: Resolved: example.org/",
        "Thu 03:00 [monitor] CRITICAL example.com/ is down: HTTP 503.",
        "Thu 03:05 [monitor] Resolved: example.com/",
        "Sat 07:00 [monitor] Held back during quiet hours: example.org/ is down: HTTP 503.",
        "Sat 07:32 [monitor] Resolved: example.org/",
    ]
    assert '"status": 503' in text_of(week.mail[0])
    assert site.model.requests == []


def test_a_week_of_the_digest(site, week):
    week.init("digest")
    site.model.script = ["An overview."]
    kubernetes, postgres = (
        week.sites.entries.setdefault(n, []) for n in ("kubernetes.io", "www.postgresql.org")
    )
    news = {"Mon": ("k1 k2", "p1"), "Wed": ("k3", ""), "Thu": ("k4", "p2"), "Sat": ("both", "both")}

    for day in DAYS:
        for feed, titles in zip((kubernetes, postgres), news.get(day, ("", "")), strict=True):
            feed[:0] = titles.split()
        week.sites.down = {"www.postgresql.org"} if day == "Thu" else set()
        week.run(at(f"{day} 07:30"))

    assert week.subjects == [
        "Mon 07:30 [digest] 3 new in your feeds",
        "Wed 07:30 [digest] 1 new in your feeds",
        "Thu 07:30 [digest] 1 new in your feeds",
        "Thu 07:30 [digest] Its message was sent. It went on past failures in feeds.",
        "Fri 07:30 [digest] 1 new in your feeds",
        "Fri 07:30 digest is working again.",
        "Sat 07:30 [digest] 1 new in your feeds",
    ]
    listed = [re.findall(r"https://news.example/(\w+)", text_of(mail)) for mail in week.mail]
    assert [each for each in listed if each] == [
        ["k1", "k2", "p1"],
        ["k3"],
        ["k4"],
        ["p2"],
        ["both"],
    ]
    assert ("An overview." in text_of(week.mail[0]), "503" in text_of(week.mail[3])) == (True, True)
    assert len(site.model.requests) == 5


@pytest.fixture
def database(urls, monkeypatch):
    with temporary_schema(urls.database) as url, psycopg.connect(url, autocommit=True) as database:
        monkeypatch.setenv("DATABASE_URL", url)
        database.url = url
        yield database


def test_a_week_of_the_data_check(week, database):
    week.init("data-check")
    by_day = {
        "Mon": "CREATE TABLE orders (id smallserial PRIMARY KEY)",
        "Tue": 'CREATE TABLE imports (n int); CREATE TABLE "=cmd" (n int)',
        "Wed": "CREATE TABLE more (n int)",
        "Thu": "SELECT setval('orders_id_seq', 26000)",
        "Fri": 'DROP TABLE imports, more, "=cmd"',
        "Sat": "SELECT setval('orders_id_seq', 32000)",
        "Sun": "ALTER SEQUENCE orders_id_seq AS bigint",
    }

    for day, change in by_day.items():
        database.execute(change)
        week.run(at(f"{day} 03:00"))

    assert [re.sub(r"matins_scratch_\w+\.", "", subject) for subject in week.subjects] == [
        "Tue 03:00 [data-check] Tables with no primary key: 2.",
        "Thu 03:00 [data-check] The sequence orders_id_seq has used 79% of its values.",
        "Fri 03:00 [data-check] Resolved: tables with no primary key",
        "Sat 03:00 [data-check] CRITICAL The sequence orders_id_seq has used 97% of its values.",
        "Sun 03:00 [data-check] Resolved: orders_id_seq",
    ]
    (attached,) = week.mail[0].iter_attachments()
    rows = csv.reader(attached.get_payload(decode=True).decode("utf-8-sig").splitlines())
    assert [row[0] for row in rows] == ["name", '"=cmd"', "imports"]


def test_a_recipe_in_a_sandbox(site, database):
    site.json("init", str(site.root), "--recipe", "data-check")
    database.execute("CREATE TABLE imports (n int)")

    with Sandbox(site.root, skills={"databases": {"main": database.url}}) as sandbox:
        run = sandbox.run("data-check")
        (finding,), (reminder,) = run.findings, sandbox.advance("7d")
        sandbox.ack(finding)

        assert (finding["subject"], len(run.messages)) == ("tables with no primary key", 1)
        assert b"imports" in run.files["tables-without-a-key.csv"]
        assert reminder.startswith("**Still open after 7d")
        assert (sandbox.advance("7d"), sandbox.findings()[0]["state"]) == ([], "acknowledged")
