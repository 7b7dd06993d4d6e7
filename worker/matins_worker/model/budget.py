"""Reserves tokens and money before each model call, against the run, its job and the workspace."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from matins.db.database import Sql, Transaction
from matins.db.execution import spend
from matins.db.execution.past_spend import Past
from matins.db.execution.spend import Account, Amount, Tally
from matins.definitions.config import Config, Price
from matins.definitions.config import Model as ModelConfig
from matins.definitions.prices import Usage, cost_of, price_of, why_unpriced
from matins.errors import MatinsError
from matins.outcome import REPEATABLE_TRIGGERS, Outcome
from matins_worker.claim import Claim, Stop
from matins_worker.journal import Journal
from matins_worker.model.caps import Cap, allowance, daily_caps, run_caps, tightest_of

_WAIT_FOR_HOLDERS = timedelta(milliseconds=500)
_WAIT_FOR_BUDGET = timedelta(minutes=1)


@dataclass(eq=False)
class Hold:
    """Room for one call."""

    config: Config
    model: ModelConfig
    price: Price | None
    prompt: int
    reply: int
    tightest: Cap | None = None

    @property
    def risked(self) -> Amount:
        return Amount(
            self.prompt, self.prompt * self.price.dearest_input / 1e6 if self.price else 0
        )

    @property
    def held(self) -> Amount:
        return self.risked + Amount(self.reply, cost_of(Usage(output=self.reply), self.price))

    @property
    def of_workspace(self) -> bool:
        """Whether a limit on all jobs together bears on it."""
        limits = self.config.limits
        return limits.daily_tokens is not None or limits.daily_cost is not None


class Budget:
    """One claim's. A vote's voters share it."""

    def __init__(self, claim: Claim, journal: Journal) -> None:
        self._claim = claim
        self._journal = journal
        self._lock = threading.Lock()
        self._holds: list[Hold] = []
        self._in_claim = Amount()
        self._cut_short_by: Cap | None = None
        run = claim.run
        # As of the last model call.
        self._own = self._family = Amount(run.spent_tokens, run.spent_cost)
        if run.parent_id and run.retry:  # Its counts went to its parent when it ended.
            tallies = claim.query(lambda db: spend.tallies(db, run, claim.now(), None))
            self._family = tallies.family.spent

    def reserve(self, model: ModelConfig, prompt: int, most: int) -> Hold:
        """Its reply may be shorter than `most`. Stops the run if none fits."""
        config = self._claim.app.config()
        hold = Hold(config, model, price_of(config, model, prompt), prompt, most)
        with self._lock:
            self._holds.append(hold)
            try:
                reply = self._commit_and_judge(hold)
                if reply is None:
                    waiting = "Waiting for budget that other calls hold."
                    raise Stop(Outcome.later(waiting, _WAIT_FOR_HOLDERS))
                if isinstance(reply, Cap):
                    raise Stop(self._stopped_by(reply, "The next model call could pass"))
            except BaseException:
                self._holds.remove(hold)
                self._note_account()
                raise
        return hold

    def charge(self, hold: Hold, usage: Usage) -> Amount:
        """The call is over. What it used takes the place of its hold, at the next commit."""
        price = price_of(hold.config, hold.model, usage.input)
        used = Amount(usage.total, cost_of(usage, price))
        with self._lock:
            self._holds.remove(hold)
            self._in_claim += used
            self._own += used
            self._family += used
            self._note_account()
        return used

    def note_cut_short(self, hold: Hold) -> None:
        """Its reply has run into a limit, and whoever gets it might take it for a whole one."""
        self._cut_short_by = hold.tightest

    def stop_if_overspent(self) -> None:
        """A provider can count more than we estimated. Nothing that reply asks for is then done."""
        if self._cut_short_by:
            raise Stop(self._stopped_by(self._cut_short_by, "A reply was cut short by"))
        for cap in self._run_caps(Amount(), Amount()):
            if cap.spent > cap.limit:
                raise Stop(self._stopped_by(cap, "A model call passed"))

    def _commit_and_judge(self, hold: Hold) -> int | Cap | None:
        claim, past, most = self._claim, self._claim.app.past_spend, hold.reply
        look = partial(claim.query, lambda db: self._judge(db, hold, most, past.at_most))
        # Runs that come back from waiting look first, or their holds would keep each other out.
        if claim.run.epoch > 1 and self._in_claim == Amount():
            self._journal.checkpoint()
            if look() is None:
                return None
        self._note_account()
        self._journal.flush()
        if look() == most:
            return most

        def give_way(tx: Transaction) -> int | Cap | None:
            """Near a limit, runs do so one at a time, and the last keeps its hold."""
            tx.serialize("spend", "*" if hold.of_workspace else claim.run.job)
            reply = self._judge(tx, hold, most, past.current)
            if isinstance(reply, Cap) and reply.reason == "daily_limit":
                reply = self._judge(tx, hold, most, past.recount)
            hold.reply = reply if isinstance(reply, int) else 0
            self._note_account()
            return reply

        return self._journal.commit_if_free(give_way)

    def _judge(
        self, sql: Sql, hold: Hold, most: int, past: Callable[[Sql, str | None], Past]
    ) -> int | Cap | None:
        claim, run, config = self._claim, self._claim.run, hold.config
        of_job, of_all = past(sql, run.job), past(sql, None) if hold.of_workspace else None
        tallies = spend.tallies(sql, run, of_job.until, of_all.until if of_all else None)
        claim.stop_unless_free(tallies.state)
        self._own, self._family = tallies.own, tallies.family.spent
        beside = sum((h.held for h in self._holds if h != hold), Amount())

        def whole(day: Tally, earlier: Past) -> Tally:
            return Tally(day.spent + earlier.amount, day.held + beside)

        # A day's limit is the job's as it is now, so raising it also frees the runs that wait.
        latest = claim.app.versions.readable(sql, run.job, tallies.latest_version or run.version)
        limits = (latest or claim.version).job.limits
        caps = [*self._run_caps(tallies.family.held, beside)]
        caps += daily_caps("the job's daily", limits, whole(tallies.job_day, of_job))
        if of_all and tallies.workspace_day:
            day = whole(tallies.workspace_day, of_all)
            caps += daily_caps("the workspace's daily", config.limits, day)

        for cap in (cap for cap in caps if cap.unit == "cost" and not hold.price):
            why = why_unpriced(config, hold.model)
            raise MatinsError(
                f"{cap.whose} cost limit needs the model's `price` in matins.yaml: {why}"
            )
        hold.tightest = tightest_of(caps, hold.prompt, hold.price)
        return allowance(caps, hold.prompt, most, hold.price)

    def _run_caps(self, held_by_family: Amount, beside: Amount) -> Iterator[Cap]:
        limits, step = self._claim.version.job.limits, self._claim.own_step
        yield from run_caps("the run's", limits, Tally(self._family, held_by_family + beside))
        if step:
            yield from run_caps("the step's", step.limits, Tally(self._own, beside))

    def _note_account(self) -> None:
        holds = [hold for hold in self._holds if hold.reply]
        held = sum((hold.held for hold in holds), Amount())
        risked = sum((hold.risked for hold in holds), Amount())
        self._journal.account = Account(self._in_claim, held, risked)

    def _stopped_by(self, cap: Cap, what: str) -> Outcome:
        if cap.reason == "daily_limit" and self._claim.run.trigger not in REPEATABLE_TRIGGERS:
            return Outcome.waiting(cap.reason, f"Waiting for room under {cap}.", _WAIT_FOR_BUDGET)
        return replace(Outcome.blocked(cap.reason, f"{what} {cap}."), fatal=cap.fatal)
