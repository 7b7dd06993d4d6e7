"""Prompts in files, a job's versions, and going back to one."""

import pytest

from matins.definitions.job_files import load_jobs
from matins.testing import finish


def prompt(site, text):
    site.write("prompts/goal.md", text)
    return [
        c.change
        for c in site.job(
            agent={"goal": {"file": "prompts/goal.md"}, "skills": []}, overlap="queue"
        )
    ]


def goal_of(site, run):
    site.model.script = [finish("no-op")]
    site.work(run)
    return site.model.requests[-1].messages[1]["content"].splitlines()[0].removeprefix("Your job: ")


def test_a_prompt_file_is_part_of_the_version_that_a_run_keeps(site):
    prompt(site, "\ufeffCheck {{ job }}.\r\n")
    old = site.fire()

    assert prompt(site, "Check nothing.\n") == ["updated"]

    assert [goal_of(site, run) for run in (old, site.fire())] == ["Check job.", "Check nothing."]
    diff = site.command("matins", "versions", "job", "1").stdout
    assert diff.endswith(
        "+++ prompts/goal.md (v2)\n@@ -1 +1 @@\n-Check {{ job }}.\n+Check nothing.\n"
    )


def test_a_rollback_stands_until_the_file_changes_or_is_forced(site):
    for text in ("One.", "Two.", "Three."):
        prompt(site, text)

    assert site.json("rollback", "job") == {
        "job": "job",
        "version": 4,
        "change": "restored",
        "instance_of": None,
    }
    site.json("rollback", "job")
    assert "stays rolled back" in site.command("matins", "apply").stderr

    assert goal_of(site, site.fire()) == "One."
    assert [(v["version"], v["restores"]) for v in site.json("versions", "job")][:3] == [
        (5, 1),
        (4, 2),
        (3, None),
    ]
    assert "no earlier version" in site.command("matins", "rollback", "job", check=False).stderr
    assert site.json("apply", "--force")[0]["change"] == "updated"
    site.json("rollback", "job", "2")
    assert prompt(site, "Two.") + prompt(site, "Three.") == ["updated", "updated"]


def test_a_rollback_brings_back_the_triggers_but_never_a_loop(site):
    site.job("first")
    site.job(triggers=[{"every": "1d"}])
    site.job(triggers=[{"job": "first"}])
    site.job()
    site.job("first", triggers=[{"job": "job"}])

    assert "makes a loop" in site.command("matins", "rollback", "job", check=False).stderr
    assert (
        "has versions 1 to 3" in site.command("matins", "rollback", "job", "9", check=False).stderr
    )
    site.json("rollback", "job", "1")
    assert site.json("jobs")[1]["next_slot"]


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("../matins.yaml", "must be inside prompts/"),
        ("/etc/hostname", "must be inside prompts/"),
        ("gaol.md", "did you mean 'prompts/goal.md'?"),
    ],
)
def test_a_prompt_that_cannot_be_used_is_named(site, file, words):
    site.write("prompts/goal.md", "{{ inptu }}")
    site.write("jobs/job.yaml", f"owner: me\nagent:\n  goal: {{file: {file}}}")

    (problem,) = load_jobs(site.settings)[1]

    assert (problem.line, words in problem.message) == (3, True)
