"""The everyday skills that stay on the worker's machine: files and commands."""

import os
import sys

import psutil

from matins.testing import call, finish
from tests.support.everyday import results
from tests.support.waiting import still_running, wait_for


def test_a_file_is_read_in_pages_or_from_its_end(site):
    site.config(skills={"files": {"folders": ["logs"]}})
    site.write("logs/one-line.txt", "a" + "é" * 60)
    with (site.root / "logs/app.log").open("wb") as log:
        log.seek(10 << 30)  # Sparse, and far more than a host could hold.
        log.write(b"\n" + b"".join(b"line %d\n" % n for n in range(10_000)))

    end, capped, first, second, binary = results(
        site,
        call("read_file", path="logs/app.log", last_lines=2),
        call("read_file", path="logs/app.log", last_lines=500, max_bytes=105),
        call("read_file", path="logs/one-line.txt", max_bytes=100),
        call("read_file", path=str(site.root / "logs/one-line.txt"), offset=99),
        call("read_file", path="logs/app.log"),
    )

    assert (end["text"], end["next_offset"]) == ("line 9998\nline 9999\n", None)
    assert capped["text"].splitlines() == [f"line {n}" for n in range(9990, 10_000)]
    assert (first["next_offset"], second["next_offset"], first["size"]) == (99, None, 121)
    assert first["text"] + second["text"] == "a" + "é" * 60
    assert binary == "logs/app.log is not UTF-8 text."


def test_only_regular_files_under_the_folders_are_read_or_listed(site):
    site.config(skills={"files": {"folders": ["reports"]}})
    for path in ("reports/a.csv", "reports/old/b.csv", "reports-private/c.csv"):
        site.write(path, "text")
    (site.root / "reports/link.csv").symlink_to("../reports-private/c.csv")
    os.mkfifo(site.root / "reports/pipe")
    os.utime(site.root / "reports/a.csv", (0, 86_400))
    outside = ("reports/link.csv", "reports/../reports-private/c.csv", "reports-private/none")

    *refused, pipe, missing, above, listing, matching = results(
        site,
        *(call("read_file", path=path) for path in (*outside, "reports/pipe", "reports/none")),
        call("list_files", path="reports/.."),
        call("list_files", path="reports"),
        call("list_files", path="reports", pattern="*.csv"),
    )

    assert [*refused, above] == [
        f"{path} is outside the allowed folders: reports." for path in (*outside, "reports/..")
    ]
    assert "not a regular file" in pipe
    assert missing == "Cannot read reports/none: No such file or directory."
    assert [each["path"] for each in listing["files"]] == ["reports/old", "reports/a.csv"]
    assert matching["files"] == [
        {"path": "reports/a.csv", "type": "file", "size": 4, "modified": "1970-01-02T00:00:00Z"}
    ]


def command(*run, **fields):
    return {"run": run, "description": "A command that a test has made."} | fields


def test_a_command_takes_only_the_arguments_that_are_allowed(site):
    parameters = {"text": {"pattern": "[^!]*"}, "size": {"choices": ["1", "2"], "default": "1"}}
    show = command("printf", "%s|", "{text}", "-n={size}", "{other}", parameters=parameters)
    fails = command(sys.executable, "-c", "exit('inactive')")
    commands = {"show": show, "fails": fails, "absent": command("no-such-program")}
    site.config(skills={"commands": {n: c | {"read_only": True} for n, c in commands.items()}})
    wrong = [{"text": t} for t in ("--help", "", "a!", "a\nb")] + [{"text": "a", "size": 3}, {}]

    plain, sized, failed, absent, *refused = results(
        site,
        call("run_show", text="$HOME; * {size}"),
        call("run_show", text=5, size=2),
        call("run_fails"),
        call("run_absent"),
        *(call("run_show", **arguments) for arguments in wrong),
    )

    assert plain == {"exit_status": 0, "stdout": "$HOME; * {size}|-n=1|{other}|", "stderr": ""}
    assert sized["stdout"] == "5|-n=2|{other}|"
    assert (failed["exit_status"], failed["stderr"]) == (1, "inactive\n")
    assert absent.startswith("The program no-such-program is not on this worker")
    assert [error[:13] for error in refused] == ["Bad arguments"] * len(wrong)


def test_a_command_is_a_write_that_is_not_repeated(site):
    site.write("note.sh", 'echo "$1" >> ledger; exit "$1"')
    note = command("./note.sh", "{status}", parameters={"status": {"choices": ["0", "3", "4"]}})
    site.config(skills={"commands": {"note": note}})

    first, again, other = results(site, *(call("run_note", status=n) for n in (3, 3, 4)))
    site.model.script = [call("run_note", status=0), finish("acted")]
    crashed = site.claim(site.fire(), during="run_note")

    assert (first, other) == tuple(f"note.sh exited with status {n}." for n in (3, 4))
    assert again.startswith("Not run again")
    assert site.work(crashed).reason == "unknown_write"
    assert (site.root / "ledger").read_text() == "3\n4\n0\n"


def test_a_command_is_bounded_and_gets_only_the_jobs_secrets(site, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "a-token-for-the-test")
    site.write("hang.sh", "sleep 600 & echo $! > pid; wait")
    commands = {
        "hang": command("./hang.sh", timeout="1s"),
        "loud": command("seq", "300000"),
        "given": command("echo", "${DEPLOY_TOKEN}"),
        "inherited": command("printenv", "DEPLOY_TOKEN"),
    }
    site.config(skills={"commands": {n: c | {"read_only": True} for n, c in commands.items()}})

    hang, loud, given, inherited = results(site, *(call(f"run_{n}") for n in commands), secrets=[])

    pid = int((site.root / "pid").read_text())
    wait_for(lambda: not still_running(p for p in psutil.process_iter() if p.pid == pid))
    assert hang == "It timed out after 1s."
    assert "\n[cut]\n" in loud["stdout"]
    assert given == "skills.commands.given needs DEPLOY_TOKEN: add that to the job's `secrets`."
    assert (inherited["exit_status"], inherited["stdout"]) == (1, "")
