"""Jobs that fire when another ends."""

from matins.maintenance.triggers import admit_chained
from matins.testing import call, finish

STEPS = [{"id": "see", "skill": "look"}, {"id": "act", "skill": "resend"}]


def follow(site, name, upstream, **fields):
    site.job(name, triggers=[{"job": upstream, "if": fields.pop("condition", None)}], **fields)


def followers(site):
    admit_chained(site.app)
    return [run for run in site.runs() if run.trigger == "job"]


def test_each_follower_of_a_verdict_gets_the_output_as_its_input(site):
    site.job(agent={"schema": {"type": "object"}})
    follow(site, "always", "job")
    follow(site, "on-acted", {"name": "job", "verdict": "acted"})
    follow(site, "on-trouble", {"name": "job", "verdict": ["blocked", "failed"]})

    acted = site.run([call("resend"), finish("acted", details={"n": 1})])
    blocked = site.run([finish("blocked", "Stuck.")])

    found = {run.job: (run.event["type"], run.event["run"], run.input) for run in followers(site)}
    assert found == {
        "always": ("acted", acted.id, {"n": 1}),
        "on-acted": ("acted", acted.id, {"n": 1}),
        "on-trouble": ("blocked", blocked.id, {"headline": "Stuck.", "details": None}),
    }
    assert len(followers(site)) == 3


def test_a_step_fires_its_follower_once_though_its_run_is_resumed(site):
    site.job(steps=STEPS)
    follow(site, "after-step", {"name": "job", "step": "see"}, condition="input.saw == 'look'")
    follow(site, "after-job", "job")
    run = site.fire()

    site.claim(run, after="resend")
    assert [(run.job, run.state) for run in followers(site)] == [("after-step", "queued")]
    site.work(run)

    assert [(run.job, run.event["step"]) for run in followers(site)] == [
        ("after-step", "see"),
        ("after-job", None),
    ]
    assert followers(site)[1].input == {"number": 1}


def test_a_followers_full_backlog_holds_up_nobody_and_loses_nothing(site):
    site.app.settings = site.settings.replace(max_backlog=1)
    site.job(steps=STEPS[:1])
    follow(site, "slow", "job", steps=STEPS[:1])

    first, second = (site.work(site.fire()) for _ in range(2))
    (only,) = followers(site)
    site.work(only)

    assert [run.event["run"] for run in followers(site)] == [first.id, second.id]


def test_loops_and_unknown_jobs_are_refused_with_their_lines(site):
    def write(name, upstream):
        text = f"owner: me\ntriggers:\n  - job: {upstream}\nsteps: [{{id: see, skill: look}}]"
        site.write(f"jobs/{name}.yaml", text)

    for name, upstream in {
        "a": "b",
        "b": "a",
        "c": "c",
        "d": "aa",
        "e": "{name: a, step: se}",
    }.items():
        write(name, upstream)

    assert site.command("matins", "apply", check=False).stderr.splitlines() == [
        "error: jobs/a.yaml:3: this makes a loop (a -> b -> a); remove one link",
        "error: jobs/b.yaml:3: this makes a loop (b -> a -> b); remove one link",
        "error: jobs/c.yaml:3: this makes a loop (c -> c); remove one link",
        "error: jobs/d.yaml:3: there is no job 'aa'; did you mean 'a'?",
        "error: jobs/e.yaml:3: a has no step 'se'; did you mean 'see'?",
    ]
