"""The agent loop. A resumed run walks the same path, and finds the early steps already recorded."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from matins.db.execution.steps import NewStep, Step, in_call_order
from matins.definitions.steps import Agent
from matins.errors import suggest
from matins.findings import listed_in, worst_first
from matins.outcome import Outcome
from matins.payloads import check_payload, parse_json
from matins_worker.agent import prompt
from matins_worker.agent.checking import checked
from matins_worker.agent.evidence import with_cause
from matins_worker.agent.next_action import next_action
from matins_worker.agent.progress import Progress
from matins_worker.agent.structured import conform, lenient
from matins_worker.agent.toolbox import Toolbox
from matins_worker.agent.verdict import findings_in, finish_tool, judge
from matins_worker.claim import Stop
from matins_worker.model.constraint import Constraint
from matins_worker.model.conversation import Conversation, Turn
from matins_worker.model.errors import ModelError
from matins_worker.model.interface import Request
from matins_worker.model.replies import Message, Reply
from matins_worker.parallel import batches, side_by_side
from matins_worker.reuse.reuser import Reuser, is_repeat
from matins_worker.skills.catalogue import FINISH
from matins_worker.workflow.context import StepContext
from matins_worker.workflow.step_input import step_input

# With these, nothing that the model has said is passed on.
_UNTRUSTED = ("missing_evidence", "unsupported_claim")


class _Call(NamedTuple):
    position: str
    name: str
    text: str  # Its arguments, as the model wrote them.


class AgentLoop:
    """Positions are `ID/TURN` for a model call, and `ID/TURN.N` for the Nth call it asked for."""

    def __init__(self, ctx: StepContext, agent: Agent) -> None:
        self._ctx = ctx
        self._journal = ctx.journal
        self._agent = agent
        self._toolbox = Toolbox(ctx, agent)
        self._skills, self._pins = self._toolbox.skills, self._toolbox.pins
        self._prompts = {k: ctx.render(f"agent.{k}", text) for k, text in agent.prompts.items()}
        self._seen = step_input(ctx, [agent.prompts, agent.pin])
        # A sound `finish` that was sent back only so that the model could correct its findings.
        self._doubted: dict[str, Any] | None = None

    def run(self) -> Outcome:
        if not (rule := self._agent.reuse):
            return self._ask()
        given = {"prompt": [self._prompts, self._seen], "pins": self._pins}
        reuse = Reuser(self._ctx, rule, self._skills, given)
        return reuse.outcome() or reuse.remember(self._ask(), self._evidence)

    def _ask(self) -> Outcome:
        try:
            return with_cause(self._converse(), self._evidence)
        except Stop as stop:
            outcome = with_cause(stop.outcome, self._evidence)
            raise Stop(self._with_findings(outcome, None) if outcome.final else outcome) from None

    def _converse(self) -> Outcome:
        ctx, agent, rendered = self._ctx, self._agent, self._prompts
        tools = [prompt.skill_tool(s, self._pins.get(s.name, ())) for s in self._skills.values()]
        known = [{k: each[k] for k in ("subject", "severity")} for each in ctx.open_findings]
        seen = self._seen | ({"findings": known} if known else {})
        opening = prompt.opening(rendered, prompt.situation(ctx.names, seen, ctx.settings))
        conversation = Conversation(opening, [*tools, finish_tool(agent.output_schema)])
        progress = Progress(ctx.turn_limit, agent.requires, structured=bool(agent.output_schema))

        while True:
            position = ctx.position(len(conversation.turns) + 1)
            # A recorded turn is always carried out, since it may have begun a write.
            if not self._journal.get(position) and (outcome := progress.reason_to_stop()):
                return self._as_doubted() or outcome
            useful = cache(partial(self._next_action, rendered["goal"], conversation))
            request = Request(conversation, useful, progress.bad_outputs)
            try:
                reply = ctx.ask_model(position, agent.model, request)
            except (ModelError, Stop) as error:
                if _ends_or_delays(error) and (outcome := self._as_doubted()):
                    return outcome
                raise
            conversation.turns.append(turn := Turn(Reply.of_step(reply), []))
            answered = self._answer(reply, turn.answers)
            if isinstance(answered, Outcome):
                return answered
            if not self._before_retry(reply):
                progress.note(reply, answered)

    def _next_action(self, goal: str, conversation: Conversation) -> Constraint:
        # After `matins retry` it reads afresh, but what it wrote still stands.
        steps = [s for s in self._evidence if s.is_fresh_write or not self._before_retry(s)]
        return next_action(goal, conversation.tools, self._skills, self._agent.requires, steps)

    def _answer(self, reply: Step, messages: list[Message]) -> Outcome | list[Step]:
        """Carry out one turn's calls, with any `finish` last."""
        if not (asked := reply.result.get("tool_calls")):
            nudge = f"{reply.error} Nothing in it was done." if reply.error else prompt.NUDGE
            messages.append({"role": "user", "content": nudge})
            return []
        calls = [
            _Call(f"{reply.position}.{n}", each["function"]["name"], each["function"]["arguments"])
            for n, each in enumerate(asked, 1)
        ]
        done: dict[str, Step] = {}
        for batch in batches([call for call in calls if call.name != FINISH], self._sequence_of):
            steps = side_by_side([partial(self._make, each, [*done.values()]) for each in batch])
            done |= {step.position: step for step in in_call_order(chain(*steps))}
        for call in (call for call in calls if call.name == FINISH):
            if not (step := self._journal.get(call.position)):
                verdict = self._finish(reply, call.text, [*done.values()])
                if isinstance(verdict, Outcome):
                    return verdict
                step = self._journal.step(call.position, partial(_refusal, call, verdict))
            if str(step.error).startswith(prompt.UNVERIFIED) and not self._before_retry(step):
                self._doubted = self._parse(call.text, lenient)
            done[call.position] = step
        for call, each in zip(calls, asked, strict=True):
            content = prompt.shown(done[call.position].as_told, self._ctx.settings.max_shown_chars)
            messages.append({"role": "tool", "tool_call_id": each["id"], "content": content})
        return list(done.values())

    def _sequence_of(self, call: _Call) -> str | None:
        return self._toolbox.sequence_of(call.position, call.name)

    def _make(self, calls: list[_Call], beside: list[Step]) -> list[Step]:
        """`beside` are the earlier calls of this turn, whose results the model has not seen."""
        return [self._journal.step(c.position, partial(self._call, c, beside)) for c in calls]

    def _call(self, call: _Call, beside: list[Step]) -> NewStep:
        position, name, text = call
        if not self._toolbox.has(position, name):
            return _refusal(call, f"No such tool; {suggest(name, [*self._skills, FINISH])}")
        try:
            arguments = self._parse(text)
        except ValueError as error:
            return _refusal(call, str(error))
        step = self._toolbox.call(position, self._skills[name], arguments, self._evidence, beside)
        return _refusal(call, step) if isinstance(step, str) else step

    @property
    def _evidence(self) -> list[Step]:
        return [s for s in self._journal.evidence(self._ctx.scope) if not is_repeat(s)]

    def _finish(self, reply: Step, text: str, beside: list[Step]) -> Outcome | str:
        """The run's outcome, or what to tell the model instead."""
        if self._before_retry(reply):
            return "An operator has reopened this run. Read fresh state, and try again."
        if any(step.kind == "read" or step.status == "error" for step in beside):
            return "You have not yet seen the results of this turn's calls. Read them, then finish."
        try:
            # Repairing a report is harmless. A skill's arguments are never guessed at.
            arguments = self._parse(text, lenient)
        except ValueError as error:
            return str(error)
        if isinstance(outcome := self._judge(arguments), str):
            return outcome
        outcome = self._with_findings(outcome, arguments)
        doubts = [value for each in listed_in(outcome.statements) for value in each.unverified]
        turns = sum(s.kind == "model" and not self._before_retry(s) for s in self._evidence)
        if doubts and not self._doubted and turns < self._ctx.turn_limit:
            return prompt.doubt(list(dict.fromkeys(doubts)))
        return outcome

    def _as_doubted(self) -> Outcome | None:
        """Asking the model to think again must never cost the report."""
        if self._doubted and not isinstance(outcome := self._judge(self._doubted), str):
            return self._with_findings(outcome, self._doubted)
        return None

    def _with_findings(self, outcome: Outcome, arguments: dict[str, Any] | None) -> Outcome:
        """Those of this `finish`, and any of the one that was sent back that it leaves out."""
        now, before = (
            findings_in(given) if given else None for given in (arguments, self._doubted)
        )
        if outcome.reason in _UNTRUSTED or (now is None and before is None):
            return outcome
        findings = {each.name: each for each in (*(before or ()), *(now or ()))}
        # After `matins retry`, what it says rests on what it has read since.
        fresh = [step for step in self._evidence if not self._before_retry(step)]
        listed = worst_first(findings.values())
        statement = checked(self._ctx, self._prompts, listed, self._evidence, fresh)
        return replace(outcome, statements=[statement])

    def _judge(self, arguments: dict[str, Any]) -> Outcome | str:
        schema, settings = self._agent.output_schema, self._ctx.settings
        to_output = partial(conform, schema=schema, settings=settings) if schema else None
        # Instructions say nothing of the world.
        manuals = {name for name, skill in self._skills.items() if skill.is_instructions}
        manuals -= {*self._agent.requires}
        evidence = [s for s in self._evidence if s.name not in manuals or s.status == "error"]
        return judge(arguments, evidence, self._agent.requires, to_output)

    def _before_retry(self, step: Step) -> bool:
        return step.retry < self._ctx.run.retry

    def _parse(self, text: str, parse: Callable[[str], Any] = parse_json) -> dict[str, Any]:
        settings = self._ctx.settings
        try:
            arguments = parse(text)
            check_payload(
                arguments, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth
            )
            if not isinstance(arguments, dict):
                raise ValueError("they are not an object")
        except ValueError as error:
            raise ValueError(
                f"Nothing was done: cannot read the JSON arguments ({error})."
            ) from None
        return arguments


def _ends_or_delays(error: ModelError | Stop) -> bool:
    """A halt or a shutdown does neither: the run goes on from here when it can."""
    if isinstance(error, Stop):
        return error.outcome.final or error.outcome.reason == "daily_limit"
    return True


def _refusal(call: _Call, why: str) -> NewStep:
    return NewStep(kind="call", name=call.name, status="error", arguments=call.text, error=why)
