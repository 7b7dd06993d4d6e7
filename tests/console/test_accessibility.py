"""Every page, on a phone and on a desk, in both themes: with axe, and by keyboard alone."""

import os

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.console.scene import pages_of_a_busy_fleet
from tests.console.support import PHONE

_STOPS = """() => [...document.querySelectorAll(
    "a[href]:not([tabindex='-1']), button, summary, input:not([type=hidden]), select, textarea")]
    .filter((it) => it.checkVisibility() && !it.matches(":disabled")).length"""
_FOCUSED = """() => {
    const it = document.activeElement;
    if (it === document.body || it.wasReached) return null;
    it.wasReached = true;
    return getComputedStyle(it).outlineStyle;
}"""


@pytest.fixture
def settings(settings):
    return settings.replace(console_url="http://127.0.0.1", link_secret="a secret of the links")


@pytest.fixture
def paths(site, room):
    return pages_of_a_busy_fleet(site, room)


def load(page, path):
    page.goto(path)
    expect(page.locator("svg.steps:not([viewBox]), code-editor:not(:defined)")).to_have_count(0)


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("screen", ["desk", "phone"])
def test_axe_finds_nothing_and_nothing_is_wider_than_the_screen(paths, browse, screen, theme):
    """With SCREENSHOTS set to a folder, it leaves a picture of each page there."""
    page, faults = browse("admin", color_scheme=theme, **PHONE if screen == "phone" else {}), {}

    for name, path in paths.items():
        load(page, path)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{screen}-{theme}.png", full_page=True)
        page.evaluate("document.querySelectorAll('details').forEach((it) => it.open = true)")
        for fault in Axe().run(page).response["violations"]:
            faults[name, fault["id"]] = [node["html"][:120] for node in fault["nodes"][:2]]
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults[name, "too wide"] = []

    assert faults == {}


def test_tab_reaches_every_control_and_shows_where_it_is(paths, browse):
    page = browse("admin")

    for name, path in paths.items():
        load(page, path)
        stops = page.evaluate(_STOPS)
        rings = [page.evaluate(_FOCUSED)] if name == "sign-in" else []  # Its field has the focus.
        while page.keyboard.press("Tab") or (ring := page.evaluate(_FOCUSED)):
            rings.append(ring)
        assert (len(rings) >= stops, "none" in rings) == (True, False), name


def test_a_question_is_answered_by_keyboard_as_the_page_updates(site, paths, browse):
    load(page := browse("admin"), paths["question"])
    comment = page.get_by_label("Comment")
    while not comment.evaluate("it => it === document.activeElement"):
        page.keyboard.press("Tab")
    page.keyboard.type("Go.")
    page.keyboard.press("Tab")

    site.db.execute("UPDATE runs SET tokens = 1234")
    expect(page.locator("#facts")).to_contain_text("1,234")
    page.keyboard.press("Enter")

    expect(page.get_by_role("status")).to_contain_text("approved by admin")
