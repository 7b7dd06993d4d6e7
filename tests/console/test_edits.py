"""Editing a job in the console, and what `matins apply` and `matins export` make of that."""

import html
import re
from difflib import ndiff

import pytest

from matins.errors import MatinsError
from matins.operations.revisions import edits
from matins.operations.revisions.drafts import (
    Clock,
    StepFields,
    Timetable,
    change_step,
    change_timetable,
    step_fields,
    timetable,
)
from matins.operations.revisions.edits import Draft
from matins.operations.revisions.merging import merged
from matins.testing import finish
from tests.console.support import words
from tests.support.site import REPOSITORY

FLOW = """\
owner: me  # Ask me first.
triggers:
  - cron: "0 9 * * *"
    dialect: unix
    jitter: 0
  - webhook: {unsigned: true}
steps:
  - id: first
    skill: look
    with: {at: here}

  # Only a draft.
  - id: plan
    ask:
      prompt: {file: prompts/plan.md}

  - id: ok
    approval: Go?
limits: {turns: 3}
"""
DRAFT = Draft(base=1, source=FLOW, includes={"prompts/plan.md": "Plan.\n"})


def changes(draft):
    return [d for d in ndiff(FLOW.splitlines(), draft.source.splitlines()) if d[0] in "+-"]


@pytest.fixture
def admin(site, visitor):
    site.write("jobs/job.yaml", FLOW)
    site.write("prompts/plan.md", "Plan.\n")
    site.json("apply")
    return visitor("admin", "ann")


@pytest.mark.parametrize(
    ("id", "fields", "expected"),
    [
        (
            "plan",
            {"model": "small", "timeout": "5m"},
            ["+     timeout: 5m", "+       model: small"],
        ),
        ("ok", {"needs": "first, plan"}, ["+     needs: [first, plan]"]),
        (
            "ok",
            {"text": "Go: now?"},
            ["-     approval: Go?", "+     approval: 'Go: now?'"],
        ),
        (
            "first",
            {"kind": "rule", "text": "true"},
            ["-     skill: look", "-     with: {at: here}", "+     rule: 'true'"],
        ),
    ],
)
def test_a_change_to_a_step_touches_only_its_own_lines(id, fields, expected):
    assert sorted(changes(change_step(DRAFT, id, StepFields(**fields)))) == sorted(expected)


@pytest.mark.parametrize(
    ("id", "fields", "before", "after"),
    [
        (
            "b",
            {"position": 1},
            "steps:\n- id: a\n  ask: |\n    Fill in:\n    ## Risks\n- id: b\n  ask: Go.\n",
            "steps:\n- id: b\n  ask: Go.\n- id: a\n  ask: |\n    Fill in:\n    ## Risks\n",
        ),
        (
            "agent",
            {"text": "One.\r\nTwo."},
            "# Top.\n---\nagent:\n    goal: One.\n    # No deletes.\n    skills: [a]\n",
            "# Top.\n---\nagent:\n    goal: |-\n      One.\n      Two.\n"
            "    # No deletes.\n    skills: [a]\n",
        ),
        (
            "agent",
            {"text": "One.\nTwo."},
            "agent:\n  goal: One.  # Short.\n",
            'agent:\n  goal: "One.\\nTwo."  # Short.\n',
        ),
        (
            "b",
            {"text": "Two."},
            "steps:\n- &a {id: a, ask: One.}\n- <<: *a\n  id: b\n",
            "steps:\n- &a {id: a, ask: One.}\n- <<: *a\n  id: b\n  ask: Two.\n",
        ),
        (
            "a",
            {"timeout": "5h"},
            "steps:\n- id: a\n  external: {skill: x, with: {on: 2026-02-30}, timeout: 2h}\n",
            "steps:\n- id: a\n  external: {skill: x, with: {on: '2026-02-30'}, timeout: 5h}\n",
        ),
    ],
)
def test_yaml_as_people_write_it_keeps_its_meaning_and_its_shape(id, fields, before, after):
    assert change_step(Draft(base=1, source=before), id, StepFields(**fields)).source == after


@pytest.mark.parametrize(("id", "timeout"), [("a", "1m"), ("b", "")])
def test_what_an_anchor_shares_is_not_changed_through_a_form(id, timeout):
    source = "steps:\n- &a\n  id: a\n  ask: One.\n  timeout: 5m\n- <<: *a\n  id: b\n"

    with pytest.raises(MatinsError, match="Change it in the YAML"):
        change_step(Draft(base=1, source=source), id, StepFields(timeout=timeout))


def test_a_step_moves_with_its_comment():
    moved = change_step(DRAFT, "plan", StepFields(position=3))

    assert moved.source.endswith(
        "    approval: Go?\n\n  # Only a draft.\n  - id: plan\n    ask:\n"
        "      prompt: {file: prompts/plan.md}\nlimits: {turns: 3}\n"
    )
    assert change_step(moved, "plan", StepFields(position=2)) == DRAFT


def test_a_form_that_is_sent_back_as_it_came_changes_nothing():
    includes = {"prompts/plan.md": (REPOSITORY / "prompts/plan.md").read_text()}
    release = Draft(
        base=1, source=(REPOSITORY / "jobs/release.yaml").read_text(), includes=includes
    )

    for id in ("check", "modules", "plan", "work", "build", "notice", "sign_off"):
        fields = step_fields(release, id)
        typed = fields.model_copy(update={"text": fields.text.replace("\n", "\r\n")})
        assert change_step(release, id, typed) == release
    assert change_timetable(DRAFT, timetable(DRAFT)) == DRAFT


def test_clocks_are_changed_added_and_removed_and_other_triggers_stay():
    def with_clocks(*clocks):
        clocks = [Clock(kind=kind, value=value) for kind, value in clocks]
        return sorted(changes(change_timetable(DRAFT, Timetable(timezone="UTC", clocks=clocks))))

    gone = ['-   - cron: "0 9 * * *"', "-     dialect: unix"]
    assert with_clocks(("every", "5m"), ("cron", "")) == sorted([*gone, "+   - every: 5m"])
    assert with_clocks(("cron", "")) == with_clocks() == sorted([*gone, "-     jitter: 0"])
    assert with_clocks(("cron", "* * * * *"), ("cron", "0 9 * * *")) == ["+   - cron: '* * * * *'"]


def test_an_edit_takes_effect_at_once_and_a_run_in_flight_keeps_its_version(site, admin):
    site.job("solo", overlap="queue")
    site.json("apply")
    before = site.fire("solo")

    admin.act("/jobs/solo/steps/agent", "save", base=1, text="Do nothing.", timeout="1m")
    admin.act("/jobs/solo/schedule", "save", base=2, timezone="UTC", kind0="every", value0="1d")

    site.model.script = [finish("no-op")]
    site.work(before), site.work(after := site.fire("solo"))
    assert ["Do nothing." in request.prompt for request in site.model.requests] == [False, True]
    assert (after.time_left.seconds, site.json("jobs")[1]["schedules"]) == (60, ["every 1d"])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("skill: look", "skill: lok", "job.yaml:9: unknown skill 'lok'; did you mean 'look'?"),
        ("at: here", "ta: here", "look has no parameter 'ta'"),
        ("    ask:\n", "    ask:\n      model: big\n", "matins.yaml has no model 'big'"),
        ("id: first", "id: first\n    needs: ok", "wait for each other"),
        ("webhook: {unsigned: true}", "job: job", "makes a loop"),
        ("prompts/plan.md", "../matins.yaml", "must be inside prompts/"),
        ("Go?", "Go: now", "job.yaml:18: not valid YAML"),
        ("Go?", "Use https://me:hunter2@example.com", "it has a secret in it"),
    ],
)
def test_a_faulty_edit_is_refused_by_line_and_what_was_typed_is_kept(
    site, admin, old, new, expected
):
    page = admin.act("/jobs/job/source", "save", base=1, source=FLOW.replace(old, new))

    assert (page.status_code, expected in html.unescape(page.text)) == (400, True)
    assert FLOW.replace(old, new) in html.unescape(page.text)
    assert len(site.json("versions", "job")) == 1


def test_of_two_edits_from_one_version_the_second_is_told_of_the_first(site, admin):
    admin.act("/jobs/job/steps/ok", "save", base=1, text="Go on?")

    page = admin.act("/jobs/job/source", "save", base=1, source=FLOW + "lane: batch\n")

    assert (page.status_code, "ann has stored version 2" in page.text) == (409, True)
    assert "Go on?" in edits.draft_of(site.app, "job").source
    admin.act("/jobs/job/source", "save", base=1, seen=2, source=FLOW + "lane: batch\n")
    assert edits.draft_of(site.app, "job").source == FLOW.replace("Go?", "Go on?") + "lane: batch\n"


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        ("A b c", "a B c", "A B c"),
        ("a c", "a b c d", "a c d"),
        ("a X c", "a X c", "a X c"),
        ("x a b c", "a b c y", "x a b c y"),
        ("a x b c", "a B c", "a x B c"),
        ("a X c", "a Y c", "a <<<<<<< yours X ======= Y >>>>>>> version 2 c"),
        ("a c", "a Y c", "a <<<<<<< yours ======= Y >>>>>>> version 2 c"),
        ("a b c x", "a b c y", "a b c <<<<<<< yours x ======= y >>>>>>> version 2"),
    ],
)
def test_two_edits_are_merged_unless_they_change_the_same_line(mine, theirs, expected):
    def draft(base, words):
        return Draft(base=base, source="{}", includes={"prompt": words.replace(" ", "\n")})

    both = merged(draft(1, "a b c"), draft(1, mine), draft(2, theirs))

    assert " ".join(both.includes["prompt"].split()) == expected
    assert (both.base, both.has_conflict) == (2, "<" in expected)


@pytest.mark.parametrize(
    ("opening", "closing"), [(">\n      ", ""), (">-\n      ", ""), ("", ""), ('"', '"')]
)
def test_a_change_of_two_words_leaves_the_wrapping_alone(opening, closing):
    lines = "Look at every disk\n      and say which are\n      nearly full."
    source = f"owner: me\nsteps:\n  - id: a\n    ask: {opening}{lines}{closing}\n"
    wanted = StepFields(text="Look at every disk and tell us which are nearly full.")

    changed = change_step(Draft(base=1, source=source), "a", wanted)

    assert changed.source == source.replace("say", "tell us")


def test_the_difference_marks_words_and_every_version_can_be_read_and_restored(site, admin):
    for number in range(24):
        admin.act("/jobs/job/steps/ok", "save", text=f"Go on to {number} now?", base=number + 1)

    marked = re.findall("<mark>(.*?)</mark>", admin.get("/jobs/job/diff?old=24&new=25").text)
    assert marked == ["22", "23"]
    assert 'id="rollback-1"' in admin.get("/jobs/job/versions").text
    assert FLOW in html.unescape(admin.get("/jobs/job/versions/1").text)
    assert admin.act("/jobs/job/versions/1", "rollback", version=1, seen=24).status_code == 409
    admin.act("/jobs/job/versions/1", "rollback", version=1, seen=25)
    assert edits.draft_of(site.app, "job").source == FLOW


def test_a_version_whose_skill_is_gone_is_not_restored(site, admin):
    site.write("skills/old.py", "from matins import skill\n@skill.read\ndef old(at: str): ...")
    site.write("jobs/job.yaml", FLOW.replace("skill: look", "skill: old"))
    site.json("apply")
    (site.root / "skills/old.py").unlink()
    site.write("jobs/job.yaml", FLOW)
    site.json("apply")

    page = admin.act("/jobs/job", "rollback", version=2)

    assert "version 2 can no longer run as job: unknown skill 'old'" in html.unescape(page.text)
    assert len(site.json("versions", "job")) == 3


def test_a_schedule_is_previewed_in_its_zone_and_a_past_time_is_refused(site, admin):
    form = {"base": 1, "timezone": "Asia/Shanghai", "kind0": "cron", "value0": "30 9 * * MON"}

    preview = words(admin.act("/jobs/job/schedule", "preview", **form))
    past = admin.act("/jobs/job/schedule", "save", **form, kind1="at", value1="2020-01-01 09:00")

    assert len(re.findall(r"Mon \S+ 09:30:00 CST", preview)) == 5
    assert (past.status_code, "has passed" in past.text) == (400, True)
    admin.act("/jobs/job/schedule", "save", **form)
    assert re.search(r"Next slot \S+ 09:30:00 CST", words(admin.get("/jobs/job")))


def test_apply_keeps_an_edit_until_export_has_written_it_back(site, admin):
    source = FLOW.replace("Go?", "Go on?")
    typed = {"source": source.replace("\n", "\r\n"), "prompts/plan.md": "Plan well.\r\n"}
    admin.act("/jobs/job/source", "save", base=1, **typed)

    assert "job stays as it was edited" in site.command("matins", "apply").stderr
    assert site.json("export") == ["jobs/job.yaml", "prompts/plan.md"]
    assert (site.root / "jobs/job.yaml").read_bytes() == source.encode()
    admin.act("/jobs/job/steps/plan", "save", base=2, text="Plan better.")
    assert site.json("apply")[0]["change"] == "kept"
    assert site.json("export", "job") == ["prompts/plan.md"]
    assert [site.json("apply")[0]["change"] for _ in range(2)] == ["updated", "unchanged"]
    assert site.json("export") == []


def test_when_the_file_has_changed_too_neither_side_is_overwritten_unasked(site, admin):
    admin.act("/jobs/job/steps/ok", "save", base=1, text="Go on?")
    site.write("jobs/job.yaml", FLOW + "lane: batch\n")
    site.write("jobs/new.yaml", "owner: me\nagent: {goal: Look.}")

    assert "ann edited job in the console" in site.command("matins", "apply", check=False).stderr
    assert "never applied" in site.command("matins", "export", check=False).stderr
    assert [(job["name"], job["version"]) for job in site.json("jobs")] == [("job", 2)]
    site.json("apply", "--overwrite", "job")
    assert site.json("jobs")[0]["lane"] == "batch"

    site.json("rollback", "job")
    site.write("jobs/job.yaml", FLOW + "lane: realtime\n")
    assert "edited job" in site.command("matins", "apply", check=False).stderr
    (site.root / "jobs/job.yaml").unlink()
    assert "its file is gone" in site.command("matins", "apply", check=False).stderr
    assert site.json("apply", "--overwrite", "job")[-1]["change"] == "removed"


def test_export_does_not_change_a_prompt_under_another_job(site, admin):
    site.job("other", agent={"goal": {"file": "plan.md"}})
    admin.act("/jobs/job/steps/plan", "save", base=1, text="Plan better.")

    assert "other includes prompts/plan.md" in site.command("matins", "export", check=False).stderr
    assert site.json("export", "--force") == ["prompts/plan.md"]


def test_the_api_makes_the_same_edits(site, admin):
    token = site.json("tokens", "create", "robot", "--role", "admin")["token"]
    admin.headers["Authorization"] = f"Bearer {token}"
    draft = admin.get("/api/jobs/job/source").json()

    assert admin.patch("/api/jobs/job/steps/ok", json={"timeout": "2h"}).json()["version"] == 2
    assert admin.put("/api/jobs/job/source", json=draft).status_code == 409
    admin.put("/api/jobs/job/schedule", json={"timezone": "Asia/Tokyo", "clocks": []})
    diff = admin.get("/api/jobs/job/diff?old=1").json()["diff"]
    assert ("+      expire: 2h" in diff, "+timezone: Asia/Tokyo" in diff) == (True, True)
    assert admin.put("/api/jobs/job/source", json=draft | {"base": 3}).json()["version"] == 4


A, B, C = (f"  - id: {id}\n    skill: look\n" for id in "abc")
IF = "    if: input.big\n"


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        (A + B + IF + C, A + C, None),
        (A + B + C + IF, C + A + B, None),
        (A + B.replace("look", "ask") + C, A + C, None),
        (A + IF + B + C, A + B, A + IF + B),
        (A + B + IF + C, A + B.replace(": b", ": d") + C, A + B.replace(": b", ": d") + IF + C),
    ],
)
def test_a_merge_never_puts_a_change_into_another_step(mine, theirs, expected):
    texts = enumerate((A + B + C, mine, theirs))

    both = merged(*(Draft(base=n, source=f"steps:\n{steps}") for n, steps in texts))

    assert both.source == f"steps:\n{expected}" if expected else both.has_conflict


def test_a_change_to_a_prompt_that_the_other_has_removed_is_not_dropped():
    base, mine = (Draft(base=1, source="{}", includes={"p.md": text}) for text in ("Old", "New"))

    with pytest.raises(MatinsError, match=r"no longer includes p\.md"):
        merged(base, mine, Draft(base=2, source="{}"))


def test_an_edit_says_how_many_instances_it_changes_and_what_check_would_warn_of(site, admin):
    site.job("many", instances=["a", "b"], agent={"skills": []})
    form = {"timezone": "UTC", "kind0": "cron", "value0": "*/90 * * * *"}

    assert "This changes all 2 instances." in words(admin.get("/jobs/many/schedule"))
    assert "does not mean every 90" in words(admin.act("/jobs/many/schedule", "save", **form))
