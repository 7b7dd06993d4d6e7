"""A page that updates itself, while a second person works in another browser."""

import pytest
from playwright.sync_api import expect

from matins.operations import access
from matins.testing import finish
from tests.console.support import centre, press, update
from tests.support.findings import states, stating
from tests.support.flows import texts, write

THREE = [{"id": name, "approval": f"Pay {name}?", "needs": []} for name in "abc"]


def both_on(browse, path):
    pages = browse("admin", "ann"), browse("admin", "bob")
    for page in pages:
        page.goto(path)
        page.on("dialog", lambda dialog: dialog.accept())
    return pages


def question(page, step):
    return page.locator("#questions > div", has_text=f"Pay {step}?")


def answers(site, run):
    return {q["step"]: q["decided_by"] for q in site.json("show", run.id)["questions"]}


@pytest.mark.parametrize("rests_on", ["a", "b"])
def test_the_button_under_the_pointer_stays_whoever_answers(site, browse, rests_on):
    site.job(steps=THREE)
    run = site.run([])
    ann, bob = both_on(browse, f"/runs/{run.id}")
    button = question(ann, rests_on).get_by_role("button", name="Approve")
    button.hover()
    place = centre(button)

    press(question(bob, "a"), "Approve")
    expect(question(ann, "a")).to_contain_text("approved by bob")
    assert centre(button) == place
    ann.mouse.click(*place)

    if rests_on == "b":
        expect(question(ann, "b")).to_contain_text("approved by ann")
    else:
        expect(button).to_be_disabled()
    assert answers(site, run) == {"a": "bob", "b": "ann" if rests_on == "b" else None, "c": None}


def test_a_double_click_answers_one_question(site, browse):
    site.job(steps=THREE)
    run = site.run([])
    (page := browse("admin")).goto(f"/runs/{run.id}")
    place = centre(question(page, "a").get_by_role("button", name="Approve"))
    page.evaluate(  # The second click comes the moment that the page has changed.
        "([x, y]) => addEventListener('answered', () => setTimeout(() => "
        "document.elementFromPoint(x, y).click()))",
        list(place),
    )

    page.mouse.dblclick(*place)

    expect(question(page, "a")).to_contain_text("approved by admin")
    update(page)
    expect(page.locator("#refusal")).to_be_empty()
    assert answers(site, run) == {"a": "admin", "b": None, "c": None}


def test_typing_and_open_details_outlast_updates_answers_and_the_sign_in(site, browse):
    site.job(steps=THREE)
    run = site.run([], input={"a": 1})
    ann, bob = both_on(browse, f"/runs/{run.id}")
    for step in "bc":
        question(ann, step).get_by_label("Comment").fill(f"On {step}.")
    ann.locator("#input summary").click()

    press(question(ann, "a"), "Approve")
    press(question(bob, "b"), "Reject")
    expect(question(ann, "b")).to_contain_text("rejected by bob")
    site.db.execute("DELETE FROM sessions WHERE token = 'ann'")
    press(question(ann, "c"), "Approve")
    expect(ann.locator("#refusal")).to_contain_text("your sign-in has ended")
    expect(ann.locator("#signed-out")).to_be_visible()
    access.revoke_token(site.app, "ann", by="me")
    token = access.create_token(site.app, "ann", "admin", by="me")
    ann.context.request.get(f"/sign-in?token={token}")
    expect(ann.locator("#signed-out")).to_be_hidden()
    press(question(ann, "c"), "Approve")

    expect(question(ann, "c")).to_contain_text("On c.")
    expect(question(ann, "c")).to_contain_text("approved by ann")
    expect(question(ann, "b").get_by_label("Comment")).to_have_value("On b.")
    expect(question(ann, "b").get_by_role("button", name="Approve")).to_be_disabled()
    expect(ann.locator("#input pre")).to_be_visible()


def test_updates_go_on_after_a_refusal_and_say_that_a_write_was_settled_elsewhere(site, browse):
    site.job(steps=[write("pay")])
    site.world.faults["after effect"] = ["raise"]
    run = site.run([])
    ann, bob = both_on(browse, f"/runs/{run.id}")
    ann.get_by_label("its result").fill("{")

    press(ann, "It happened")
    expect(ann.locator("#refusal")).to_contain_text("not valid JSON")
    bob.get_by_role("button", name="It happened").dblclick()
    expect(bob.locator("h1")).to_contain_text("queued")
    site.work(run)

    expect(ann.locator("h1")).to_contain_text("acted")
    expect(ann.get_by_role("button", name="It did not happen")).to_be_disabled()
    expect(ann.get_by_label("its result")).to_have_value("{")
    notice = ann.locator("[data-gone]").evaluate("it => getComputedStyle(it, '::after').content")
    assert "dealt with elsewhere" in notice
    expect(bob.locator("#refusal")).to_be_empty()


def test_a_result_that_a_later_step_needs_is_asked_for_and_can_be_given_afterwards(site, browse):
    site.job(steps=[write("pay"), write("receipt", "Paid as {{ steps.pay.number }}")])
    site.world.faults["after effect"] = ["raise"]
    run = site.run([])
    (page := browse("admin")).goto(f"/runs/{run.id}")
    expect(page.locator("#writes")).to_contain_text('the step receipt reads {"number": "..."}')

    press(page, "It happened")
    expect(page.locator("h1")).to_contain_text("queued")
    assert site.work(run).reason == "template_error"
    page.get_by_label("Its result as JSON", exact=False).fill('{"number": 7}')
    press(page, "Save result and retry")
    expect(page.locator("h1")).to_contain_text("queued")

    assert (site.work(run).verdict, texts(site)) == ("acted", ["pay", "Paid as 7"])
    expect(page.locator("#calls")).to_contain_text("result given by a person")


def test_run_now_fires_once_and_says_when_the_key_has_a_run_or_the_job_has_changed(site, browse):
    job = {"key": "{{ input.ticket }}", "agent": {"goal": "See {{ input.host.name }}"}}
    site.job(**job)
    (page := browse("admin")).goto("/jobs/job")

    def fill(text):
        page.get_by_text("Run now…").click()
        page.get_by_label("Input").fill(text)

    expect(page.locator("#run")).to_contain_text('{"ticket": "...", "host": {"name": "..."}}')
    fill('{"ticket": 1}')
    page.get_by_role("button", name="Run now", exact=True).dblclick()
    expect(page.locator("h1")).to_have_text("queued")
    (first,) = site.runs()
    assert (first.firings, site.work(first).reason) == (1, "template_error")

    page.goto("/jobs/job")
    fill(fixed := '{"ticket": 1, "host": {"name": "db"}}')
    press(page, "Run now")
    expect(page.locator("#refusal")).to_contain_text("already has a run")
    expect(page.get_by_label("Input")).to_have_value(fixed)
    page.get_by_label("Key").fill("1, again")
    site.job(**job, priority=1)
    expect(page.locator("h1")).to_contain_text("v2")
    press(page, "Run now")
    expect(page.locator("#refusal")).to_contain_text("test has changed the job since you saw it")
    press(page, "Run now")
    expect(page.locator("h1")).to_have_text("queued")
    assert site.runs()[1].input["host"] == {"name": "db"}


def test_a_finding_is_acknowledged_and_muted_on_the_overview_as_others_come_and_go(site, browse):
    site.job()
    site.run(stating("db", "web"))
    ann, bob = both_on(browse, "/")

    def row(page, subject):
        return page.locator("#findings tr", has_text=subject)

    button = row(ann, "web").get_by_role("button", name="Acknowledge")
    button.hover()
    place = centre(button)
    press(row(bob, "db"), "Mute")
    expect(row(ann, "db")).to_have_count(0)
    ann.mouse.click(*place)

    expect(ann.locator("#findings")).to_have_text("")
    assert states(site) == {"db": "muted", "web": "acknowledged"}


def test_back_between_two_searches_shows_each_ones_form_over_its_own_rows(site, browse):
    site.job()
    for key in ("one", "two"):
        site.run([finish("no-op", f"Run {key}.")], key=key)
    (page := browse("viewer")).goto("/runs")
    for key in ("one", "two"):
        page.get_by_label("Key, trace id or run").fill(key)
        press(page, "Search")
        page.wait_for_url(f"**q={key}*")

    page.go_back()

    expect(page.locator("#found .wide")).to_have_text("Run one. one")
    expect(page.get_by_label("Key, trace id or run")).to_have_value("one")


def test_a_call_in_flight_has_a_row_and_its_log_lines_have_their_own_times(site, browse):
    site.job(steps=[{"id": "slow", "skill": "look", "with": {"at": "the disk"}}])
    site.worker.start()
    gate, run, page = site.world.hold("the disk"), site.fire(), browse("viewer")

    with site.working_on(run):
        gate.wait_until_reached()
        page.goto(f"/runs/{run.id}")
        expect(page.locator("#calls summary")).to_contain_text("look in flight")
        expect(page.locator("#record")).to_contain_text("looking at=the disk")
        page.locator("#calls summary").click()
        gate.open()

    expect(page.locator("#calls pre >> nth=1")).to_be_visible()
    shown = site.json("show", run.id)
    (line,) = site.db.values("SELECT at FROM logs")
    (step,) = site.steps(run)
    assert (shown["open_calls"], line - step.started_at < step.finished_at - line) == ([], True)
    assert site.db.values("SELECT name FROM open_calls") == []


def test_a_form_whose_answer_is_lost_says_so_and_acts_once_when_sent_again(site, browse):
    site.job(overlap="queue")
    (page := browse("admin")).goto("/jobs/job")

    def lose(route):
        if route.request.method != "POST":
            return route.continue_()
        route.fetch()
        return route.abort()

    page.route("**/jobs/job", lose)
    page.get_by_text("Run now…").click()
    press(page, "Run now")
    expect(page.locator("#refusal")).to_contain_text("No answer came")
    page.unroute("**/jobs/job")
    expect(page.locator("#runs")).to_contain_text("queued")
    press(page, "Run now")

    expect(page.locator("h1")).to_have_text("queued")
    assert len(site.runs()) == 1
