"""What a model call costs: by the model's own `price`, or else by the table in genai-prices."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from matins.definitions.config import Config, Model, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_TABLE_CURRENCY = "USD"


@dataclass(frozen=True)
class Usage:
    input: int = 0
    output: int = 0  # Reasoning included.
    # Parts of the input: read from the provider's cache, and written to it.
    cached: int = 0
    cache_writes: int = 0
    estimated: bool = False  # The provider reported none.

    @property
    def total(self) -> int:
        return self.input + self.output


def cost_of(usage: Usage, price: Price | None) -> float:
    if price is None:
        return 0
    parts = (
        (usage.input - usage.cached - usage.cache_writes, price.input),
        (usage.cached, price.cached_input),
        (usage.cache_writes, price.cache_write),
        (usage.output, price.output),
    )
    return sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts) / 1e6


def price_of(config: Config, model: Model, input_tokens: int = 0) -> Price | None:
    """A listed price can depend on the length of the prompt, and on the time."""
    if model.price or _in_another_currency(config):
        return model.price
    if not (listed := _listing(model.name, model.base_url)):
        return None
    prices = listed.get_prices(datetime.now(UTC))

    def rate(name: str) -> float | None:
        value = getattr(prices, f"{name}_mtok")
        if tiers := getattr(value, "tiers", None):
            value = [value.base, *(t.price for t in tiers if input_tokens > t.start)][-1]
        return None if value is None else float(getattr(value, "base", value))

    if (read := rate("input")) is None:  # It is free, or not priced by the token.
        return None
    return Price(
        input=read,
        cached_input=rate("cache_read"),
        cache_write=rate("cache_write"),
        output=rate("output") or 0,
        currency=_TABLE_CURRENCY,
    )


def why_unpriced(config: Config, model: Model) -> str:
    if (other := _in_another_currency(config)) and _listing(model.name, model.base_url):
        return (
            f"the built-in prices are in dollars, and the price of models.{other} "
            f"does not say `currency: {_TABLE_CURRENCY}`. If it is in dollars too, add that"
        )
    example = f"price: {{input: 0.5, output: 2, currency: {_TABLE_CURRENCY}}}"
    return f"the built-in prices do not list {model.name}. Write it as `{example}`"


def currency_of(config: Config) -> str | None:
    """None if the prices do not say."""
    stated = [model.price.currency for model in config.models.values() if model.price]
    return next(filter(None, stated), None) if stated else _TABLE_CURRENCY


def format_cost(cost: float) -> str:
    """Four significant digits, and never an exponent."""
    return f"{Decimal(f'{cost:.4g}'):f}"


def _in_another_currency(config: Config) -> str | None:
    """Costs are added up across models, so they must all be in one currency."""
    priced = ((name, model.price) for name, model in config.models.items() if model.price)
    return next((name for name, price in priced if price.currency != _TABLE_CURRENCY), None)


@lru_cache(maxsize=256)
def _listing(name: str, base_url: str) -> "ModelInfo | None":
    """By its provider's address, or by its name alone behind a gateway. It fetches nothing."""
    from genai_prices import Usage, calc_price  # Most commands need no price.

    bare = name.rpartition("/")[2]
    # A tag, as in `deepseek-r1:8b`, marks a model that Ollama serves.
    for url, known_as in [(base_url, name), *[(None, bare)] * (":" not in bare)]:
        with suppress(LookupError):
            return calc_price(Usage(), known_as, provider_api_url=url).model
    return None
