"""A model's reply, in one shape for every provider and API, and as the journal keeps it."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from matins.db.execution.steps import NewStep
from matins.definitions.prices import Usage
from matins.payloads import encode_json

Api = Literal["chat", "responses"]
Message = dict[str, Any]  # As chat completions has it.

# On the high side for English and about right for Chinese, so that a limit errs towards stopping.
BYTES_A_TOKEN = 3
TRUNCATED = "The reply was truncated"


@dataclass(frozen=True, kw_only=True)
class Reply:
    name: str
    identity: str | None  # Of the model that gave it.
    message: Message
    api: Api = "chat"
    items: list[dict[str, Any]] | None = None  # What the Responses API wants back, reasoning too.
    fault: str | None = None  # Why it is not whole. Such a reply makes no call.
    constrained: bool = False  # Its calls came as the JSON that a Constraint asked for.
    usage: Usage
    cost: float = 0
    window: int | None = None  # The context window that its request was fitted to.
    answer: dict[str, Any] | None = None  # What an agent function is given.

    @property
    def is_prose(self) -> bool:
        return not self.message.get("tool_calls")

    @property
    def is_truncated(self) -> bool:
        return (self.fault or "").startswith(TRUNCATED)

    def as_step(self, **noted: Any) -> NewStep:
        """The result is a plain chat message, so that a worker of any release can carry on."""
        noted |= {"model": self.identity, "window": self.window, "api": self.api}
        extra = {"items": self.items, "answer": self.answer}
        return NewStep(
            kind="model",
            name=self.name,
            arguments=noted | {name: value for name, value in extra.items() if value},
            result=self.message,
            status="error" if self.fault else "ok",
            error=self.fault,
            tokens=self.usage.total,
            input_tokens=self.usage.input,
            cached_tokens=self.usage.cached,
            output_tokens=self.usage.output,
            cost=self.cost,
            estimated=self.usage.estimated,
        )

    @classmethod
    def of_step(cls, step: NewStep) -> Self:
        noted = step.arguments or {}
        return cls(
            name=step.name,
            identity=noted.get("model"),
            message=step.result,
            api=noted.get("api", "chat"),
            items=noted.get("items"),
            fault=step.error,
            # An older step has only the total.
            usage=Usage(step.tokens - step.output_tokens, step.output_tokens, step.cached_tokens),
            cost=step.cost,
            window=noted.get("window"),
        )


def size_of(data: Any) -> int:
    return len(encode_json(data))


def estimate_tokens(data: Any) -> int:
    return size_of(data) // BYTES_A_TOKEN + 1
