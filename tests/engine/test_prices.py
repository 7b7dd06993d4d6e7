"""What a call costs, and the kinds of token that it is counted in."""

import re

import pytest
from genai_prices import Usage, calc_price

from matins.definitions.config import DEFAULT_MODEL
from matins.testing import call, finish
from matins_worker.check import check_workspace
from tests.support.scripts import using

NOTHING = finish("no-op")


def costing(reply, prompt, output, **details):
    answer = using(reply, prompt, output)
    answer["usage"]["prompt_tokens_details"] = details
    return answer


@pytest.mark.parametrize(("more", "cost"), [({"cached_input": 0.1}, 0.0031), ({}, 0.0202)])
def test_cached_tokens_are_charged_at_their_own_price_if_there_is_one(site, more, cost):
    site.config(models={"default": {"name": "m", "price": {"input": 1, "output": 2} | more}})
    site.job()

    shown = site.json("show", site.run([costing(NOTHING, 20_000, 100, cached_tokens=19_000)]).id)

    for counted in (shown, shown["steps"][0]):
        kinds = [counted[f"{kind}_tokens"] for kind in ("input", "cached", "output")]
        assert (kinds, counted["cost"]) == ([20_000, 19_000, 100], pytest.approx(cost))


@pytest.mark.parametrize("prompt", [20_000, 900_000])  # A long prompt is in a dearer tier.
def test_a_known_model_is_priced_as_the_table_has_it(site, prompt):
    site.job(limits={"tokens": 10**6})

    run = site.run([costing(NOTHING, prompt, 100, cached_tokens=9000, cache_write_tokens=5000)])

    usage = Usage(
        input_tokens=prompt, output_tokens=100, cache_read_tokens=9000, cache_write_tokens=5000
    )
    assert run.cost == pytest.approx(float(calc_price(usage, DEFAULT_MODEL).total_price))


def test_a_cost_limit_works_with_no_set_up(site):
    site.job(agent={"skills": ["look"]}, limits={"cost": 0.005})

    run = site.run(lambda request: using(call("look", at=str(request.turn)), 15_000, 100))

    assert (run.reason, 0 < run.cost <= 0.005) == ("cost_limit", True)
    assert check_workspace(site.settings).problems == []


@pytest.mark.parametrize(("currency", "listed"), [(None, False), ("CNY", False), ("usd", True)])
def test_the_table_applies_only_where_every_price_is_in_dollars(site, currency, listed):
    own = {"name": "own", "price": {"input": 1, "output": 2, "currency": currency}}
    site.config(models={"other": own})
    site.job()
    assert (site.run([NOTHING]).cost > 0) == listed

    site.job(limits={"cost": 1})

    problems = " ".join(map(str, check_workspace(site.settings).problems))
    assert ("models.other does not say `currency: USD`" in problems) != listed


def test_a_parent_counts_its_childrens_tokens(site):
    site.job(steps=[{"id": "each", "for_each": "[1, 2]", "agent": {"goal": "Look."}}])

    run = site.run([costing(NOTHING, 500, 10, cached_tokens=200)])

    assert (run.input_tokens, run.cached_tokens, run.output_tokens) == (1000, 400, 20)


@pytest.mark.parametrize(("second", "why"), [("EUR", "use one currency"), ("$", "three-letter")])
def test_prices_that_cannot_be_added_up_are_refused(site, second, why):
    prices = {"a": "USD", "b": second}
    site.config(
        models={
            name: {"name": name, "price": {"input": 1, "output": 1, "currency": currency}}
            for name, currency in prices.items()
        }
    )

    assert why in str(*check_workspace(site.settings).problems)


def test_a_small_cost_is_shown_without_an_exponent(site):
    site.job()

    run = site.run([using(NOTHING, 100, 10)])

    assert re.search(r"cost +0\.0000\d+ *\n", site.command("matins", "show", run.id).stdout)
