"""The agent loop. A resumed run walks the same path, and finds the early steps already recorded."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from matins.errors import suggest
from matins.payloads import check_payload, parse_json
from matins.runs.outcome import Outcome
from matins.store.execution.steps import NewStep, Step
from matins.store.workflow.questions import NewQuestion
from matins.workflow.steps import Agent, Gate
from matins.workspace.catalogue import Catalogue
from matins_worker.agent import prompt
from matins_worker.agent.progress import Progress
from matins_worker.agent.structured import conform, lenient
from matins_worker.agent.verdict import finish_tool, judge, missing_evidence
from matins_worker.calls.dispatch import call_skill
from matins_worker.model import budget, gateway
from matins_worker.model.conversation import Conversation, Turn
from matins_worker.model.replies import Message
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
        task, attempt, agent = self._task, self._attempt, self._agent
        tools = [prompt.skill_tool(s, self._pins.get(s.name, ())) for s in self._skills.values()]
        parts = {name: getattr(agent, name) for name in ("role", "goal", "context", "output")}
        opening = prompt.opening(
            {name: task.render(f"agent.{name}", template) for name, template in parts.items()},
            prompt.situation(task.names, seen_by(task, [parts, agent.pin]), attempt.settings),
        )
        conversation = Conversation(opening, [*tools, finish_tool(agent.output_schema)])
        ask = partial(gateway.complete, attempt, agent.model, conversation)
        progress = Progress(attempt.turn_limit(task.step), structured=bool(agent.output_schema))

        while not (outcome := progress.reason_to_stop()):
            position = task.position(len(conversation.turns) + 1)
            reply = attempt.step(position, partial(ask, bad_outputs=progress.bad_outputs))
            budget.stop_if_overspent(attempt)
            conversation.turns.append(turn := Turn(reply, []))
            answered = self._answer(reply, turn.answers)
            if isinstance(answered, Outcome):
                return answered
            if not self._before_retry(reply):
                progress.note(reply, answered)
        return outcome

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
            perform = partial(self._call, position, name, text)
            if name == FINISH and position not in self._attempt.journal:
                verdict = self._finish(reply, text, list(done.values()))
                if isinstance(verdict, Outcome):
                    return verdict
                perform = partial(_refusal, FINISH, text, verdict)
            done[position] = self._attempt.step(position, perform)
        for position, call in numbered.items():
            content = prompt.tool_result(done[position], self._most_chars)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
        return list(done.values())

    def _call(self, position: str, name: str, text: str) -> NewStep:
        skill = self._skills.get(name)
        if skill is None and position in self._attempt.intents:
            raise HostError(f"the skill {name} is gone, and its write is not yet recorded")
        if skill is None:
            return _refusal(name, text, f"No such tool; {suggest(name, [*self._skills, FINISH])}")
        try:
            arguments = self._parse(text)
        except ValueError as error:
            return _refusal(name, text, str(error))
        required = [other for other in self._agent.requires if other != name]
        if skill.kind == "write" and (missing := missing_evidence(required, self._evidence)):
            return _refusal(name, text, f"No write until {', '.join(missing)} has succeeded.")
        arguments |= self._pins.get(name, {})
        if (gate := self._agent.approval) and name in gate.skills:
            answer = self._task.put_question(position, self._question(gate, name, arguments))
            if answer.state == "rejected":
                why = f" They said: {answer.comment}" if answer.comment else ""
                return _refusal(name, text, f"A person refused this call, so it was not made.{why}")
        return call_skill(self._attempt, position, skill, arguments)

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
