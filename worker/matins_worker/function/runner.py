"""Runs an agent function, and answers its calls.

Whatever stops the run kills the function's process, so there is nothing for it to catch.
"""

import contextvars
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from matins.db.execution import logs
from matins.db.execution.steps import NewStep
from matins.db.execution.writes import call_id
from matins.db.workflow import questions
from matins.definitions.steps import Agent
from matins.outcome import DIVERGED, Outcome
from matins_worker.agent.evidence import with_cause
from matins_worker.agent.toolbox import REJECTED
from matins_worker.claim import Stop
from matins_worker.failures import SkillFailed
from matins_worker.function.history import History
from matins_worker.function.model_calls import Answer, ModelCalls
from matins_worker.function.report import outcome_of
from matins_worker.function.skill_calls import Accepted, SkillCalls
from matins_worker.skills.host import Host
from matins_worker.skills.protocol import Call, Reply
from matins_worker.workflow.context import StepContext

_LOOK_EVERY_SECONDS = 1
# Threads come to their writes in any order, so a new write waits this long for the old ones.
_PATIENCE_SECONDS = 10
_AT_ONCE = {"model": 32, "read": 8, "in turn": 1}
_MOST_LINES = 100  # Of each claim, which leaves room in the run's log for the next.
_HOW_TO_CONVERGE = (
    "After a resume, a function must make the same writes with the same arguments. Get whatever "
    "changes, such as the time or a random id, through `ctx.step` or a @skill.read. Then use "
    "`matins retry --afresh`, which repeats any write that has no `key`."
)

_ANSWERED = object()


class FunctionRunner:
    def __init__(self, ctx: StepContext, agent: Agent) -> None:
        self._ctx = ctx
        self._agent = agent
        self._name = str(agent.function)
        self._goal = ctx.render("agent.goal", agent.goal)
        journal, run = ctx.journal, ctx.run
        put = journal.stored(questions.of_run) if agent.approval else []
        asked = {each.position: each.message for each in put if each.run_id == run.id}
        self._history = History(
            ctx.position(""), journal.steps(), journal.intents, asked, run.retry
        )
        self._models = ModelCalls(ctx, agent.model, self._history, self._check_stopped)
        self._skills = SkillCalls(ctx, agent, self._history)

        # A call, the function's end, what stops the run, or word that a call has been answered.
        self._events: SimpleQueue[object] = SimpleQueue()
        self._unanswered = 0
        self._held: list[tuple[Call, Accepted]] = []
        self._stopped: BaseException | None = None
        self._threads = {kind: ThreadPoolExecutor(n, "function") for kind, n in _AT_ONCE.items()}

    def run(self) -> Outcome:
        try:
            return with_cause(self._ending(self._execute()), self._skills.evidence())
        except Stop as stop:
            raise Stop(with_cause(stop.outcome, self._skills.evidence())) from None

    def _execute(self) -> Reply:
        """Calls in flight are left to end, and are recorded, however the function ends."""
        ctx = self._ctx
        ctx.journal.checkpoint()
        with ctx.tools.host_of(self._name) as host, ExitStack() as leaving:
            leaving.callback(self._keep_last_words, host)
            activity = ctx.journal.activity.of(self._name, lambda: host.logged[:_MOST_LINES])
            leaving.enter_context(activity)
            for threads in self._threads.values():
                leaving.enter_context(threads)
            run = partial(host.run, self._context(), ctx.seconds_left(), self._events.put)
            listener = leaving.enter_context(ThreadPoolExecutor(1, "function"))
            self._start(listener, lambda: self._events.put(run()))
            try:
                reply = self._serve(host)
            except BaseException as error:
                self._stopped = self._stopped or error
            host.interrupt()
        self._check_stopped()
        return reply

    def _check_stopped(self) -> None:
        if self._stopped:
            raise self._stopped

    def _serve(self, host: Host) -> Reply:
        quiet_since = time.monotonic()
        while True:
            try:
                event = self._events.get(timeout=_LOOK_EVERY_SECONDS)
            except Empty:
                self._ctx.journal.stop_unless_free()
                waited = time.monotonic() - quiet_since
                if self._held and not self._unanswered and waited > _PATIENCE_SECONDS:
                    self._diverge(f"called {self._held[0][1].name} anew")
                continue
            quiet_since = time.monotonic()
            match event:
                case Reply():
                    return event
                case BaseException():
                    raise event
                case Call():
                    self._accept(host, event)
                case _:
                    self._unanswered -= 1

    def _accept(self, host: Host, call: Call) -> None:
        if self._unanswered or self._held:
            self._models.in_sequence = False
        if call.op == "model":
            make = self._models.accept("chat" if call.name == "chat" else "responses", call.data)
            return self._answer("model", host, call, make)
        if call.op in ("skill", "by name"):
            asked_for, bare = self._models.asked_for, call.op == "skill"
            accepted = self._skills.accept(call.name, call.data, asked_for, bare=bare)
        elif call.op == "recall":
            accepted = self._skills.recall(call.name)
        else:
            accepted = self._skills.record(call.name, call.data)
        if accepted.is_new_write:
            self._held.insert(0 if accepted.was_asked else len(self._held), (call, accepted))
        else:
            self._answer("in turn" if accepted.in_turn else "read", host, call, accepted.make)
        while self._held and not self._history.unmatched:
            call, accepted = self._held.pop(0)
            self._answer("in turn", host, call, accepted.make)
        return None

    def _answer(self, kind: str, host: Host, call: Call, make: Callable[[], Answer]) -> None:
        def answer() -> None:
            self._check_stopped()
            made = make()
            self._events.put(_ANSWERED)  # First, or the next call could seem to overlap this one.
            host.answer(call, made)

        self._unanswered += 1
        self._start(self._threads[kind], answer)

    def _start(self, threads: ThreadPoolExecutor, work: Callable[[], None]) -> None:
        def to_its_end() -> None:
            try:
                work()
            except BaseException as error:
                self._stopped = self._stopped or error
                self._events.put(error)

        threads.submit(contextvars.copy_context().run, to_its_end)

    def _ending(self, reply: Reply) -> Outcome:
        evidence = self._skills.evidence()
        if reply.status == "error":
            self._note_bad_end(reply.message)
            if REJECTED in reply.message:  # Another attempt would not change their mind.
                said = [step for step in evidence if str(step.error).startswith(REJECTED)]
                if said:
                    return Outcome.blocked("rejected", f"{said[-1].name}: {said[-1].error}")
            raise SkillFailed(f"{self._name} failed: {reply.message}")
        if self._history.unmatched:
            self._diverge("returned")
        steps = self._ctx.journal.evidence(self._ctx.scope)
        outcome = outcome_of(self._ctx, self._goal, reply, steps, self._history.dropped)
        if not outcome.succeeded:
            self._note_bad_end(outcome.headline)
        return outcome

    def _note_bad_end(self, error: str | None) -> None:
        """`History` then knows not to give back the failed calls that led here."""
        step = NewStep(kind="call", name=self._name, status="error", error=error)
        self._ctx.journal.step(self._history.new_position(), lambda: step)

    def _diverge(self, how: str) -> NoReturn:
        missed = next(iter(self._history.unmatched.values()))
        headline = f"{self._name} was resumed, and {how} without coming to {missed}."
        raise Stop(Outcome.blocked(DIVERGED, headline, _HOW_TO_CONVERGE))

    def _context(self) -> dict[str, Any]:
        ctx, names = self._ctx, self._ctx.names
        return {
            "idempotency_key": call_id(ctx.run.id, ctx.position(0)),
            "run_id": ctx.run.root_id,
            "job": ctx.run.job,
            "trace_id": ctx.run.trace_id,
            "traceparent": ctx.traceparent,
            "instance": ctx.version.instance,
            "vars": ctx.version.job.vars,
            "goal": self._goal,
            "zone": ctx.version.job.timezone,
            "slot": names["slot"] and names["slot"].isoformat(),
            "window": [names["window"][edge].isoformat() for edge in ("start", "end")],
            "findings": [
                {k: each[k] for k in ("subject", "severity")} for each in ctx.open_findings
            ],
            **{name: names.get(name) for name in ("input", "memory", "steps", "item", "feedback")},
        }

    def _keep_last_words(self, host: Host) -> None:
        """However many its log lines, after them come any traceback, and what it printed."""
        if lines := host.logged[_MOST_LINES:][-2:]:
            self._ctx.journal.defer(lambda sql: logs.add(sql, self._ctx.run.id, self._name, lines))
