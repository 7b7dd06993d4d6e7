"""The limits on tokens and money that bear on a model call, and how much they leave it. Pure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from matins.db.execution.spend import Tally
from matins.definitions.config import DailyLimits, Price
from matins.definitions.job import Limits
from matins.definitions.prices import format_cost
from matins.definitions.steps import StepLimits

# No useful reply is shorter than this, unless a shorter one is asked for.
LEAST_REPLY = 32


@dataclass(frozen=True)
class Cap:
    reason: str
    whose: str
    unit: Literal["tokens", "cost"]
    limit: float
    spent: float
    held: float = 0  # By other runs' calls in flight, which may well give most of it back.
    fatal: bool = True  # Unless it is only one step's.

    def reply_room(
        self, prompt: int, price: Price | None, *, beside_holders: bool = False
    ) -> float:
        """How long a reply to this prompt can be, within this cap."""
        left = self.limit - self.spent - self.held * beside_holders
        if self.unit == "tokens":
            return left - prompt
        assert price
        left = left * 1e6 - prompt * price.dearest_input
        return left / price.output if price.output else math.inf if left >= 0 else 0

    def __str__(self) -> str:
        if self.unit == "tokens":
            return f"{self.whose} limit of {self.limit:,.0f} tokens ({self.spent:,.0f} used)"
        return f"{self.whose} cost limit of {self.limit:g} ({format_cost(self.spent)} used)"


def run_caps(whose: str, limits: Limits | StepLimits, tally: Tally) -> Iterator[Cap]:
    spent, held, fatal = tally.spent, tally.held, isinstance(limits, Limits)
    if limits.tokens is not None:
        yield Cap("token_limit", whose, "tokens", limits.tokens, spent.tokens, held.tokens, fatal)
    if limits.cost is not None:
        yield Cap("cost_limit", whose, "cost", limits.cost, spent.cost, held.cost, fatal)


def daily_caps(whose: str, limits: Limits | DailyLimits, tally: Tally) -> Iterator[Cap]:
    spent, held = tally.spent, tally.held
    if limits.daily_tokens is not None:
        yield Cap("daily_limit", whose, "tokens", limits.daily_tokens, spent.tokens, held.tokens)
    if limits.daily_cost is not None:
        yield Cap("daily_limit", whose, "cost", limits.daily_cost, spent.cost, held.cost)


def tightest_of(caps: Sequence[Cap], prompt: int, price: Price | None) -> Cap:
    return min(caps, key=lambda cap: cap.reply_room(prompt, price))


def allowance(caps: Sequence[Cap], prompt: int, most: int, price: Price | None) -> int | Cap | None:
    """The longest reply to allow, the cap that forbids the call, or None to wait."""
    tightest = tightest_of(caps, prompt, price)
    reply = int(min(most, tightest.reply_room(prompt, price)))
    if reply < min(LEAST_REPLY, most):
        return tightest
    if any(cap.reply_room(prompt, price, beside_holders=True) < reply for cap in caps):
        return None
    return reply
