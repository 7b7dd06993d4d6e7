import inspect
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from matins import Context, skill
from matins.testing import call, finish
from matins_worker.skills import library as library_module
from matins_worker.skills import pool
from matins_worker.skills.host import Tenant
from matins_worker.skills.library import Library
from tests.support.waiting import still_running, wait_for

HEADER = "from matins import *\n"


@pytest.fixture
def add(site):
    def add(name, source):
        site.write(f"skills/{name}.py", source)
        path = site.root / f"skills/{name}.py"
        path.write_text(HEADER + path.read_text().lstrip("\n"))

    return add


def results(site, *calls):
    site.job()
    site.run([list(calls), finish("no-op")])
    return site.model.requests[-1].results()


def test_the_schema_comes_from_hints_fields_and_the_docstring(site, add):
    add(
        "typed",
        '''
        from datetime import date
        from typing import Annotated, Literal
        from pydantic import BaseModel, Field

        class Span(BaseModel):
            start: date

        @skill.read
        async def report(
            ctx: Context,
            span: Span,
            schema: Annotated[str, Field(description="From Annotated.")],
            level: Literal["low", "high"] = "low",
            top: int = Field(3, ge=1, description="From Field."),
        ):
            """Write the report.

            Args:
                level: From the docstring.
            """
            return {"day": span.start.day, "span": span, "top": top, "job": ctx.job}
        ''',
    )

    got = results(site, call("report", span={"start": "2027-01-05"}, schema="s"))

    assert got == [{"day": 5, "span": {"start": "2027-01-05"}, "top": 3, "job": "job"}]
    tools = {t["function"]["name"]: t["function"] for t in site.model.requests[0].body["tools"]}
    parameters = tools["report"]["parameters"]
    assert tools["report"]["description"] == "Write the report."
    assert parameters["required"] == ["span", "schema"]
    assert {name: p.get("description") for name, p in parameters["properties"].items()} == {
        "span": None,
        "schema": "From Annotated.",
        "level": "From the docstring.",
        "top": "From Field.",
    }


def test_helpers_import_in_every_usual_way_and_hide_nothing(site, add):
    site.write("skills/_one.py", "VALUE = 1")
    site.write("skills/two.py", "VALUE = 2")
    site.write("skills/lib/three.py", "VALUE = 3")
    add(
        "calendar",
        """
        import calendar, _one
        from . import two
        from skills.lib import three
        from probes import look

        @skill.read
        def values():
            return [_one.VALUE, two.VALUE, three.VALUE, calendar.isleap(2028)]
        """,
    )

    assert results(site, call("values")) == [[1, 2, 3, True]]
    assert site.worker.library.catalogue().problems == []


def test_each_broken_skill_is_reported_and_the_rest_load(site, add):
    add("bare", "@skill\ndef f(): ...")
    add("exits", "import sys; sys.exit(3)")
    add("key", '@skill.write(key="{nobody}")\ndef f(a): ...\n@skill.read\ndef fine(): ...')
    add("named", "@skill.read\ndef finish(): ...")
    add("stalls", "import time; time.sleep(3600)")
    add("star", "@skill.read\ndef f(*args): ...")
    add("timeout", "\n\nx = 1\n@skill.read(timeout=10)\ndef f(): ...")
    add("twin", "@skill.write\ndef look(): ...")

    with Library(site.settings.replace(skill_import_seconds=3)) as library:
        catalogue = library.catalogue()

    assert {"fine", "ask"} <= set(catalogue.skills)
    assert not {"f", "finish", "look"} & set(catalogue.skills)
    expected = [
        "skills/bare.py:2: cannot import: TypeError: say whether it changes anything",
        "skills/exits.py:2: cannot import: SystemExit: 3",
        "skills/key.py:2: f: its key uses {nobody}",
        "skills/named.py: the skill finish has the same name as the agent's own tool",
        "skills/stalls.py: cannot import: It timed out after 3s. See MATINS_SKILL_IMPORT_SECONDS.",
        "skills/star.py:2: f: a model passes arguments by name",
        "skills/timeout.py:3: cannot import: ValueError: expected a duration",
        "skills/twin.py: the skill look has the same name as one in skills/probes.py",
    ]
    found = sorted(map(str, catalogue.problems))
    assert [text[: len(start)] for text, start in zip(found, expected, strict=True)] == expected


def test_an_import_that_failed_for_a_passing_reason_is_tried_again(site, add, monkeypatch):
    monkeypatch.setattr(library_module, "_RETRY_BROKEN_SECONDS", 0.5)
    add("late", "open('mounted')\n@skill.read\ndef late(): ...")
    assert "late" not in site.worker.library.catalogue().skills

    (site.root / "mounted").touch()

    wait_for(lambda: "late" in site.worker.library.catalogue().skills)


def test_a_result_is_stored_whole_or_refused_and_only_the_model_sees_it_cut(site, add):
    add(
        "results",
        """
        @skill.read
        def text(size: int):
            return "x" * size

        @skill.read
        def odd():
            return [float("nan"), "\\0", {1, }]

        @skill.read
        def thing():
            return object()

        @skill.write
        def sent():
            return object()
        """,
    )

    calls = [
        call("text", size=100_000),
        call("text", size=2**23),
        *map(call, ["odd", "thing", "sent"]),
    ]
    cut, huge, odd, thing, sent = results(site, *calls)

    (run,) = site.runs()
    assert cut.endswith("x\n[cut: 68,002 more characters not shown]")
    assert len(site.steps(run)[1].result) == 100_000
    assert "over the limit of 8 MiB" in huge["error"]
    assert odd == [None, "\0", [1]]
    assert "cannot be stored" in thing["error"]
    assert sent["note"].startswith("The write was made.")
    assert run.verdict == "acted"


def test_hosts_stay_warm_and_are_recycled(site, add, monkeypatch):
    add("pid", "import os\n@skill.read\ndef pid(n: int): return os.getpid()")
    site.worker.library.catalogue()
    calls = [call("pid", n=n) for n in range(4)]

    def pids():
        site.job()
        site.run([*calls, finish("no-op")])
        return set(site.model.requests[-1].results())

    (warm,) = pids()
    host = psutil.Process(warm)
    monkeypatch.setattr(pool, "_RECYCLE_AFTER_REQUESTS", 1)

    assert len(pids()) == 4
    assert not still_running([host])


def test_the_pool_grows_for_slow_skills_and_not_for_a_slow_worker(site, monkeypatch):
    monkeypatch.setattr(pool, "_STALLED_SECONDS", 3600)
    library = site.worker.library
    look = library.catalogue().skills["look"]

    with library.host_for(look, Tenant()) as host:
        demand = library._hosts._demands[Tenant()]
        assert not demand.needs_another()
        gate = site.world.hold("look")
        context = dict.fromkeys(("idempotency_key", "run_id", "job", "trace_id"), "x")
        with ThreadPoolExecutor() as threads:
            threads.submit(host.call, look, {}, context, 30)
            wait_for(demand.needs_another)
            gate.open()
        assert not demand.needs_another()


def test_a_host_outlasts_the_default_timeout_that_celery_sets_as_it_reconnects(site, add):
    add("pid", "import os\n@skill.read\ndef pid(n: int): return os.getpid()")
    site.job()
    socket.setdefaulttimeout(30)
    try:
        site.run([call("pid", n=1), call("pid", n=2), finish("no-op")])
    finally:
        socket.setdefaulttimeout(None)

    first, second = site.model.requests[-1].results()
    assert psutil.pid_exists(first)
    assert first == second


def test_a_skill_that_no_worker_ever_gets_fails_the_run_in_the_end(site):
    site.job(agent={"skills": ["absent"]})
    run = site.claim(site.fire())
    assert (run.state, site.claim(site.pass_time(run)).attempts) == ("queued", 1)

    site.db.execute("UPDATE runs SET stalled_since = stalled_since - interval '16 minutes'")

    run = site.work(run)
    assert (run.state, run.reason) == ("failed", "missing_skill")


def test_a_run_records_a_hash_of_its_skills(site, add):
    site.job()
    first, second = (site.run([finish("no-op")]).catalogue for _ in range(2))

    add("more", "@skill.read\ndef more(): ...")

    assert first == second != site.run([finish("no-op")]).catalogue


def test_a_skill_is_offered_and_called_through_the_decorators_above_it(site, add):
    add(
        "decorated",
        """
        import functools, tenacity

        def loud(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs).upper()
            return wrapper

        def careless(function):
            return lambda *args, **kwargs: function(*args, **kwargs) + "!"

        @loud
        @skill.read
        def wrapped(text: str): return text

        @careless
        @skill.read
        def unwrapped(text: str): return text

        @functools.cache
        @skill.read
        def cached(text: str): return text

        @tenacity.retry(stop=tenacity.stop_after_attempt(2))
        @skill.read
        def retried(text: str): return text

        class Client:
            @skill.read
            def method(self): ...
        """,
    )
    names = ("wrapped", "unwrapped", "cached", "retried")

    assert results(site, *(call(name, text="a") for name in names)) == ["A", "a!", "a", "a"]
    (warning,) = map(str, site.worker.library.catalogue().warnings)
    assert warning.startswith("skills/decorated.py:30: method is not offered")


def test_a_slow_import_cannot_take_a_run_past_its_time_limit(site, add):
    add("slow", "import time; time.sleep(5)")
    site.job(limits={"time": "1s", "attempts": 1})

    run = site.run([finish("no-op")])

    assert (run.verdict, run.reason, site.model.requests) == ("blocked", "time_limit", [])


def test_a_skill_whose_name_is_rebound_is_gone(site):
    text = """
        from matins import skill

        @skill.read
        def twice(): ...

        @skill.write
        def twice(): ...

        @skill.write
        def off(): ...

        off = False
        """
    site.write("skills/rebound.py", text)
    offered = site.worker.library.catalogue().skills
    assert (offered["twice"].kind, "off" in offered) == ("write", False)


def test_a_decorator_above_a_skill_can_bind_a_call_that_has_a_context():
    @skill.read
    def look(ctx, at): ...

    ctx, signature = Context(), inspect.signature(look)
    assert list(signature.parameters) == ["at"]
    assert signature.bind(ctx=ctx, at="db").args == (ctx, "db")
