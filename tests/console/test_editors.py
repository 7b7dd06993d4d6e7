"""The editors and the graph in Chromium, while a second person saves."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from matins.operations.revisions import edits
from tests.console.support import PHONE, press

JOB = """\
owner: me
timezone: UTC
triggers:
  - cron: "0 9 * * *"
steps:
  - id: ok
    approval: Go?
"""


@pytest.fixture
def pages(site, browse):
    site.write("jobs/job.yaml", JOB)
    site.json("apply")
    return browse("admin", "ann"), browse("admin", "bob")


def stored(site):
    return edits.draft_of(site.app, "job").source


def retype(page, old, new):
    editor = page.locator(".cm-content")
    text = page.locator("textarea[name=source]").input_value()
    assert old in text
    editor.press("Control+a")
    page.keyboard.insert_text(text.replace(old, new))


def save(page):
    press(page, "Save")
    page.wait_for_url("**/diff?*")


def change(page, old, new):
    page.goto("/jobs/job/source")
    retype(page, old, new)
    save(page)


def test_back_and_save_undoes_nobodys_edit(site, pages):
    ann, bob = pages
    change(ann, "Go?", "Go on?")
    change(bob, "0 9", "0 7")

    ann.go_back()
    retype(ann, "owner: me", "owner: us")
    save(ann)

    assert stored(site) == JOB.replace("Go?", "Go on?").replace("0 9", "0 7").replace(
        ": me", ": us"
    )


def test_a_form_error_and_a_renamed_step_lose_nobodys_work(site, pages):
    ann, bob = pages
    ann.goto("/jobs/job/steps/ok")
    ann.get_by_label("Message").fill("Really?")
    ann.get_by_label("Position").evaluate("field => field.removeAttribute('max')")
    ann.get_by_label("Position").fill("9")
    change(bob, "id: ok", "id: sure")
    expect(ann.locator("#meanwhile")).to_contain_text("bob has stored version 2")

    press(ann, "Save")
    expect(ann.locator("#refusal")).to_contain_text("position: expected 1 to 1")
    ann.get_by_label("Position").fill("1")
    save(ann)

    assert stored(site) == JOB.replace("id: ok", "id: sure").replace("Go?", "Really?")


@pytest.mark.parametrize("editor", ["source", "schedule"])
def test_a_second_save_after_the_warning_keeps_both_changes(site, pages, editor):
    ann, bob = pages
    ann.goto(f"/jobs/job/{editor}")
    retype(ann, "0 9", "0 7") if editor == "source" else ann.get_by_label("Value 1").fill(
        "0 7 * * *"
    )
    change(bob, "UTC", "Europe/Paris")

    press(ann, "Save")
    expect(ann.locator("#refusal")).to_contain_text("bob has stored version 2")
    expect(ann.locator("#meanwhile .good")).to_contain_text("Europe/Paris")
    save(ann)

    assert ("0 7 * * *" in stored(site), "Europe/Paris" in stored(site)) == (True, True)


def test_changes_to_one_line_are_marked_and_not_saved_until_one_is_chosen(site, pages):
    ann, bob = pages
    ann.goto("/jobs/job/source")
    retype(ann, "Go?", "Mine?")
    change(bob, "Go?", "Theirs?")

    press(ann, "Save")
    expect(ann.locator(".cm-content")).to_contain_text(">>>>>>> version 2")
    expect(ann.locator(".cm-lineNumbers .cm-gutterElement").last).to_have_text("12")
    retype(ann, "<<<<<<< yours\n", "")
    retype(ann, "=======\n    approval: Theirs?\n>>>>>>> version 2\n", "")
    expect(ann.locator(".cm-lineNumbers .cm-gutterElement").last).to_have_text("8")
    save(ann)

    assert stored(site) == JOB.replace("Go?", "Mine?")


def test_a_viewer_cannot_type_into_an_editor(site, pages, browse):
    page = browse("viewer")

    page.goto("/jobs/job/source")
    expect(page.locator(".cm-content")).to_have_attribute("contenteditable", "false")
    for path, field in (("steps/ok", "Message"), ("schedule", "Value 1")):
        page.goto(f"/jobs/job/{path}")
        expect(page.get_by_label(field)).to_be_disabled()


_TOUCHED = """() => [...document.querySelectorAll("[data-from] path")].map((path) => {
    const boxes = [...document.querySelectorAll("[data-step]")].map((step) =>
        [step.dataset.step, step.querySelector("rect").getBoundingClientRect()]);
    const touched = new Set();
    for (let part = 0; part <= 200; part++) {
        const on = path.getPointAtLength(path.getTotalLength() * part / 200);
        const {x, y} = on.matrixTransform(path.getScreenCTM());
        for (const [id, b] of boxes)
            if (x > b.left - 1 && x < b.right + 1 && y > b.top - 1 && y < b.bottom + 1)
                touched.add(id);
    }
    return [[...touched].join(""), path.getAttribute("d").slice(1).split(",")];
})"""


@pytest.mark.parametrize("screen", [{}, PHONE])
def test_each_arrow_joins_just_its_own_two_steps_and_none_is_cut_off(site, browse, screen):
    needs = {"a": [], "b": [], "c": ["a"], "d": ["a", "b"], "e": ["a", "d"]}
    steps = [{"id": id, "skill": "look", "needs": them} for id, them in needs.items()]
    steps[-1]["on_fail"] = {"back_to": "b", "times": 2}
    site.job(steps=steps + [{"id": id, "skill": "look", "needs": []} for id in "fgh"])
    (page := browse("viewer", **screen)).goto("/jobs/job")
    expect(page.locator(".graph .back")).to_have_text("if it fails, 2× at most")  # noqa: RUF001
    expect(page.locator("[data-step=h]")).to_be_visible()

    arrows = page.evaluate(_TOUCHED)

    assert sorted(joined for joined, _ in arrows) == ["ac", "ad", "ae", "bd", "de", "eb"]
    assert not any(set(one) & set(other) for (_, one), (_, other) in combinations(arrows, 2))
    hidden = page.locator(".graph").evaluate("it => it.scrollWidth - it.clientWidth")
    assert bool(hidden) == bool(screen)  # A phone scrolls it, and not the page.
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
