"""The scripts of SKILL.md folders."""

import pytest

from matins.testing import call, finish

MANIFEST = """---
name: audit
description: Audit the project.
---
Run `python ${CLAUDE_SKILL_DIR}/scripts/scan.py`, and then `python scripts/own.py`.
Its source is at https://example.com/main/scripts/own.py
"""
CWD = "import os; print(os.getcwd(), end='')"
FAILS = "echo ran >> ledger; echo 'disk full' >&2; exit 1"


@pytest.fixture
def folder(site):
    site.write("skills/audit/SKILL.md", MANIFEST)
    site.write("skills/audit/scripts/fails.sh", FAILS)
    return site.root / "skills/audit"


def script(name, **fields):
    return call("audit_script", script=name, **fields)


def results(site, *calls, **fields):
    site.job(**{"agent": {"skills": ["audit", "audit_script"]}} | fields)
    site.run([*calls, finish("no-op")])
    return site.model.requests[-1].results()


def test_a_script_is_a_write_and_no_shell_reads_its_arguments(site, folder):
    site.write(folder / "scripts/echo.py", "import sys; print(sys.argv[1:])")

    ran, refused = results(site, script("scripts/echo.py", args=["$(id); x"]), script("SKILL.md"))

    assert ran == {"exit_status": 0, "stdout": "['$(id); x']\n", "stderr": ""}
    assert "SKILL.md is no script" in refused["error"]
    (run,) = site.runs()
    assert [write.state for write in site.writes(run)] == ["done", "refused"]


def test_it_runs_in_the_folder_that_its_instructions_imply(site, folder):
    for name in ("scan", "own"):
        site.write(folder / f"scripts/{name}.py", CWD)
    calls = [
        script("${CLAUDE_SKILL_DIR}/scripts/scan.py"),
        script("scripts/own.py"),
        script("scripts/own.py", cwd="workspace"),
    ]

    folders = [result["stdout"] for result in results(site, *calls)]

    assert folders == [str(site.root), str(folder), str(site.root)]


def test_it_runs_wherever_it_is_in_the_folder_and_however_it_imports(site, folder):
    files = {
        "top.py": "from core.words import HI; print(HI)",
        "scripts/sibling.py": "import helper; print(helper.HI)",
        "scripts/relative.py": "from .helper import HI; print(HI)",
        "bin/bare": "#!/usr/bin/env bash\npython -c 'import matins; print(\"hi\")'",
    }
    helpers = dict.fromkeys(("core/words.py", "scripts/helper.py"), "HI = 'hi'")
    for name, source in (files | helpers).items():
        site.write(folder / name, source)

    assert [result.get("stdout") for result in results(site, *map(script, files))] == ["hi\n"] * 4


def test_a_missing_interpreter_is_named_and_nothing_outside_the_folder_runs(site, folder):
    site.write(folder / "a.ps1", "#!/usr/bin/env no-such-shell\n")

    missing, *absent = results(site, *map(script, ("a.ps1", "../probes.py", "dry/a.ps1")))

    assert missing["error"] == "a.ps1 needs the program no-such-shell, which is not on the PATH."
    assert ["no file" in result["error"] for result in absent] == [True, True]


def test_one_that_fails_is_no_success_and_is_not_run_again_until_a_retry(site, folder):
    agent = {"skills": ["audit_script"], "requires": ["audit_script"]}
    failing = script("scripts/fails.sh")

    first, second = results(site, failing, script("./scripts/fails.sh", cwd="skill"), agent=agent)[
        :2
    ]

    (run,) = site.runs()
    assert first["error"] == "fails.sh exited with status 1: disk full"
    assert second["error"].startswith("Not run again: this very call has failed")
    assert (run.verdict, run.reason) == ("blocked", "missing_evidence")
    assert run.headline.startswith("audit_script failed: ")
    assert (folder / "ledger").read_text() == "ran\n"


def test_another_scripts_success_does_not_hide_it(site, folder):
    site.write(folder / "scripts/own.py", CWD)

    results(site, script("scripts/fails.sh"), script("scripts/own.py"))

    assert site.runs()[0].reason == "partial"


def test_reading_the_instructions_is_no_evidence(site, folder):
    results(site, call("audit"), script("scripts/fails.sh"))

    assert site.runs()[0].reason == "missing_evidence"


def test_a_step_whose_script_fails_ends_at_once_and_a_retry_runs_it_again(site, folder):
    site.job(steps=[{"id": "a", "skill": "audit_script", "with": {"script": "scripts/fails.sh"}}])

    run = site.run([])
    assert (run.state, run.reason, run.attempts) == ("failed", "skill_error", 1)
    site.write(folder / "scripts/fails.sh", "echo mended >> ledger")
    site.json("retry", run.id)

    assert (site.work(run).verdict, (folder / "ledger").read_text()) == ("acted", "ran\nmended\n")


def test_a_job_may_declare_the_scripts_reads(site, folder):
    site.write(folder / "scripts/own.py", CWD)
    failing = script("scripts/fails.sh")

    results(site, failing, failing, script("scripts/own.py"), read_only=["audit_script"])

    (run,) = site.runs()
    assert (run.verdict, site.writes(run)) == ("no-op", [])
    assert (folder / "ledger").read_text() == "ran\nran\n"
