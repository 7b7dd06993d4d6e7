"""Reserves tokens and money before each model call, against the run, its job and the workspace."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from matins.errors import MatinsError
from matins.runs.outcome import REPEATABLE_TRIGGERS, Outcome
from matins.store.database import Transaction
from matins.store.execution import spend
from matins.store.execution.spend import Amount
from matins.workflow.steps import StepLimits
from matins.workspace.config import DailyLimits, Model, Price
from matins.workspace.job import Limits
from matins_worker.attempt import Attempt, Stop

# No useful reply is shorter than this.
LEAST_REPLY = 32
_WAIT_FOR_HOLDERS = timedelta(milliseconds=500)
_WAIT_FOR_BUDGET = timedelta(minutes=1)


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
        if price is None:
            raise MatinsError(f"{self.whose} cost limit needs the model's `price` in matins.yaml")
        left = left * 1e6 - prompt * price.input
        return left / price.output if price.output else math.inf if left >= 0 else 0

    def __str__(self) -> str:
        if self.unit == "tokens":
            return f"{self.whose} limit of {self.limit:,.0f} tokens ({self.spent:,.0f} used)"
        return f"{self.whose} cost limit of {self.limit:g} ({self.spent:.6g} used)"


@dataclass(frozen=True)
class Reservation:
    max_reply: int
    charged: Amount
    minute: datetime


def priced(price: Price | None, prompt: int, reply: int) -> Amount:
    return Amount(
        prompt + reply, (prompt * price.input + reply * price.output) / 1e6 if price else 0
    )


def allowance(caps: Sequence[Cap], prompt: int, most: int, model: Model) -> int | Cap | None:
    """The longest reply to allow, the cap that forbids the call, or None to wait. Pure."""
    tightest = min(caps, key=lambda cap: cap.reply_room(prompt, model.price))
    reply = int(min(most, tightest.reply_room(prompt, model.price)))
    if reply < LEAST_REPLY:
        return tightest
    if any(cap.reply_room(prompt, model.price, beside_holders=True) < reply for cap in caps):
        return None
    return reply


def reserve(attempt: Attempt, model: Model, prompt: int, most: int) -> Reservation:
    """Stops the run unless every limit has room for this prompt and for a reply of `most`."""

    def in_transaction(tx: Transaction) -> Reservation:
        daily = list(_daily_caps(tx, attempt))  # First: it keeps all other calls from reserving.
        own, family = spend.tallies(tx, attempt.run)
        attempt.spent = own.spent, family.spent
        reply = allowance([*_run_caps(attempt, family.held), *daily], prompt, most, model)
        if reply is None:
            raise Stop(Outcome.later("Waiting for budget that other runs hold.", _WAIT_FOR_HOLDERS))
        if isinstance(reply, Cap):
            raise Stop(_stopped_by(reply, attempt, "The next model call could pass"))
        charged = priced(model.price, prompt, 0)
        minute = spend.reserve(tx, attempt.run, charged, priced(model.price, 0, reply))
        return Reservation(reply, charged, minute)

    return attempt.atomically(in_transaction)


def settle(attempt: Attempt, reservation: Reservation, used: Amount) -> None:
    correction = used - reservation.charged
    attempt.durably(lambda db: spend.settle(db, attempt.run, reservation.minute, correction))
    attempt.spent = attempt.spent[0] + used, attempt.spent[1] + used


def stop_if_overspent(attempt: Attempt) -> None:
    """A provider can count more than we estimated. Nothing that reply asks for is then done."""
    for cap in _run_caps(attempt, Amount()):
        if cap.spent > cap.limit:
            raise Stop(_stopped_by(cap, attempt, "A model call passed"))


def _run_caps(attempt: Attempt, held: Amount) -> Iterator[Cap]:
    own, family = attempt.spent
    scopes: list[tuple[str, Limits | StepLimits, Amount, Amount]] = [
        ("the run's", attempt.version.job.limits, family, held)
    ]
    if attempt.own_step:
        scopes.append(("the step's", attempt.own_step.limits, own, Amount()))
    for whose, limits, spent, others in scopes:
        fatal = isinstance(limits, Limits)
        if limits.tokens is not None:
            yield Cap(
                "token_limit", whose, "tokens", limits.tokens, spent.tokens, others.tokens, fatal
            )
        if limits.cost is not None:
            yield Cap("cost_limit", whose, "cost", limits.cost, spent.cost, others.cost, fatal)


def _daily_caps(tx: Transaction, attempt: Attempt) -> Iterator[Cap]:
    fleet, run = attempt.worker.fleet, attempt.run
    # A day's limit is the job's as it is now, so raising it also frees the runs that wait.
    job = (fleet.versions.readable(tx, run.job) or attempt.version).job
    scopes: list[tuple[str, Limits | DailyLimits]] = [
        ("the job's daily", job.limits),
        ("the workspace's daily", fleet.config().limits),
    ]
    for whose, limits in scopes:
        if limits.daily_tokens is None and limits.daily_cost is None:
            continue
        spent, held = spend.totals(tx, run, whole_workspace=limits is not job.limits)
        if limits.daily_tokens is not None:
            yield Cap(
                "daily_limit", whose, "tokens", limits.daily_tokens, spent.tokens, held.tokens
            )
        if limits.daily_cost is not None:
            yield Cap("daily_limit", whose, "cost", limits.daily_cost, spent.cost, held.cost)


def _stopped_by(cap: Cap, attempt: Attempt, what: str) -> Outcome:
    if cap.reason == "daily_limit" and attempt.run.trigger not in REPEATABLE_TRIGGERS:
        headline = f"Waiting for room under {cap}."
        return Outcome(
            state="waiting", reason=cap.reason, headline=headline, delay=_WAIT_FOR_BUDGET
        )
    return replace(Outcome.blocked(cap.reason, f"{what} {cap}."), fatal=cap.fatal)
