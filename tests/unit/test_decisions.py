"""Templates, verdicts and retries: the rules that need no database."""

from datetime import timedelta

import pytest

from matins import Context, skill
from matins.db.execution.steps import NewStep
from matins.definitions.templates import render
from matins.errors import TemplateError
from matins.outcome import Outcome
from matins_worker.agent.verdict import judge


def test_data_is_never_rendered_and_keys_win_over_methods():
    names = {"input": {"text": "{{ 7 * 7 }}", "items": [1, "é"]}}

    assert render("f", "{{ input.text }} {{ input.items }}", names) == '{{ 7 * 7 }} [1, "é"]'


@pytest.mark.parametrize(
    "template",
    [
        "{{ input.absent }}",
        "{{ input.keys }}",
        "{{ input.__class__.__mro__ }}",
        "{{ input.clear() }}",
        "{{ 1 / 0 }}",
    ],
)
def test_a_template_fails_rather_than_guess_or_escape(template):
    with pytest.raises(TemplateError, match="cannot render `goal`"):
        render("goal", template, {"input": {"a": 1}})


def write(status):
    return NewStep(kind="write", name="send", status=status)


@pytest.mark.parametrize(
    ("claim", "steps", "verdict"),
    [
        ("acted", [write("ok")], "acted"),
        ("no-op", [write("ok")], "acted"),
        ("acted", [write("duplicate")], "no-op"),
        ("acted", [write("unchanged")], "no-op"),
        ("no-op", [write("error")], "no-op"),
        ("no-op", [], "no-op"),
        ("blocked", [write("ok")], "blocked"),
    ],
)
def test_the_journal_decides_the_verdict(claim, steps, verdict):
    assert judge({"verdict": claim, "headline": "H"}, steps, []).verdict == verdict


def test_backoff_doubles_up_to_the_last_attempt():
    outcomes = [Outcome.retry("why", "cause", attempt=n, of=12) for n in range(1, 13)]

    for outcome, least in zip(outcomes, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300], strict=False):
        assert outcome.state == "queued"
        assert least <= outcome.delay / timedelta(seconds=1) <= least * 1.25
    assert (outcomes[-1].state, outcomes[-1].reason) == ("failed", "why")


def test_a_skill_is_still_a_plain_function():
    @skill.write(idempotent=True)
    def send(ctx: Context, to: str):
        """Send it."""
        ctx.log.info("sending")
        ctx.forget("key")
        return to, ctx.idempotency_key

    assert send(Context(idempotency_key="k"), "a") == ("a", "k")
    assert send.__doc__ == "Send it."
