"""The files that skills return."""

from datetime import timedelta
from decimal import Decimal

import pytest

from matins import File
from matins.db.system import history
from matins.redaction import conceal
from matins.testing import call, finish
from tests.support.findings import found, told
from tests.support.services import Mailbox

SKILLS = """
import json, time
from pathlib import Path
from matins import Context, File, SkillError, skill

@skill.read
def export(text: str = "a,b", name: str = "rows.csv", times: int = 1):
    return {"rows": 1, "all": [File(name, text.encode() * times + bytes([255, 0]))]}

@skill.write
def archive(times: int = 1):
    return File("archive.bin", b"x" * times)
"""
FINDS = finish("no-op", findings=[found("orders")])


@pytest.fixture(autouse=True)
def _skills(site):
    site.write("skills/exports.py", SKILLS)
    site.job(agent={"skills": ["export", "archive", "notify"]})


def test_the_model_sees_its_name_and_size_and_a_person_can_save_it(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site.model.script = [call("export", text="first"), call("export"), FINDS]

    run = site.work(site.claim(site.fire(), after="agent/2.1"))

    assert site.model.requests[-1].results()[1] == {
        "rows": 1,
        "all": [{"file": "rows.csv", "size": 5}],
    }
    assert [(f["name"], f["content_type"]) for f in site.json("files", run.id)] == [
        ("rows.csv", "text/csv")
    ]
    site.json("files", run.id, "rows.csv")
    assert (tmp_path / "rows.csv").read_bytes() == b"a,b\xff\x00"
    assert "File exists" in site.command("matins", "files", run.id, "rows.csv", check=False).stderr


def test_it_is_attached_to_mail_even_in_a_digest(site, room):
    with Mailbox().serving() as mailbox:
        url = f"smtp://127.0.0.1:{mailbox.port}?starttls=no"
        mail = {"type": "email", "url": url, "from": "m@example.com", "to": "sre@example.com"}
        site.config(channels={"mail": mail}, notify={"to": ["mail"]})

        told(site, room, [call("export"), FINDS])
        site.json("mute", "job", "--for", "1h")
        told(site, room, [call("archive"), call("notify", headline="Report."), finish("acted")])
        site.json("unmute", "job")
        site.deliver()

    attached = [[a.get_filename() for a in mail.iter_attachments()] for _, mail in mailbox.mail]
    assert attached == [["rows.csv"], ["archive.bin"]]


def test_each_items_file_goes_with_the_runs_message(site, room):
    step = {"id": "a", "for_each": "range(12)", "skill": "export"}
    site.job(steps=[step], notify={"when": "always"})

    told(site, room, [])

    assert [file["name"] for file in room.messages[0]["files"]] == ["rows.csv"] * 10
    assert "2 more files: see `matins files" in room.messages[0]["text"]


def test_past_the_size_limit_a_read_fails_and_a_write_stands(site):
    run = site.run(
        [call("export", times=2**21), call("archive", times=6 * 2**20), finish("blocked")]
    )

    read, wrote = site.model.requests[-1].results()
    assert "over the limit of 5 MiB. Make them smaller, or raise" in read["error"]
    assert wrote["note"].startswith("The write was made.")
    assert site.json("files", run.id) == []


def test_a_secret_in_it_is_masked_and_it_is_pruned_with_its_run(site):
    conceal("a-secret-in-a-file")
    site.run(
        [
            call("export", text="a-secret-in-", times=1),
            call("export", name="b", text="a-secret-in-a-file"),
            FINDS,
        ]
    )

    stored = site.db.values("SELECT content FROM files ORDER BY name")
    assert stored == [b"[masked secret]\xff\x00", b"a-secret-in-\xff\x00"]
    history.prune_batch(site.db, timedelta(), 100)
    assert site.db.value("SELECT count(*) FROM files") == 0


@pytest.mark.parametrize("name", ["../a.csv", "a/b", ".env", "", "a\nb", "x" * 101])
def test_a_name_that_is_no_plain_file_name_is_refused(name):
    with pytest.raises(ValueError, match="cannot name a file"):
        File(name, "")


def test_a_csv_keeps_text_as_text():
    rows = [
        {"=name": "=1+1", "n": -5},
        {"=name": " @SUM(A1)", "n": Decimal("-1.5"), "more": 'é;"x"\n-2'},
    ]

    assert File.csv("a.csv", rows).content.decode().split("\r\n") == [
        '\ufeff"\'=name","n","more"',
        '"\'=1+1",-5,""',
        '"\' @SUM(A1)",-1.5,"é;""x""\n-2"',
        "",
    ]
