"""What a worker and its skill hosts say to each other, one JSON object to a line.

Each request has a random `id`. The host repeats it in each log line, and in its one reply. In the
middle of a call it may ask which ids are `unhandled`, and then waits for a line with the answer.
An agent function's host instead sends numbered `call`s, which are answered in any order.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

# The `file` of an MCP server's tools is this and the server's name.
MCP = "mcp:"
MOST_LOG_BYTES = 4 << 20  # For one request.

Op = Literal["model", "skill", "by name", "recall", "record"]


@dataclass(frozen=True)
class Call:
    """Of an agent function, to its run. The answer has a `value`, an `error`, or neither.

    `name` is an API, a skill, or a step. `by name` is from `ctx.call`. `recall` asks for a step's
    value, and `record` gives it.
    """

    number: int
    op: Op
    name: str
    data: Any


@dataclass(frozen=True)
class Reply:
    """`refused` means that nothing happened, and `failed` that a script ran and did not succeed.

    After `error`, nobody knows.
    """

    status: Literal["ok", "unchanged", "refused", "failed", "error"]
    value: Any = None
    message: str = ""
    forget: list[str] = field(default_factory=list)
    files: list[dict[str, str]] = field(default_factory=list)  # The content is in base64.
    # What follows the message, which only the worker can mask, and so only the worker may cut.
    suffix: str = ""
    traceback: str = ""  # For the run's log.
    spoilt: bool = False  # The process is no longer as the skills' imports left it.

    @property
    def succeeded(self) -> bool:
        return self.status in ("ok", "unchanged")
