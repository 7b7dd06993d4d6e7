"""An agent function starts again from the top, and is given what was recorded."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from matins.testing import HttpError
from matins_worker.function import runner
from tests.support.flows import texts
from tests.support.functions import echo, function_job, prompts


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(runner, "_PATIENCE_SECONDS", 0)


def crash_then_finish(site, **when):
    run = site.claim(site.fire(), **when)
    assert run.state == "running"
    return site.work(run)


@pytest.mark.parametrize("after", ["look", "agent/2", "ask", "agent/4"])
def test_prompts_that_hold_the_time_are_matched_by_their_order(site, after):
    body = """
        first = say(f"{look()['saw']} at {time.time()}")
        ask(first)
        return say(f"Sum up at {time.time()}")
        """
    function_job(site, body)
    run = crash_then_finish(site, after=after)
    first, second = prompts(site)
    assert (run.verdict, run.headline, texts(site)) == ("acted", f"re: {second}", [f"re: {first}"])
    assert site.world.visits["look"] == 1


def overlapping(count):
    """A model that answers nothing until it has that many requests."""
    barrier, waited = threading.Barrier(count), set()

    def script(request):
        if (text := request.messages[-1]["content"][:1]) not in waited and text.islower():
            waited.add(text)
            barrier.wait(30)
        return echo(request)

    return script


@pytest.mark.parametrize(("stamp", "calls"), [("''", 3), ("time.time()", 6)])
def test_calls_made_together_never_get_each_others_replies(site, stamp, calls):
    body = f"""
        names = "abc" if os.path.exists("resumed") else "cba"
        open("resumed", "w")
        replies = together(*(lambda n=n: (n, say(f"{{n}}{{{stamp}}}")[4]) for n in names))
        look()
        return " ".join(asked + got for asked, got in sorted(replies))
        """
    function_job(site, body)
    site.model.script = overlapping(3)
    run = crash_then_finish(site, after="look")
    assert (run.headline, len(prompts(site))) == ("aa bb cc", calls)


@pytest.mark.parametrize(("host", "calls"), [("db", 1), ("web", 2)])
def test_once_calls_have_overlapped_the_order_alone_matches_nothing(site, host, calls):
    body = f"""
        import uuid
        host = "{host}" if os.path.exists("resumed") else "db"
        open("resumed", "w")
        together(lambda: look(at="both"), lambda: look(at="both"))
        stamps = f"{{time.time()}}, {{time.strftime('%FT%T')}}, {{uuid.uuid4()}}"
        return say(f"{{host}} at {{stamps}}").split()[1]
        """
    function_job(site, body)
    gate, run = site.world.hold("both", 2), site.fire()
    with ThreadPoolExecutor() as threads:
        threads.submit(site.claim, run, after="model")
        gate.wait_until_reached()
        gate.open()
    assert (site.work(run).headline, len(prompts(site))) == (host, calls)


def test_the_reply_to_a_second_try_is_not_given_to_the_call_after_it(site):
    body = """
        try:
            say("Sum up all.")
        except Exception:
            say("Sum up some.")
        look()
        return say("Is it safe?")
        """
    function_job(site, body)
    refusals = iter([HttpError(400)])
    site.model.script = lambda request: next(refusals, None) or echo(request)
    assert crash_then_finish(site, after="look").headline == "re: Is it safe?"


def test_a_message_whose_step_was_lost_is_not_sent_again(site, room):
    function_job(
        site, "ctx.call('notify', headline='Look.')\nlook()", {"skills": ["notify", "look"]}
    )
    run = site.claim(site.fire(), after="look")
    site.db.execute("DELETE FROM steps WHERE name = 'notify'")
    assert site.work(run).verdict == "acted"
    site.deliver()
    assert room.said("headline").count("Look.") == 1


def test_a_set_has_the_same_order_on_the_next_worker(site):
    function_job(site, "return ' '.join(set('abcdefghijklmnop'))")
    first = site.work(site.fire())
    vars(site).pop("worker").close()
    assert site.work(site.fire()).headline == first.headline


def test_the_same_request_twice_gets_its_two_replies_in_order(site):
    function_job(site, "replies = say('Go.') + say('Go.')\nlook()\nreturn replies")
    site.model.script = lambda _: str(len(site.model.requests))
    assert crash_then_finish(site, after="look").headline == "12"


def test_a_new_write_waits_for_an_old_one_that_another_thread_comes_to_later(site):
    body = """
        resumed = os.path.exists("resumed")
        open("resumed", "w")
        if not resumed:
            ask("old")
        together(lambda: ask("new"), lambda: (look(), ask("old")))
        """
    function_job(site, body)
    run = crash_then_finish(site, after="ask")
    assert (run.verdict, texts(site)) == ("acted", ["old", "new"])


def test_a_repeat_that_was_dropped_is_not_made_after_a_resume(site):
    function_job(site, "ask('a')\nask('a')\nask('b')\nask('a')\nlook()")
    run = crash_then_finish(site, after="look")
    assert (run.verdict, texts(site)) == ("acted", ["a", "b", "a"])


@pytest.mark.parametrize("when", ["after", "during"])
@pytest.mark.parametrize(
    ("body", "how"),
    [
        ("resend(str(time.time()))", "called resend anew"),
        ("if not os.path.exists('done'):\n    open('done', 'w')\n    resend()", "returned"),
    ],
)
def test_a_function_that_does_not_come_to_its_write_again_has_diverged(
    site, impatient, body, how, when
):
    function_job(site, body)
    run = crash_then_finish(site, **{when: "resend"})
    assert (run.verdict, run.reason, len(site.world.effects)) == ("blocked", "diverged", 1)
    assert f"{how} without coming to its earlier call to resend" in run.headline
    assert "ctx.step" in run.details


def test_a_step_keeps_its_value_and_its_type(site):
    body = """
        import datetime, uuid
        async def later():
            return {"at": time.time()}
        values = [
            ctx.step("now", datetime.datetime.now),
            ctx.step("id", uuid.uuid4),
            ctx.step("id", lambda: None),
            await ctx.step("later", later),
        ]
        ask(repr(values))
        return " ".join(type(value).__name__ for value in values)
        """
    function_job(site, body, definition="async def")
    run = crash_then_finish(site, after="ask")
    assert (run.headline, len(site.world.effects)) == ("datetime UUID NoneType dict", 1)


@pytest.mark.parametrize("policy", ["resend", "reconcile", "ask"])
def test_a_crash_inside_a_write_leaves_one_effect(site, policy):
    function_job(site, f"return str({policy}(say('Go.')))")
    run = crash_then_finish(site, during=policy)
    if policy == "ask":
        assert (run.state, run.reason) == ("waiting", "unknown_write")
        site.command("matins", "resolve", run.id, "--happened", "--result", '{"number": 1}')
        run = site.work(run)
    assert (run.verdict, run.headline) == ("acted", "{'number': 1}")
    assert (texts(site), prompts(site)) == (["re: Go."], ["Go."])


def test_a_failed_read_that_ended_the_attempt_is_tried_again(site):
    function_job(site, "say('Go.')\nlook()\nask()")
    site.world.faults["look"].append("raise")
    run = site.claim(site.fire())
    assert "broke at look" in run.headline
    site.claim(site.pass_time(run), after="ask")
    run = site.work(run)
    assert (run.verdict, site.world.visits["look"], prompts(site)) == ("acted", 2, ["Go."])


def test_a_failed_read_that_the_function_went_on_from_is_given_back(site):
    body = """
        try:
            seen = look()["saw"]
        except SkillError as error:
            seen = str(error)
        ask(seen)
        """
    function_job(site, body)
    site.world.faults["look"].append("refuse")
    run = crash_then_finish(site, after="ask")
    assert (run.verdict, texts(site)) == ("acted", ["refused at look"])


def test_a_retry_reads_again_and_is_not_given_the_reply_to_the_failure(site):
    body = """
        try:
            seen = look()["saw"]
        except SkillError:
            seen = "nothing"
        return say(seen)
        """
    function_job(site, body)
    site.world.faults["look"].append("refuse")
    run = site.work(site.fire())
    assert run.reason == "missing_evidence"
    site.command("matins", "retry", run.id)
    assert site.work(run).headline == "re: look"
