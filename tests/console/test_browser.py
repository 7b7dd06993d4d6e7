"""The console's main flows, in Chromium."""

from playwright.sync_api import expect

from matins.operations import access
from matins.testing import call, finish
from tests.console.support import PHONE, press
from tests.support.flows import texts, write

MARKUP = '</pre></title></textarea>"\'><img src=x onerror="alert(1)"><b id="injected">{{ 7*7 }}</b>'
SIGN_OFF = [{"id": "ok", "approval": "Ship it?"}, write("ship")]


def test_an_operator_signs_in_runs_a_job_and_approves_it_as_the_page_follows(site, browse):
    site.job(steps=SIGN_OFF)
    page = browse()

    page.goto("/jobs/job")
    page.get_by_label("Token").fill(access.create_token(site.app, "ann", "admin", by="me"))
    press(page, "Sign in")
    page.get_by_text("Run now…").click()
    page.get_by_label("Input").fill('{"ticket": ')
    press(page, "Run now")
    expect(page.locator("#refusal")).to_contain_text("the input is not valid JSON")
    page.get_by_label("Input").press("Control+End")
    page.get_by_label("Input").press_sequentially("7}")
    press(page, "Run now")
    expect(page.locator("h1")).to_have_text("queued")
    (run,) = site.runs()
    page.locator("#input summary").click()

    site.work(run)
    page.get_by_label("Comment").fill("Looks right.")
    page.locator("h1").click()
    site.db.execute("UPDATE runs SET tokens = 1234")
    expect(page.locator("#facts")).to_contain_text("1,234")
    expect(page.locator("#input pre")).to_be_visible()
    press(page, "Approve")
    expect(page.locator("h1")).to_contain_text("queued")

    assert (site.work(run).verdict, run.input, texts(site)) == ("acted", {"ticket": 7}, ["ship"])
    page.get_by_role("link", name="Audit").click()
    expect(page.locator("tr").nth(1)).to_contain_text(f"ann approve job {run.id[:8]} ok: Ship it?")
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.goto("/").status == 401


def test_markup_stays_text_and_every_page_fits_a_phone(site, browse):
    site.job(agent={"goal": "Look at {{ input.text }}"}, owner=MARKUP)
    site.job("flow", steps=[{"id": "ok", "approval": "{{ input.text }}"}])
    found = {"subject": MARKUP, "severity": "critical", "summary": MARKUP}
    script = [
        call("look", at=MARKUP),
        finish("blocked", MARKUP, MARKUP + "x" * 300, findings=[found]),
    ]
    run = site.run(script, input={"text": MARKUP}, key=MARKUP)
    asking = site.run([], job="flow", input={"text": MARKUP})
    site.job(agent={"goal": MARKUP}, owner=MARKUP)
    site.json("pause", "job", "--note", MARKUP)
    page = browse("admin", color_scheme="dark", **PHONE)

    for path in (
        *("/", "/runs", f"/runs/{run.id}", f"/runs/{asking.id}", "/fleet", "/audit", "/jobs/job"),
        *("/findings", "/jobs/job/versions/2", f"/runs/{run.id}/whole/input"),
        *("/jobs/job/diff?old=1&new=2", "/jobs/job/source", "/jobs/job/steps/agent"),
    ):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert "<b id=" in page.locator("main").text_content(), path
        assert page.locator("img, #injected").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.goto("/runs")
    page.get_by_label("Key, trace id or run").fill(MARKUP)
    press(page, "Search")
    page.get_by_role("link", name=run.id[:8]).click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    for place in ("#input pre", "#calls details:has(.read) pre >> nth=1"):
        expect(page.locator(place)).to_contain_text(MARKUP.replace('"', '\\"'))
    expect(page.locator("#record")).to_contain_text(f"looking at={MARKUP}")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 22, 26)"


def test_a_step_is_selected_in_the_graph_edited_and_rolled_back(site, browse):
    site.job(steps=SIGN_OFF)
    site.json("apply")
    page = browse("admin")
    page.on("dialog", lambda dialog: dialog.accept())

    page.goto("/jobs/job")
    page.locator("[data-step=ok]").click()
    page.get_by_label("Kind").select_option("ask")
    page.get_by_label("Message").fill("Is it ready?")
    page.get_by_label("Timeout").fill("soon")
    page.get_by_label("Position").fill("2")
    press(page, "Save")
    expect(page.locator("#refusal")).to_contain_text("expected a duration")
    page.get_by_label("Timeout").fill("1m")
    press(page, "Save")
    expect(page.locator(".diff .good")).to_contain_text("Is it ready?")

    assert site.run(["Yes."]).output == "Yes."
    page.goto("/jobs/job")
    press(page, "Roll back")
    expect(page.locator("h1")).to_contain_text("v3")
    assert site.run([]).reason == "approval"


def test_a_role_is_offered_only_what_it_may_do_and_refused_the_rest(site, browse):
    site.job(steps=SIGN_OFF)
    run = site.run([])

    for role, offered in {"viewer": [], "approver": ["Approve", "Reject"]}.items():
        page = browse(role)
        for path in ("/jobs/job", "/jobs/job/source", "/fleet", f"/runs/{run.id}"):
            page.goto(path)
            buttons = page.locator("main button").all_text_contents()
            assert buttons == (offered if "runs" in path else []), path
        page.locator("nav form").evaluate(
            """form => {
                form.action = location.href;
                form.insertAdjacentHTML("beforeend", '<input name="action" value="cancel">');
                HTMLFormElement.prototype.submit.call(form);
            }"""
        )
        expect(page.locator("main")).to_contain_text(f"needs the role admin, and {role} is {role}")
    assert site.get(run).state == "waiting"


def test_a_page_says_so_when_it_can_no_longer_update(browse, console):
    page = browse("viewer")
    expect(page.locator("h1")).to_have_text("Not running")
    expect(page.locator("#stale")).to_be_hidden()

    console.should_exit = True

    expect(page.locator("#stale")).to_be_visible()
