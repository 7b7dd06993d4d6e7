"""Nothing that a skill does to its process reaches another job, and neither do its secrets."""

import os

import psutil
import pytest

from matins.testing import call, finish
from tests.support.flows import texts
from tests.support.waiting import still_running, wait_for

SKILLS = """
    import json, os, sys, threading, time
    from matins import Context, skill

    KEPT = []

    @skill.read
    def state(n: int = 0):
        return {"n": n, "pid": os.getpid(), "cwd": os.getcwd(), "kept": len(KEPT),
                "env": dict(os.environ)}

    @skill.read
    def forks(ending: str):
        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if ending == "exits":
            sys.exit(3)
        if ending == "raises":
            raise ValueError
        return "the child's"

    @skill.read
    def moves():
        os.chdir("/")

    @skill.read
    def sets():
        os.environ["TENANT"] = "acme"

    @skill.read
    def hoards():
        while True:
            KEPT.append(bytes(range(256)) * 4096)

    @skill.read
    def keeps():
        KEPT.append(1)

    @skill.read
    def leaves_a_thread():
        def later():
            while not os.path.exists("go"):
                time.sleep(0.01)
            os._exit(9)
        threading.Thread(target=later).start()
        return os.getpid()

    @skill.read
    def says(ctx: Context, line: str):
        channel = ctx.log._channel
        channel._writer.write(line.replace("ID", channel.open_request).encode() + b"\\n")
        channel._writer.flush()
        time.sleep(60)

    @skill.write
    def logs(ctx: Context):
        class Unprintable:
            def __repr__(self):
                raise ValueError
        loop = []
        loop.append(loop)
        ctx.log.info("x", b=b"\\xff", odd=Unprintable(), loop=loop, lone="\\ud800", nul="\\0")
        ctx.log.info("fetched %s %s", 1, self="https://jira/1", event="x", level=object())
"""


@pytest.fixture
def settings(settings):
    return settings.replace(skill_memory=256 << 20)


@pytest.fixture
def results(site):
    site.write("skills/rough.py", SKILLS)

    def results(job, *calls, **fields):
        site.job(job, **fields)
        site.run([*calls, finish("no-op")], job)
        return site.model.requests[-1].results()

    return results


@pytest.mark.parametrize(("ending", "status"), [("exits", 3), ("raises", 1), ("returns", 0)])
def test_a_forked_child_never_answers(site, results, ending, status):
    site.world.faults["before effect"] = ["refuse"]
    writes = [call("ask", text=text) for text in ("refused", "made")]

    forked, refused, made, state = results(
        "a", call("forks", ending=ending), *writes, call("state", n=7)
    )

    assert (forked, list(refused), made, state["n"]) == (status, ["error"], {"number": 1}, 7)
    assert texts(site) == ["made"]


@pytest.mark.parametrize("deed", ["moves", "sets", "hoards"])
def test_a_host_that_a_call_has_changed_serves_nobody_again(results, deed):
    before, _, after = results("a", call("state"), call(deed), call("state", n=1))

    assert after["pid"] != before["pid"]
    assert after | {"pid": 0, "n": 0} == before | {"pid": 0}


def test_a_job_keeps_its_warm_host_to_itself(results):
    _, first = results("a", call("keeps"), call("state"))
    (other,) = results("b", call("state"))
    (again,) = results("a", call("state"))

    assert (again["pid"], again["kept"], other["kept"]) == (first["pid"], 1, 0)


def test_a_thread_that_ends_its_host_parks_no_other_jobs_write(site, results):
    host = psutil.Process(results("a", call("leaves_a_thread"))[0])
    site.job("b")
    site.model.script = [call("ask"), finish("acted")]
    gate = site.world.hold("after effect")
    run = site.fire("b")

    with site.working_on(run):
        gate.wait_until_reached()
        (site.root / "go").touch()
        wait_for(lambda: not still_running([host]))
        gate.open()

    assert (site.get(run).verdict, site.get(run).attempts) == ("acted", 1)
    assert results("a", call("state", n=2))[0]["n"] == 2


@pytest.mark.parametrize(
    "line",
    [
        '{"id": "another", "reply": {"status": "ok", "value": "forged"}}',
        '{"reply": {"status": "ok"}}',
        '{"id": "ID", "log": null}',
        "not JSON",
    ],
)
def test_a_host_that_says_anything_but_the_reply_is_dropped(results, line):
    before, said, after = results("a", call("state"), call("says", line=line), call("state", n=1))

    assert said == {"error": "It sent something that is no reply to this call."}
    assert (after["n"], after["pid"] == before["pid"]) == (1, False)


def test_no_log_line_can_park_a_write(site, results):
    results("a", call("logs"))

    (run,) = site.runs()
    assert (run.verdict, len(site.json("show", run.id)["logs"])) == ("acted", 2)


def test_idle_hosts_are_few_however_many_jobs_there_are(site, results):
    site.app.settings = site.settings.replace(max_idle_hosts=2)

    pids = [results(f"job{n}", call("state"))[0]["pid"] for n in range(4)]

    assert [psutil.pid_exists(pid) for pid in pids] == [False, False, True, True]


def test_hosts_still_start_once_their_fork_server_has_died(results):
    server = psutil.Process(results("a", call("state"))[0]["pid"]).parent()
    server.kill()
    wait_for(lambda: not still_running([server]))

    assert [results(job, call("state", n=1))[0]["n"] for job in "ab"] == [1, 1]


def test_a_breaker_holds_back_only_the_jobs_whose_calls_fail(site):
    site.config(breaker={"in_a_row": 2})
    for job in "ab":
        site.job(job)
    site.world.faults["look"] = ["raise"] * 2
    site.model.script = [call("look"), call("look"), call("look"), finish("no-op")]

    assert "the breaker of the skill look" in site.claim(site.fire("a")).headline
    assert site.claim(site.fire("b")).verdict == "no-op"


class TestSecrets:
    @pytest.fixture(autouse=True)
    def _variables(self, site, monkeypatch):
        variables = {
            "OPENAI_API_KEY": "sk-the-key-of-the-model",
            "JIRA_TOKEN": "the-token-for-jira",
            "STRIPE_KEY": "the-key-for-stripe",
            "WAREHOUSE": "postgresql://reader:a-password@warehouse/db",
            "GATEWAY": "what-matins.yaml-calls-a-key",
            "PLAIN_NAME": "what-another-job-calls-secret",
            "REGION": "eu-west-1",
        }
        for name, value in (variables | site.settings.environment()).items():
            monkeypatch.setenv(name, value)
        site.config(models={"default": {"name": "m", "api_key": "${GATEWAY}"}})
        site.job("other", secrets=["PLAIN_NAME"])
        self.names = {*variables, "MATINS_DATABASE_URL", "MATINS_REDIS_URL"}

    @pytest.mark.parametrize("listed", [["JIRA_TOKEN"], ["MATINS_DATABASE_URL"], [], None])
    def test_a_job_gets_only_those_that_it_lists(self, results, listed):
        (state,) = results("a", call("state"), secrets=listed)

        assert self.names & set(state["env"]) == {"REGION", *(listed or ())}

    def test_a_job_without_the_key_gets_all(self, results):
        assert self.names <= set(results("a", call("state"))[0]["env"])

    def test_listing_a_plain_word_does_not_mask_it_for_others(self, site, results, monkeypatch):
        monkeypatch.setenv("REPORT_ROLE", "reporting")
        results("a", call("state"), secrets=["REPORT_ROLE"])

        results("b", call("ask", text="The reporting period has closed."))

        assert texts(site) == ["The reporting period has closed."]

    def test_a_new_version_does_not_get_the_old_ones_host(self, results):
        results("a", call("state"), secrets=["JIRA_TOKEN"])

        assert "JIRA_TOKEN" not in results("a", call("state"), secrets=[])[0]["env"]

    def test_a_script_gets_no_more_and_none_is_in_what_the_host_began_with(self, site, results):
        site.write("skills/env/SKILL.md", "---\nname: env\ndescription: Shows it.\n---\n")
        site.write("skills/env/env.sh", r"env; tr '\0' '\n' < /proc/$PPID/environ")
        fields = {"agent": {"skills": ["env_script"]}, "secrets": ["JIRA_TOKEN"]}

        (ran,) = results("a", call("env_script", script="env.sh"), **fields)

        seen = {line.partition("=")[0] for line in ran["stdout"].splitlines()}
        assert self.names & seen == {"REGION", "JIRA_TOKEN"}
        assert os.environ["JIRA_TOKEN"] not in ran["stdout"]

    def test_a_file_that_needs_one_as_it_loads_says_which(self, site):
        site.write(
            "skills/pay.py",
            """
            import os
            from matins import skill

            KEY = os.environ["STRIPE_KEY"]

            @skill.read
            def balance(): ...
            """,
        )
        site.job(secrets=[])
        site.model.script = [call("balance")]

        headline = site.claim(site.fire()).headline

        assert "STRIPE_KEY is withheld: add it to the job's `secrets`" in headline
