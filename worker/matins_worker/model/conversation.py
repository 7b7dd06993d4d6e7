"""A conversation, and what one model is sent of it. Pure, so a resumed run sends the same."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from matins.payloads import parse_json
from matins.store.execution.steps import Step
from matins.workspace.config import Model
from matins_worker.model.replies import BYTES_A_TOKEN, Message, estimate_tokens, size_of

_LEAST_KEPT_CHARS = 200
_CUT = "\n[cut: {:,} more characters left out, to fit the context]"
_DROPPED = "\n\n[cut: your first {} turns are left out, to fit the context]"


@dataclass(frozen=True)
class Turn:
    reply: Step
    answers: list[Message]
    _sent: dict[str, tuple[list[Message], int]] = field(default_factory=dict)

    def as_sent_to(self, identity: str) -> tuple[list[Message], int]:
        """Its messages, and their size. Kept, since every later call sends them again."""
        if identity not in self._sent:
            messages = [_echo(self.reply, identity), *self.answers]
            self._sent[identity] = messages, size_of(messages)
        return self._sent[identity]


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    tokens: int  # An estimate.


@dataclass
class Conversation:
    task: list[Message]  # Never trimmed.
    tools: list[dict[str, Any]]
    turns: list[Turn] = field(default_factory=list)

    @property
    def last_tokens(self) -> int:
        return self.turns[-1].reply.tokens if self.turns else 0

    def window_of(self, model: Model) -> int | None:
        """As an overflow earlier in this run showed it to be, or else as configured."""
        for turn in reversed(self.turns):
            noted = turn.reply.arguments or {}
            if noted.get("window") and noted.get("model") == model.identity:
                return int(noted["window"])
        return model.context_window

    def request(self, model: Model, room: int | None) -> Request:
        """Within `room` tokens if that can be done."""
        identity, tools = model.identity, {"tools": self.tools} if self.tools else {}
        sent = [turn.as_sent_to(identity) for turn in self.turns]
        turns = [messages for messages, _ in sent]
        size = size_of({"messages": self.task} | tools) + sum(size for _, size in sent)
        if room and size > room * BYTES_A_TOKEN:
            body = {"messages": _trimmed(self.task, turns, size - room * BYTES_A_TOKEN)} | tools
            return Request(body, estimate_tokens(body))
        return Request({"messages": [*chain(self.task, *turns)]} | tools, size // BYTES_A_TOKEN + 1)


def _trimmed(task: list[Message], turns: list[list[Message]], excess: int) -> list[Message]:
    """Old tool output goes first, and then old turns."""
    task, turns = list(task), [list(turn) for turn in turns]
    for turn in turns:
        for index, message in enumerate(turn):
            if excess > 0 and message["role"] == "tool":
                turn[index] = _shortened(message, excess)
                excess -= size_of(message) - size_of(turn[index])
    dropped = 0
    while excess > 0 and dropped < len(turns) - 1:
        excess -= size_of(turns[dropped]) - (0 if dropped else len(_DROPPED))
        dropped += 1
    if dropped:
        task[-1] = task[-1] | {"content": task[-1]["content"] + _DROPPED.format(dropped)}
    return [*chain(task, *turns[dropped:])]


def _shortened(message: Message, excess: int) -> Message:
    text, marker = message["content"], len(_CUT) + 10
    keep = max(int(len(text) * (1 - (excess + marker) / size_of(text))), _LEAST_KEPT_CHARS)
    if keep + marker >= len(text):
        return message
    return message | {"content": text[:keep] + _CUT.format(len(text) - keep)}


def _echo(reply: Step, identity: str) -> Message:
    """A provider demands its own extra fields back, and refuses another's."""
    message = reply.result
    own = (reply.arguments or {}).get("model", identity) == identity
    echoed = dict(message) if own else {"role": "assistant", "content": message["content"]}
    if calls := message.get("tool_calls"):
        echoed["tool_calls"] = [
            (call if own else {"id": call["id"], "type": "function"})
            | {"function": _readable(call["function"])}
            for call in calls
        ]
    elif not message["content"]:
        echoed["content"] = "(no reply)"  # Some refuse a message with nothing in it.
    return echoed


def _readable(function: dict[str, str]) -> dict[str, str]:
    """vLLM and llama.cpp parse the history, and fail on arguments that they sent themselves."""
    try:
        fine = isinstance(parse_json(function["arguments"]), dict)
    except ValueError:
        fine = False
    return function if fine else function | {"arguments": "{}"}
