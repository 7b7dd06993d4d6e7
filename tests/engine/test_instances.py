"""A job's instances are jobs of their own, and commands take them together."""

import json

import pytest

from matins.errors import MatinsError
from matins.maintenance.triggers import admit_chained
from matins.operations.revisions import edits
from matins.testing import Sandbox, call, finish
from matins_beat.clock import fire_due
from tests.support.findings import stating
from tests.support.flows import look, texts, write

QUIET = [look("look")]


def applied(changes):
    return {each.job: (each.change, each.version) for each in changes}


def switches(site):
    return {job["name"]: job["paused"] or job["halted"] for job in site.json("jobs")}


def error_of(site, *arguments):
    done = site.command("matins", *arguments, check=False)
    assert done.returncode == 1
    return done.stderr


def test_each_has_its_own_vars_keys_memory_findings_and_jitter(site):
    site.job(
        vars={"limit": 80},
        instances={"acme": {"limit": 90}, "globex": None},
        triggers=[{"every": "1h"}],
        agent={"goal": "{{ job }} is {{ instance }}, under {{ vars.limit }}."},
        memory={"save": {"who": "{{ instance }}"}},
    )

    runs = [site.run(stating("db"), f"job.{name}", key="same") for name in ("acme", "globex")]

    prompts = [request.prompt for request in site.model.requests[::2]]
    assert "job.acme is acme, under 90." in prompts[0]
    assert "job.globex is globex, under 80." in prompts[1]
    assert len({run.id for run in runs}) == 2
    assert site.json("memory", "job.globex") == {"who": "globex"}
    assert sorted(each["job"] for each in site.json("findings", "job")) == [
        "job.acme",
        "job.globex",
    ]
    assert len(set(site.db.values("SELECT due_at - next_slot FROM schedules"))) == 2


def test_each_gets_only_its_own_credential(site, monkeypatch):
    for name in ("ACME_TOKEN", "GLOBEX_TOKEN"):
        monkeypatch.setenv(name, f"the-secret-of-{name}")
    site.write(
        "skills/env.py",
        """
        import os
        from matins import skill

        @skill.read
        def tokens():
            return sorted(name for name in os.environ if name in ("ACME_TOKEN", "GLOBEX_TOKEN"))
        """,
    )
    instances = {name: {"token": f"{name.upper()}_TOKEN"} for name in ("acme", "globex")}
    site.job(
        instances=instances, secrets=["{{ vars.token }}"], steps=[{"id": "t", "skill": "tokens"}]
    )

    seen = [site.run([], f"job.{name}").output for name in instances]

    assert seen == [["ACME_TOKEN"], ["GLOBEX_TOKEN"]]


def test_adding_changing_or_removing_one_disturbs_no_other(site):
    def with_sheet(text):
        site.write("all.csv", text)
        return applied(site.job(instances={"file": "all.csv"}, **job))

    step = look("look") | {"with": {"at": "n{{ vars.n }}"}}
    job = {"triggers": [{"every": "1h"}, {"file": "inbox"}], "steps": [step]}
    with_sheet("name,n\na,1\nb,2\nc,3")
    rows = """SELECT ARRAY[j.xmin, s.xmin, o.xmin, t.xmin]::text[]
              FROM jobs j, schedules s, sources o, standings t
              WHERE j.name = 'job.a' AND j.name = ALL(ARRAY[s.job, o.job, t.job])"""
    before, in_flight = site.db.value(rows), site.fire("job.c")

    assert with_sheet("n,name\n4,d\n1,a\n5,b") == {
        "job": ("updated", 2),
        "job.a": ("unchanged", 1),
        "job.b": ("updated", 2),
        "job.c": ("removed", 1),
        "job.d": ("created", 1),
    }
    assert before
    assert site.db.value(rows) == before
    assert site.db.values("SELECT job FROM schedules ORDER BY 1") == ["job.a", "job.b", "job.d"]
    assert site.work(in_flight).output["saw"] == "n3"
    assert [run["job"] for run in site.json("runs", "job")] == ["job.c"]
    assert "+5,b" in site.json("versions", "job.b", "1")["diff"]
    assert {change for change, _ in applied(site.apply()).values()} == {"unchanged"}


def test_a_generated_file_can_become_an_instance_and_back_with_its_memory(site):
    site.job("job.a", steps=QUIET)
    site.json("memory", "job.a", "--set", '{"n": 1}')
    (site.root / "jobs/job.a.yaml").unlink()

    as_instance = site.job(instances=["a", "b"], steps=QUIET)
    site.write("jobs/job.a.yaml", json.dumps({"owner": "o", "steps": QUIET}))
    as_file = site.job(instances=["b"], steps=QUIET)

    assert (applied(as_instance)["job.a"], applied(as_file)["job.a"]) == (
        ("updated", 2),
        ("updated", 3),
    )
    assert site.json("memory", "job.a") == {"n": 1}
    assert [(j["name"], j["instance_of"]) for j in site.json("jobs")] == [
        ("job.a", None),
        ("job.b", "job"),
    ]


def test_a_job_can_gain_lose_and_be_removed_with_its_instances(site):
    clock = {"triggers": [{"every": "1h"}], "steps": QUIET}

    def scheduled(_):
        return site.db.values("SELECT job FROM schedules ORDER BY 1")

    assert scheduled(site.job(**clock)) == ["job"]
    assert scheduled(site.job(instances=["a", "b"], **clock)) == ["job.a", "job.b"]
    with pytest.raises(
        MatinsError, match=r"job has instances, so name one of them, such as job\.a"
    ):
        site.fire()
    assert scheduled(site.job(**clock)) == ["job"]
    site.job(instances=["a"], **clock)
    (site.root / "jobs/job.yaml").unlink()
    assert scheduled(site.apply()) == site.json("jobs") == []


def test_only_the_jobs_that_use_a_shared_var_get_a_version_when_it_changes(site):
    site.config(vars={"stage": "staging", "region": "eu"})
    site.job("plain", steps=QUIET)
    site.job(steps=[write("say", "{{ vars.stage }}")])
    site.config(vars={"stage": "staging", "region": "us"})
    assert applied(site.apply()) == {"job": ("unchanged", 1), "plain": ("unchanged", 1)}
    in_flight = site.fire()

    site.config(vars={"stage": "production"})

    assert applied(site.apply()) == {"job": ("updated", 2), "plain": ("unchanged", 1)}
    site.work(in_flight)
    site.run([])
    assert texts(site) == ["staging", "production"]
    assert '-stage: "staging"\n+stage: "production"' in site.json("versions", "job", "1")["diff"]


def test_an_edit_a_rollback_and_an_export_are_of_the_whole_file(site):
    site.write("all.csv", "name\na\nb\n")
    site.job(instances="all.csv", steps=QUIET)
    site.command("matins", "apply")
    draft = edits.draft_of(site.app, "job")

    edits.save(
        site.app,
        "job",
        draft.model_copy(update={"includes": {"all.csv": "name\na\nc\n"}}),
        by="ann",
    )

    assert list(switches(site)) == ["job.a", "job.c"]
    assert {each.change for each in site.apply()} == {"kept"}
    assert "job.a has no file of its own. Do that to job." in error_of(site, "rollback", "job.a")
    assert site.json("export") == ["all.csv"]
    site.json("rollback", "job")
    assert [(j["name"], j["version"]) for j in site.json("jobs")] == [("job.a", 1), ("job.b", 2)]


@pytest.fixture
def fleet(site):
    tags = ["billing", "{{ vars.tier }}"]
    instances = {"a": {"tier": "gold"}, "b": {"tier": "free"}, "off": {"tier": "gold", "on": False}}
    site.job("job.other", tags=["gold"], steps=QUIET)
    enabled = "{{ vars.on | default(true) }}"
    clock = [{"cron": "0 0 * * *"}]
    site.job(instances=instances, tags=tags, enabled=enabled, triggers=clock, steps=QUIET)


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        (["job"], ["job.a", "job.b"]),
        (["--tag", "gold"], ["job.a", "job.other"]),
        (["--tag", "gold", "--tag", "billing"], ["job.a"]),
        (["job", "--tag", "gold,billing"], ["job.a"]),
    ],
)
def test_commands_select_by_job_and_by_tag_and_never_by_prefix(site, fleet, selection, names):
    def jobs_in(*command):
        return sorted({each["job"] for each in site.json(*command)} - {"job", "job.off"})

    assert jobs_in("run", *selection) == names
    site.json("run", "job.other", "--key", "another")
    assert jobs_in("runs", *selection) == names
    assert [j["name"] for j in site.json("jobs", *selection) if j["enabled"]] == names
    for on, off in (("pause", "resume"), ("halt", "unhalt")):
        site.json(on, *selection)
        assert [name for name, on in switches(site).items() if on and name != "job.off"] == names
        site.json(off, *selection)
        assert not any(switches(site).values())
    site.json("mute", *selection, "--for", "1h")
    assert [j["name"] for j in site.json("jobs") if j["muted_until"] and j["enabled"]] == names
    assert jobs_in("audit", *selection) == names
    days = ("--from", "2026-01-01", "--to", "2026-01-02")
    assert jobs_in("backfill", *selection, *days) == [name for name in names if name != "job.other"]


def test_a_selection_of_nothing_is_refused_with_the_cause(site, fleet):
    assert "no job has the tag 'biling'; did you mean 'billing'?" in error_of(
        site, "halt", "--tag", "biling"
    )
    assert "job must have every tag" in error_of(site, "halt", "--tag", "gold", "--tag", "free")
    assert "name a job, or give --tag" in error_of(site, "pause")
    assert "job has instances, so name one" in error_of(site, "memory", "job")
    assert "job has instances, so name one" in error_of(site, "run", "job", "--dry-run")
    assert not any(switches(site).values())


def test_a_new_instance_of_a_halted_job_is_halted_too(site):
    site.job(instances=["a"], steps=QUIET)
    site.json("halt", "job")

    site.job(instances=["a", "b"], steps=QUIET)

    assert site.fire("job.b").reason == "halted"
    site.json("unhalt", "job")
    assert switches(site) == {"job.a": False, "job.b": False}


def test_runs_are_retried_by_tag(site):
    site.job(instances=["a", "b"], tags="{{ instance }}", steps=[{"id": "r", "rule": False}])
    assert [site.run([], job).verdict for job in ("job.a", "job.b")] == ["blocked"] * 2

    assert [run["job"] for run in site.json("retry", "--tag", "a")] == ["job.a"]


def test_a_follower_follows_every_instance_or_its_own(site):
    site.job(instances=["a", "b"], steps=QUIET)
    site.job("all", triggers=[{"job": "job"}], steps=QUIET)
    site.job("own", instances=["a", "b"], triggers=[{"job": "job.{{ instance }}"}], steps=QUIET)

    site.run([], "job.b")
    admit_chained(site.app)

    assert sorted((r.job, r.event["job"]) for r in site.runs()[1:]) == [
        ("all", "job.b"),
        ("own.b", "job.b"),
    ]


def test_a_disabled_job_never_runs_and_its_firings_say_so(site):
    job = {
        "triggers": [{"every": "1h"}, {"file": "inbox"}],
        "steps": QUIET,
        "review_by": "2020-01-01",
    }
    event = {"trigger": "webhook", "event": {"id": "e1"}}
    site.job(enabled=False, **job)

    assert [site.fire().reason, site.fire(**event).reason] == ["disabled"] * 2
    assert site.db.values("SELECT job FROM schedules UNION SELECT job FROM sources") == []
    assert "disabled" in site.command("matins", "jobs").stdout
    assert "`enabled: false`" in error_of(
        site, "backfill", "job", "--from", "2026-01-01", "--to", "2026-01-02"
    )
    site.job(**job)
    assert site.fire(**event).state == "queued"


@pytest.mark.parametrize("overlap", ["skip", "replace"])
def test_clocks_with_different_inputs_each_run_for_a_slot_that_they_share(site, overlap):
    clocks = [{"every": "1h", "jitter": 0, "input": {"mode": mode}} for mode in ("quick", "full")]
    site.job(triggers=clocks, overlap=overlap, steps=[write("say", "{{ input.mode }}")])
    site.db.execute("UPDATE schedules SET next_slot = next_slot - interval '1h', due_at = now()")

    fire_due(site.app)

    assert [site.work(run).verdict for run in site.runs()] == ["acted"] * 2
    assert sorted(texts(site)) == ["full", "quick"]
    slot = site.runs()[0].slot.isoformat()
    assert site.json("backfill", "job", "--from", slot, "--to", slot, "--dry-run") == []
    earlier = site.json("backfill", "job", "--from", "2026-01-01 00:00", "--to", "2026-01-01 00:00")
    assert len({run["key"] for run in earlier}) == 2


def test_a_single_clock_keeps_its_slot_as_the_key_whatever_its_input(site):
    site.job(triggers=[{"every": "1h", "input": [1], "jitter": 0}], steps=QUIET)
    site.db.execute("UPDATE schedules SET next_slot = next_slot - interval '1h', due_at = now()")

    fire_due(site.app)

    (run,) = site.runs()
    assert (run.input, site.fire(slot=run.slot).id) == ([1], run.id)


def test_an_instance_can_be_tried_replayed_and_tested(site):
    site.config(vars={"stage": "staging"})
    site.job(
        instances={"a": {"n": 1}}, agent={"goal": "{{ instance }} {{ vars.n }} {{ vars.stage }}"}
    )
    script = [call("look"), finish("no-op")]
    site.run(script, "job.a")

    assert "a 1 staging" in str(site.json("run", "job.a", "--dry-run")["prompts"])
    assert site.json("replay", "job.a")["passed"]
    for given, stage in ((None, "staging"), ({"stage": "test"}, "test")):
        with Sandbox(site.root, vars=given) as sandbox:
            assert f"a 1 {stage}" in sandbox.run("job.a", script).requests[0].prompt


def test_an_agent_function_and_a_messages_template_see_the_vars(site, room):
    site.write(
        "skills/own.py",
        """
        from matins import skill

        @skill.agent
        def own(ctx):
            return f"{ctx.instance} {ctx.vars}"
        """,
    )
    notify = {"when": "always", "template": "{{ instance }}/{{ vars.n }}: {{ headline }}"}
    site.job(instances={"a": {"n": 1}}, agent={"function": "own", "skills": []}, notify=notify)

    site.run([], "job.a")

    site.deliver()
    assert room.said("text") == ["a/1: a {'n': 1}"]


@pytest.mark.parametrize("selection", [["job"], ["--tag", "billing"]])
def test_a_halt_reaches_the_runs_of_an_instance_that_has_been_removed(site, selection):
    site.job(instances=["a", "b"], tags=["billing"], steps=[write("say")])
    run = site.fire("job.a")
    site.job(instances=["b"], tags=["billing"], steps=[write("say")])

    site.json("halt", *selection)

    assert (site.work(run).reason, texts(site)) == ("halted", [])


def test_one_that_comes_back_is_not_paused_if_its_job_was_resumed_meanwhile(site):
    site.job(instances=["a", "b"])
    site.json("pause", "job")
    site.job(instances=["b"])

    site.json("resume", "job")
    site.job(instances=["a", "b"])

    assert not any(switches(site).values())


def test_an_edit_keeps_the_vars_that_were_applied_and_then_follows_them(site):
    def now():
        job = site.app.versions.current(site.db, "job").job
        return job.vars["stage"], job.agent.goal

    site.config(vars={"stage": "production"})
    site.job(agent={"goal": "Check {{ vars.stage }}", "skills": []})
    site.config(vars={"stage": "staging"})
    draft = edits.draft_of(site.app, "job")
    source = draft.source.replace("Check", "Inspect")

    edits.save(site.app, "job", draft.model_copy(update={"source": source}), by="ann")
    assert now() == ("production", "Inspect {{ vars.stage }}")

    assert [applied(site.apply()) for _ in range(2)] == [{"job": ("kept", 3)}] * 2
    assert now() == ("staging", "Inspect {{ vars.stage }}")


def test_a_rollback_of_vars_stands_until_they_change_again(site):
    site.config(vars={"n": 1})
    site.job(agent={"goal": "{{ vars.n }}"})
    site.config(vars={"n": 2})
    site.apply()
    site.json("rollback", "job")

    assert applied(site.apply()) == {"job": ("kept", 3)}
    site.config(vars={"n": 3})
    assert applied(site.apply()) == {"job": ("updated", 4)}


@pytest.mark.parametrize("before", [[{"input": "full"}, {}], [{"input": "deep"}]])
def test_a_backfill_repeats_no_slot_after_the_clocks_inputs_have_changed(site, clock, before):
    def backfilled(*inputs):
        triggers = [{"cron": f"0 {3 + n} * * *"} | each for n, each in enumerate(inputs)]
        site.job(triggers=triggers, steps=QUIET)
        site.json("backfill", "job", "--from", "2027-02-27", "--to", "2027-02-28")
        return sorted(run.slot.hour for run in site.runs())

    backfilled(*before)

    assert backfilled({"input": "deep"}, {}) == [3, 3, 4, 4]


def test_a_run_of_a_job_that_is_now_disabled_is_not_retried(site):
    site.job()
    run = site.run([finish("blocked", "No access.")])
    site.job(enabled=False)

    assert "`enabled: false`" in error_of(site, "retry", run.id)


def test_apply_says_which_jobs_it_has_turned_off(site):
    site.config(vars={"on": True})
    site.job(instances=["a", "b"], enabled="{{ vars.on }}", steps=QUIET)
    site.config(vars={"on": False})

    said = [site.command("matins", "apply").stderr for _ in range(2)]

    assert ["will not run: job.a, job.b" in each for each in said] == [True, False]


def test_retry_takes_a_jobs_name(site):
    site.job(instances=["a", "b"])
    run = site.run([finish("blocked", "No access.")], "job.a")

    assert [each["id"] for each in site.json("retry", "job")] == [run.id]
