"""The command as a person at a terminal has it: its help, completion and progress."""

import os
import pty
import re
import subprocess
from contextlib import contextmanager, suppress

import pytest
import typer.main
from rich.console import Console

from matins_cli import output
from matins_cli.main import app
from tests.support.flows import look
from tests.support.site import BIN, command
from tests.support.waiting import wait_for


@contextmanager
def on_a_terminal(site, *arguments):
    """The process, and a function that waits until its standard error has shown some text."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    env = os.environ | site.settings.environment() | {"TERM": "xterm", "COLUMNS": "200"}
    shown = bytearray()

    def screen():
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown.extend(chunk)
        return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode(errors="replace"))

    streams = {"stdout": subprocess.PIPE, "stderr": theirs, "text": True}
    with subprocess.Popen([BIN / "matins", *arguments], env=env, **streams) as process:
        os.close(theirs)
        try:
            yield process, lambda text: wait_for(lambda: text in screen(), screen)
        finally:
            process.kill()
            os.close(ours)


def test_help_lists_every_command_once_under_a_heading():
    text = command("matins", "--help").stdout

    listed = re.findall(r"^  ([a-z]+)  +[A-Z]", text, re.M)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    assert re.search(r"^Run jobs:\n  run ", text, re.M)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("matins sp", ["spend"]),
        ("matins pause ex", ["exports"]),
        ("matins run exports.g", ["exports.globex"]),
        ("matins spend --tag b", ["billing"]),
    ],
)
def test_bash_completes_commands_jobs_instances_and_tags(site, typed, offered):
    site.job("exports", instances=["acme", "globex"], tags=["billing", "eu"])
    script = f"""eval "$(matins --show-completion; :)"
        COMP_WORDS=({typed}); COMP_CWORD={len(typed.split()) - 1}
        _matins_completion matins; echo "${{COMPREPLY[@]}}" """
    env = os.environ | {"MATINS_WORKSPACE": str(site.root), "PATH": f"{BIN}:{os.environ['PATH']}"}

    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)

    assert done.stdout.split() == offered, done.stderr


def test_a_wait_shows_how_far_the_run_has_got_and_leaves_the_json_clean(site):
    site.job(steps=[look("first"), look("second")])
    gate = site.world.hold("second")

    with on_a_terminal(site, "run", "job", "--wait", "--json") as (process, shows):
        shows("queued")
        with site.working_on(*site.runs()):
            shows("running · calls: 1, the last to look")
            gate.open()

        assert (process.stdout.read().lstrip()[0], process.wait()) == ("{", 0)


def test_a_backfill_counts_its_runs_as_they_end(site):
    site.job(triggers=[{"every": "1d"}], steps=[{"id": "r", "rule": "slot.day != 3"}])
    days = ("--from", "2026-01-01", "--to", "2026-01-03")

    with on_a_terminal(site, "backfill", "job", *days, "--wait") as (process, shows):
        shows("0/3 3 queued")
        first, *rest = site.runs()
        site.work(first)
        shows("1/3 1 no-op, 2 queued")
        for run in rest:
            site.work(run)

        assert process.wait() == 3


def test_a_replay_counts_its_runs(site):
    site.job(steps=[look("look")])
    for _ in range(2):
        site.run([])

    with on_a_terminal(site, "replay", "job") as (process, shows):
        shows("/2 Replaying")
        assert process.wait() == 0


@pytest.mark.parametrize(("width", "spare"), [(200, True), (30, False), (10, False)])
def test_a_narrow_terminal_loses_spare_columns_and_no_part_of_a_cell(
    monkeypatch, capsys, width, spare
):
    monkeypatch.setattr(output, "_console", lambda: Console(width=width))

    row = ("exports.customer-05", "billing@example.com", "100%", "active")
    output.table(("JOB", "OWNER", "NO-OPS", "STATE"), [row], spare=["OWNER"])

    line = capsys.readouterr().out.splitlines()[1]
    assert line.split() == [cell for cell in row if spare or "@" not in cell]
