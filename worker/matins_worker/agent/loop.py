"""The agent loop. A resumed run walks the same path, and finds the early steps already recorded."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from matins.errors import suggest
from matins.payloads import check_payload, parse_json
from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep, Step
from matins.store.workflow import questions
from matins.store.workflow.questions import NewQuestion
from matins.workflow.steps import Agent, Gate
from matins.workspace.catalogue import Catalogue
from matins_worker.agent import prompt
from matins_worker.agent.evidence import why_no_write, with_cause
from matins_worker.agent.next_action import next_action
from matins_worker.agent.progress import Progress
from matins_worker.agent.structured import conform, lenient
from matins_worker.agent.verdict import finish_tool, judge
from matins_worker.attempt import Stop
from matins_worker.calls.dispatch import call_skill
from matins_worker.model import budget, gateway
from matins_worker.model.constraint import Constraint
from matins_worker.model.conversation import Conversation, Turn
from matins_worker.model.interface import Request
from matins_worker.model.replies import Message, Reply
from matins_worker.skills.catalogue import FINISH
from matins_worker.skills.host import HostError
from matins_worker.workflow.sight import seen_by
from matins_worker.workflow.task import Task


class AgentLoop:
    """Positions are `ID/TURN` for a model call, and `ID/TURN.N` for the Nth call it asked for."""

    def __init__(self, task: Task, agent: Agent) -> None:
        self._task = task
        self._attempt = task.attempt
        self._agent = agent
        self._skills = Catalogue(dict(task.skills)).allowed(agent.skills)
        self._most_chars = task.attempt.settings.max_shown_chars
        self._pins = task.evaluate("agent.pin", agent.pin)

    def run(self) -> Outcome:
        try:
            return with_cause(self._converse(), self._evidence)
        except Stop as stop:
            raise Stop(with_cause(stop.outcome, self._evidence)) from None

    def _converse(self) -> Outcome:
        task, attempt, agent = self._task, self._attempt, self._agent
        tools = [prompt.skill_tool(s, self._pins.get(s.name, ())) for s in self._skills.values()]
        parts = {name: getattr(agent, name) for name in ("role", "goal", "context", "output")}
        rendered = {name: task.render(f"agent.{name}", text) for name, text in parts.items()}
        seen = seen_by(task, [parts, agent.pin])
        opening = prompt.opening(rendered, prompt.situation(task.names, seen, attempt.settings))
        conversation = Conversation(opening, [*tools, finish_tool(agent.output_schema)])
        progress = Progress(
            attempt.turn_limit(task.step), agent.requires, structured=bool(agent.output_schema)
        )
        ask = partial(self._ask, rendered["goal"], conversation, progress)

        while True:
            position = task.position(len(conversation.turns) + 1)
            # A turn that an earlier release let it take may have begun a write.
            if position not in attempt.journal and (outcome := progress.reason_to_stop()):
                return outcome
            reply = attempt.step(position, ask)
            budget.stop_if_overspent(attempt)
            conversation.turns.append(turn := Turn(Reply.of_step(reply), []))
            answered = self._answer(reply, turn.answers)
            if isinstance(answered, Outcome):
                return answered
            if not self._before_retry(reply):
                progress.note(reply, answered)

    def _ask(self, goal: str, conversation: Conversation, progress: Progress) -> NewStep:
        @cache
        def useful() -> Constraint:
            # After `matins retry` it reads afresh, but what it wrote still stands.
            steps = [s for s in self._evidence if s.is_fresh_write or not self._before_retry(s)]
            return next_action(goal, conversation.tools, self._skills, self._agent.requires, steps)

        request = Request(conversation, useful, progress.bad_outputs)
        return gateway.complete(self._attempt, self._agent.model, request)

    def _answer(self, reply: Step, messages: list[Message]) -> Outcome | list[Step]:
        """Carry out one turn's calls in order, with any `finish` last."""
        if not (calls := reply.result.get("tool_calls")):
            nudge = f"{reply.error} Nothing in it was done." if reply.error else prompt.NUDGE
            messages.append({"role": "user", "content": nudge})
            return []
        numbered = {f"{reply.position}.{n}": call for n, call in enumerate(calls, 1)}
        done: dict[str, Step] = {}
        for position in sorted(numbered, key=lambda p: numbered[p]["function"]["name"] == FINISH):
            name, text = (numbered[position]["function"][part] for part in ("name", "arguments"))
            beside = list(done.values())
            perform = partial(self._call, position, name, text, beside)
            if name == FINISH and position not in self._attempt.journal:
                verdict = self._finish(reply, text, beside)
                if isinstance(verdict, Outcome):
                    return verdict
                perform = partial(_refusal, FINISH, text, verdict)
            done[position] = self._attempt.step(position, perform)
        for position, call in numbered.items():
            content = prompt.tool_result(done[position], self._most_chars)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
        return list(done.values())

    def _call(self, position: str, name: str, text: str, beside: list[Step]) -> NewStep:
        skill = self._skills.get(name)
        if skill is None and position in self._attempt.intents:
            raise HostError(f"the skill {name} is gone, and its write is not yet recorded")
        if skill is None:
            return _refusal(name, text, f"No such tool; {suggest(name, [*self._skills, FINISH])}")
        try:
            arguments = self._parse(text)
        except ValueError as error:
            return _refusal(name, text, str(error))
        requires = self._agent.requires
        why = skill.kind == "write" and why_no_write(name, requires, self._evidence, beside)
        if why and not self._under_way(position):
            return _refusal(name, text, why)
        arguments |= self._pins.get(name, {})
        if (gate := self._agent.approval) and name in gate.skills:
            answer = self._task.put_question(position, self._question(gate, name, arguments))
            if answer.state == "rejected":
                why = f" They said: {answer.comment}" if answer.comment else ""
                return _refusal(name, text, f"A person refused this call, so it was not made.{why}")
        return call_skill(self._attempt, position, skill, arguments)

    def _under_way(self, position: str) -> bool:
        """A write that was begun, or put to a person, goes on whatever the rules say now."""
        attempt = self._attempt
        return position in attempt.intents or bool(
            self._agent.approval
            and attempt.durably(lambda db: questions.latest(db, attempt.run.id, position))
        )

    def _question(self, gate: Gate, name: str, arguments: dict[str, Any]) -> NewQuestion:
        return NewQuestion(
            step=self._task.label,
            message=f"May {self._attempt.run.job} call {name}?",
            details=json.dumps(arguments, ensure_ascii=False, indent=2),
            asking=gate,
        )

    @property
    def _evidence(self) -> list[Step]:
        return self._attempt.evidence(self._task.scope)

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
        schema, settings = self._agent.output_schema, self._attempt.settings
        to_output = partial(conform, schema=schema, settings=settings) if schema else None
        return judge(arguments, self._evidence, self._agent.requires, to_output)

    def _before_retry(self, step: Step) -> bool:
        return step.round < self._attempt.run.round

    def _parse(self, text: str, parse: Callable[[str], Any] = parse_json) -> dict[str, Any]:
        settings = self._attempt.settings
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


def _refusal(name: str, text: str, why: str) -> NewStep:
    return NewStep(kind="call", name=name, status="error", arguments=text, error=why)
