import pytest

from matins.testing import call, finish
from matins_worker.check import check_workspace
from matins_worker.skills.folders import load_folders

GOOD = "---\nname: triage\ndescription: Sort an alert by severity.\n---\nTHE BODY\n"


@pytest.mark.parametrize(
    ("text", "name", "description", "warning"),
    [
        (GOOD, "triage", "Sort an alert by severity.", None),
        ("\ufeff" + GOOD.replace("\n", "\r\n"), "triage", "Sort an alert by severity.", None),
        (
            GOOD.replace("name:", "meta: {a: [1]}\nextra: 2\nname:"),
            "triage",
            "Sort an alert by severity.",
            None,
        ),
        (
            GOOD.replace("Sort", "Use when: sort"),
            "triage",
            "Use when: sort an alert by severity.",
            "not valid YAML",
        ),
        (
            GOOD.replace("triage", "Alert Triage!"),
            "Alert-Triage",
            "Sort an alert by severity.",
            "listed as",
        ),
        (GOOD.replace("triage", "告警"), "folder", "Sort an alert by severity.", "listed as"),
        ("# Triage\n\nSort alerts.", "folder", "Triage Sort alerts.", "no `description`"),
    ],
)
def test_a_folder_loads_leniently(tmp_path, text, name, description, warning):
    (manifest := tmp_path / "folder/SKILL.md").parent.mkdir()
    manifest.write_bytes(text.encode())

    found = load_folders(tmp_path, [manifest], 2**20)

    assert {s.name: s.description for s in found.skills.values()} == {name: description}
    assert warning in found.warnings[0].message if warning else found.warnings == []


def test_none_is_skipped_or_replaced_silently(site):
    texts = {"a": GOOD, "copy": GOOD, "empty": "", ".hidden": GOOD.replace("triage", "unseen")}
    texts |= {"b": GOOD.replace("triage", "notify"), "c": GOOD.replace("triage", "triage_script")}
    for folder, text in texts.items():
        site.write(f"skills/{folder}/SKILL.md", text)
    site.write("skills/a/scripts/run.sh", "")
    (site.root / "skills/a/loop").symlink_to("..")
    (site.root / "skills/link").mkdir()
    (site.root / "skills/link/SKILL.md").symlink_to("../probes.py")

    listed = site.json("skills")

    files = {skill["name"]: skill["file"] for skill in listed["skills"]}
    names = ("triage", "triage_script", "copy", "unseen", "b", "c")
    assert [files[name].split("/")[0] for name in names] == ["a", "a", "copy", ".hidden", "b", "c"]
    assert files["notify"] is None
    reported = [
        [each["file"].split("/")[1] for each in listed[kind]] for kind in ("warnings", "problems")
    ]
    assert reported == [["b", "c", "copy"], ["empty", "link"]]


@pytest.fixture
def triage(site):
    site.write("skills/triage/SKILL.md", GOOD)
    site.write("skills/triage/references/levels.md", "x" * 20_001)
    site.write("skills/triage/scripts/echo.py", "import sys; print(sys.argv[1:])")
    site.write("private.txt", "PRIVATE")
    (site.root / "skills/triage/link").symlink_to(site.root / "private.txt")


def test_the_body_and_files_load_on_demand_and_only_from_inside(site, triage):
    site.job()
    outside = ["../../private.txt", str(site.root / "private.txt"), "link", "\0"]
    long = "references/levels.md"
    calls = [call("triage"), call("triage", file=long), call("triage", file=long, offset=20_000)]

    site.run([calls + [call("triage", file=name) for name in outside], finish("no-op")])

    first, last = site.model.requests
    body, start, rest, *refused = last.results()
    assert "THE BODY" not in str(first.body)
    assert "triage_script" not in first.tools
    assert ("THE BODY" in body["text"], long in body["files"]) == (True, True)
    assert (start["next_offset"], rest) == (20_000, {"text": "x"})
    assert ["no file" in result["error"] for result in refused] == [True] * 4


def test_skills_call_tries_one_alone(site):
    assert site.json("skills", "call", "ask", "--args", '{"text": "hi"}')["result"] == {"number": 1}
    refused = site.command("matins", "skills", "call", "keyed", check=False)

    assert (refused.returncode, "topic: Field required" in refused.stderr) == (1, True)
    assert site.runs() == []


def test_check_warns_of_a_thin_description(site):
    source = 'from matins import skill\n@skill.read\ndef {}():\n    """{}"""\n'
    site.write(
        "skills/probes.py",
        source.format("thin", "Does it.") + source.format("fine", "查询服务的健康状况"),
    )

    (warning,) = check_workspace(site.settings).warnings

    assert warning.startswith("skills/probes.py: the description of thin is too thin")
