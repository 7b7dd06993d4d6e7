import json
import re
import socket
import sys

import pytest

from matins.testing import call, finish
from tests.support.site import command


def refusal(done):
    """The message of a command that failed as it should: briefly."""
    assert done.returncode == 1, done
    assert 1 <= len(done.stderr.splitlines()) <= 2, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "jbo"], "unknown job 'jbo'; did you mean 'job'?"),
        (["runs", "jbo"], "unknown job 'jbo'"),
        (["run", "job", "--input", "{'a': 1}"], "--input is not valid JSON"),
        (["run", "job", "--slot", "tomorrow"], "--slot: expected an ISO time"),
        (["show", "'; --"], "there is no run"),
        (["resolve", "abcd"], "give one of --happened and --did-not-happen"),
        (["next", "0 25 * * *"], "bad hour"),
        (["next", "* * * * *", "--tz", "Berlin"], "unknown time zone 'Berlin'"),
        (["worker", "--lane", "btach"], "unknown lane 'btach'; did you mean 'batch'?"),
    ],
)
def test_a_mistake_gets_a_short_error(site, arguments, message):
    site.job()

    assert message in refusal(site.command("matins", *arguments, check=False))


@pytest.mark.parametrize("name", ["runs", "migrate", "worker", "beat"])
def test_an_unreachable_database_is_named_without_its_password(name, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        env = {"MATINS_DATABASE_URL": f"postgresql://u:hunter2@{place}/x"}
        env["MATINS_REDIS_URL"] = f"redis://{place}"

        done = command("matins", name, env=env, cwd=tmp_path, check=False)

    assert f"cannot reach the Postgres database at {place}: Connection refused" in refusal(done)
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("url", ["", "redis://127.0.0.1:abc/0"])
def test_with_no_usable_redis_url_nothing_is_fired(site, url):
    site.job()
    env = site.settings.environment() | {"MATINS_REDIS_URL": url, "MATINS_BROKER_URL": ""}

    done = command("matins", "run", "job", env=env, check=False)

    assert "MATINS_REDIS_URL is not" in refusal(done)
    assert site.runs() == []


def test_with_no_database_and_no_dev_the_error_says_what_to_set(tmp_path):
    done = command("matins", "jobs", cwd=tmp_path, check=False)

    assert "MATINS_DATABASE_URL is not set, and no `matins dev` is running" in refusal(done)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (
            "owner: a\nagent:\n  gaol: g\n  goal: g",
            "jobs/z.yaml:3: unknown key 'agent.gaol'; did you mean 'goal'?",
        ),
        (
            "owner: a\nagent:\n  goal: g\n  skills: [loko]",
            "jobs/z.yaml:4: unknown skill 'loko'; did you mean 'look'?",
        ),
        ("owner: a\nagent: {goal: g, model: big}", "jobs/z.yaml:2: matins.yaml has no model 'big'"),
    ],
)
def test_a_failed_apply_changes_nothing(site, bad, message):
    site.job("a")
    site.write("jobs/a.yaml", "owner: changed\nagent: {goal: g}")
    site.write("jobs/b.yaml", "owner: new\nagent: {goal: g}")
    site.write("jobs/z.yaml", bad)

    assert message in refusal(site.command("matins", "apply", check=False))

    assert site.db.values("SELECT job || version FROM job_versions") == ["a1"]


def test_a_broken_skill_that_no_job_needs_fails_check_but_not_apply(site):
    site.write("jobs/a.yaml", "owner: a\nagent: {goal: g, skills: [look]}")
    site.write("skills/typo.py", "\ndef broken(:")

    checked = site.command("matins", "check", check=False)

    assert "skills/typo.py:2: cannot import: SyntaxError" in refusal(checked)
    assert site.json("apply") == [
        {"job": "a", "version": 1, "change": "created", "instance_of": None}
    ]
    listed = site.json("skills")
    assert "look" in [skill["name"] for skill in listed["skills"]]
    assert [problem["file"] for problem in listed["problems"]] == ["skills/typo.py"]


def test_runs_and_show_in_json_and_as_text(site):
    site.job()
    markup = "[bold red]x[/] \x1b[2J"
    older = site.run([finish("no-op")])
    site.model.script = [call("look"), call("resend"), finish("acted", markup)]
    run = site.work(site.claim(site.fire(), during="resend"))

    listed, shown = site.json("runs"), site.json("show", run.id[:6])
    table, timeline = (site.command("matins", *a).stdout for a in (["runs"], ["show", run.id]))

    assert [each["id"] for each in listed] == [run.id, older.id]
    assert set(listed[0]) >= {
        *("id", "job", "version", "key", "trigger", "slot", "state", "verdict", "reason"),
        *("headline", "attempts", "tokens", "trace_id", "created_at", "started_at", "finished_at"),
    }
    assert shown.items() >= (listed[0] | {"headline": markup}).items()
    assert [(n["channel"], n["state"]) for n in shown["notifications"]] == [(None, "pending")]
    assert [step["kind"] for step in shown["steps"]] == ["model", "read", "model", "write", "model"]
    for text in (table, timeline):
        assert "[bold red]x[/]" in text
        assert "\x1b" not in text
    assert [line.split()[1] for line in timeline.splitlines() if line.startswith("+")] == [
        *("claimed", "model", "read", "model", "intent", "queued", "claimed", "write", "model"),
        *("acted", "notified"),
    ]


@pytest.mark.parametrize(
    ("script", "status"),
    [([finish("no-op")], 0), ([finish("blocked")], 3), ([call("ask")], 3), ([], 1)],
)
def test_wait_exits_by_the_outcome(site, script, status):
    site.job()
    site.world.faults["after effect"] = ["raise"]
    site.run(script, key="K")

    assert (
        site.command("matins", "run", "job", "--key=K", "--wait", check=False).returncode == status
    )


def test_cancel_and_retry(site):
    site.job()
    run = site.fire()

    assert site.json("cancel", run.id)["state"] == "cancelled"
    assert site.json("retry", run.id)["state"] == "queued"


def test_next_needs_no_database(tmp_path):
    def slots(*arguments):
        done = command("matins", "next", *arguments, "--count=2", "--json", cwd=tmp_path)
        return json.loads(done.stdout)

    command("matins", "init", cwd=tmp_path)

    assert slots("30 7 * * 4", "--tz=Asia/Shanghai", "--after=2027-01-07T07:30") == [
        "2027-01-14T07:30:00+08:00",
        "2027-01-21T07:30:00+08:00",
    ]
    assert slots("inspection", "--after=2027-01-01T00:01Z") == [
        "2027-01-01T00:15:00+00:00",
        "2027-01-01T00:30:00+00:00",
    ]


def test_init_never_overwrites(tmp_path):
    (tmp_path / "matins.yaml").write_text("# mine")

    assert "already exists" in refusal(command("matins", "init", tmp_path, check=False))
    assert [path.name for path in tmp_path.iterdir()] == ["matins.yaml"]


@pytest.mark.parametrize(
    "use",
    [
        ["-c", "from matins import skill"],
        ["-m", "matins_cli", "--help"],
        ["-m", "matins_cli", "next", "0 3 * * *"],
        ["-m", "matins_cli", "next", "job"],
    ],
)
def test_light_imports_stay_light(site, use):
    site.job(triggers=[{"every": "1h"}])

    report = site.command(sys.executable, "-X", "importtime", *use).stderr

    imported = set(re.findall(r"\| +(\w+)$", report, re.M))
    assert imported & {"matins", "celery", "sqlalchemy", "openai"} == {"matins"}


def test_doctor_names_each_thing_that_is_wrong_and_still_checks_the_rest(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{closed.getsockname()[1]}"
        site.config(channels={"ops": {"type": "webhook", "url": f"http://{dead}/secret-path"}})
        site.job()
        site.write("skills/typo.py", "def broken(:")
        env = {
            "MATINS_DATABASE_URL": f"postgresql://{dead}/x",
            "MATINS_REDIS_URL": f"redis://{dead}",
        }

        done = command("matins", "doctor", env=env, cwd=site.root, check=False)

    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("failed")]
    assert (done.returncode, done.stderr) == (1, "")
    assert failed == ["skills", "model", "channel", "redis", "broker", "database"]
    assert "secret-path" not in done.stdout


def test_next_says_what_an_expression_means_in_the_dialect_given(site):
    arguments = ("matins", "next", "0 30 7 ? * 4", "--after=2027-01-01", "--count=1", "--tz=Japan")

    assert site.command(*arguments, "--dialect=quartz").stdout.splitlines() == [
        "At 07:30 on Wednesday (Japan)",
        "2027-01-06T07:30:00+09:00  Wednesday",
    ]
    assert "needs a `dialect`" in site.command(*arguments, check=False).stderr


def test_check_finds_every_kind_of_mistake_in_one_pass(site):
    site.write("matins.yaml", "retention: long\nmonitor: {url: '${UNSET}'}\nnotify: {to: [ops]}")
    site.write("calendars/office.yaml", "holiday: []")
    site.write(
        "jobs/job.yaml",
        """\
        triggers:
          - cron: 61 * * * *
        agent:
          gaol: Look.
          skills: [lok]
        """,
    )

    errors = site.command("matins", "check", check=False).stderr.splitlines()

    assert [error.split(": ")[1] for error in errors] == [
        "calendars/office.yaml:1",
        *(f"jobs/job.yaml:{line}" for line in (1, 2, 3, 4, 5)),
        *(f"matins.yaml:{line}" for line in (1, 2, 3)),
    ]


def test_a_newcomers_mistakes_are_named(site):
    site.job(steps=[{"id": "it", "skill": "broken"}], limits={"attempts": 1})
    site.write("skills/mine.py", "from matins import skill\n@skill.read\ndef broken(): Path()")
    assert "NameError" in (headline := site.run([]).headline)
    assert "(skills/mine.py:3)" in headline

    site.write("jobs/team/other.yaml", "")
    assert "jobs/team/other.yaml is not read" in site.command("matins", "check").stderr

    site.write("skills/mine.py", "import absent")
    checked = site.command("matins", "check", check=False).stderr
    assert "if it is in skills/mine.py, fix that first" in checked
    assert "-m pip" in checked

    assert "differs" not in site.command("matins", "run", "job").stderr
    site.write("jobs/job.yaml", "trigers: [")
    assert "the file differs" in site.command("matins", "run", "job").stderr
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", site.command("matins", "--version").stdout)
