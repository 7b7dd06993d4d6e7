"""An OpenAI-compatible server on loopback that answers from a script."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matins.embedded.loopback import Answer, HttpRequest, LoopbackServer
from matins.errors import describe


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any] | str  # A string is sent as it is.


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str = "scripted error"
    code: str | None = None
    retry_after: str | None = None


def call(name: str, /, **arguments: Any) -> Call:
    return Call(name, arguments)


def finish(
    verdict: str,
    headline: str = "Done.",
    details: Any = None,
    findings: Sequence[Mapping[str, Any]] | None = None,
) -> Call:
    """Each finding has a `subject`, a `severity` and a `summary`. An empty list is an all-clear."""
    given = {"details": details, "findings": None if findings is None else list(findings)}
    optional = {name: value for name, value in given.items() if value is not None}
    return call("finish", verdict=verdict, headline=headline, **optional)


@dataclass(frozen=True)
class Request:
    """What the model was sent."""

    body: dict[str, Any]
    headers: Mapping[str, str]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self.body["messages"])

    @property
    def prompt(self) -> str:
        return "\n\n".join(message["content"] for message in self.messages[:2])

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def turn(self) -> int:
        """How many times the model has answered in this conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)

    def results(self, name: str | None = None) -> list[Any]:
        """What a tool, or every tool, has returned so far."""
        names: dict[str, str] = {}
        found = []
        for message in self.messages:
            names |= {c["id"]: c["function"]["name"] for c in message.get("tool_calls", [])}
            if message["role"] == "tool" and name in (None, names[message["tool_call_id"]]):
                try:
                    found.append(json.loads(message["content"]))
                except ValueError:  # It was cut.
                    found.append(message["content"])
        return found


# A dict is a whole response body, and so is an iterator of bytes.
Reply = Call | list[Call] | str | HttpError | dict[str, Any] | Iterator[bytes]
Script = Sequence[Reply] | Callable[[Request], Reply]


class ScriptedModel(LoopbackServer):
    """A script is a function of the request, or one reply for each turn.

    A list is indexed by the turn of the conversation, not by a count of requests. So one script
    serves many runs at once, and a resumed run picks it up at the right place.
    """

    def __init__(self, script: Script = ()) -> None:
        super().__init__()
        self.script = script
        self.url = f"{self.address}/v1"
        self.requests: list[Request] = []

    def answer(self, request: HttpRequest) -> Answer:
        if request.path != "/v1/chat/completions":
            return 404, {"error": {"message": "only /v1/chat/completions is scripted"}}
        asked = Request(request.json(), request.headers)
        self.requests.append(asked)
        reply = self._reply(asked)
        if isinstance(reply, HttpError):
            headers = {"Retry-After": reply.retry_after} if reply.retry_after else {}
            return reply.status, {"error": {"message": reply.message, "code": reply.code}}, headers
        if isinstance(reply, dict | Iterator):
            return 200, reply
        return 200, _completion(asked, reply, prompt_tokens=len(request.body) // 4)

    def _reply(self, request: Request) -> Reply:
        if not callable(self.script):
            if request.turn >= len(self.script):
                return HttpError(400, f"the script has no reply for turn {request.turn + 1}")
            return self.script[request.turn]
        try:
            return self.script(request)
        except Exception as error:
            return HttpError(400, f"the script raised {describe(error)}")


def _completion(request: Request, reply: Call | list[Call] | str, prompt_tokens: int) -> Any:
    message: dict[str, Any] = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        message["content"] = None
        message["tool_calls"] = [
            {
                "id": f"call_{request.turn}_{index}",
                "type": "function",
                "function": {
                    "name": c.name,
                    "arguments": c.arguments
                    if isinstance(c.arguments, str)
                    else json.dumps(c.arguments),
                },
            }
            for index, c in enumerate(reply if isinstance(reply, list) else [reply])
        ]
    completion_tokens = len(json.dumps(message)) // 4
    return {
        "id": f"scripted-{request.turn}",
        "object": "chat.completion",
        "created": 0,
        "model": request.body["model"],
        "choices": [
            {
                "index": 0,
                "message": message,
                "finish_reason": "stop" if isinstance(reply, str) else "tool_calls",
            }
        ],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        },
    }
