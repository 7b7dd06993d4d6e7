"""A request that an agent function has written, to be passed on to the run's model. Pure."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from matins.redaction import redact
from matins_worker.model.conversation import Conversation
from matins_worker.model.errors import ModelRefused
from matins_worker.model.quirks import CAPS
from matins_worker.model.replies import BYTES_A_TOKEN, Api, Message, size_of

_SEND_ALL = "Send the whole conversation in `input`."
_STATE = {
    "previous_response_id": _SEND_ALL,
    "conversation": _SEND_ALL,
    "prompt": "Send its text in `instructions`.",
    "background": "Leave it out.",
}
_OWN_TOOLS = ("function", "custom")
# A picture or a file is billed by what is in it, and not by the length of its base64.
_MEDIA = ("image_url", "input_image", "input_audio", "file", "input_file")
_TOKENS_FOR_MEDIA = 1500
# Each starts with one fixed kind of character, so that a long prompt is skipped through quickly.
_UUID_TAIL = re.compile(r"-(?:[0-9a-f]{4}-){3}[0-9a-f]{12}")
_UUID_HEAD = 8
# A date, a time of day, or Unix time.
_TIME = re.compile(
    r"[0-9](?<![0-9]{2})(?:\d{3}-\d\d-\d\d|\d?:\d\d(?::\d\d(?:\.\d+)?)?"
    r"|(?<=[12])\d{9}(?:\.\d+|\d{3}|\d{9})?(?!\d))"
)


@dataclass(kw_only=True)
class Relayed(Conversation):
    """Its `task` is only what has been added since the model last spoke, for the journal."""

    api: Api
    body: dict[str, Any]  # With no model, and no limit on the reply.
    model: str
    max_tokens: int | None
    digest: str
    outline: str  # A digest of its model, its tools and who speaks when.
    gist: str  # One of what is said, but for times, random ids and what tools have returned.
    size: int

    @classmethod
    def of(cls, api: Api, sent: dict[str, Any], most_chars: int) -> Self:
        """Raises ModelRefused for what cannot be recorded, or is no such request."""
        try:
            return cls._read(api, sent, most_chars)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            what = "chat completions" if api == "chat" else "the Responses API"
            raise ModelRefused(f"this is no request for {what} ({error!r}).") from None

    @classmethod
    def _read(cls, api: Api, sent: dict[str, Any], most_chars: int) -> Self:
        body = {k: v for k, v in sent.items() if v is not None and k not in ("model", *CAPS)}
        if api == "responses" and isinstance(body.get("input"), str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        items, tools = body["messages" if api == "chat" else "input"], body.get("tools", [])
        if why := next(_unrecordable(body, items, tools), None):
            raise ModelRefused(why)
        if body.get("instructions"):
            items = [{"role": "system", "content": body["instructions"]}, *items]
        cap = min((int(sent[name]) for name in CAPS if sent.get(name)), default=None)
        if (cap or 1) < 1 or int(body.get("n", 1)) < 1:
            raise ValueError("`n` and the limit on the reply must be more than zero")
        model = str(sent.get("model"))
        tools = [{"function": t.get("function", t)} for t in tools if t["type"] == "function"]
        names = [tool["function"]["name"] for tool in tools]
        media = [part for part in _parts(items) if part.get("type") in _MEDIA]
        return cls(
            task=_news(items, most_chars),
            tools=tools,
            api=api,
            body=body,
            model=model,
            max_tokens=cap,
            digest=_digest([api, sent]),
            outline=_digest([api, model, names, [_speaker(item) for item in items]]),
            gist=_gist(items),
            size=size_of(body) + sum(_TOKENS_FOR_MEDIA * BYTES_A_TOKEN - size_of(m) for m in media),
        )

    @property
    def choices(self) -> int:
        """How many replies it asks for."""
        return int(self.body.get("n", 1))

    @property
    def length(self) -> int:
        return len(self.body["messages" if self.api == "chat" else "input"])

    def _size(self, identity: str) -> int:
        return self.size


def _unrecordable(body: dict[str, Any], items: list[Message], tools: list[Any]) -> Iterator[str]:
    kept = [(name, fix) for name, fix in _STATE.items() if body.get(name)]
    kept += [("item_reference", _SEND_ALL) for item in items if _speaker(item) == "item_reference"]
    for name, fix in kept:
        yield f"`{name}` needs state that is kept at the provider, which cannot be recorded. {fix}"
    hosted = [tool["type"] for tool in tools if tool["type"] not in _OWN_TOOLS]
    for name in hosted + ["web_search_options"] * ("web_search_options" in body):
        yield f"`{name}` is a tool of the provider's, which cannot be recorded. Use a @skill."


def _speaker(item: Message) -> str:
    kind = str(item.get("role") or item.get("type") or "item_reference")
    if kind.endswith("_output"):
        return "tool"
    return "assistant" if kind == "reasoning" or kind.endswith("_call") else kind


def _news(items: list[Message], most_chars: int) -> list[Message]:
    spoken = [n for n, item in enumerate(items, 1) if _speaker(item) == "assistant"]
    new = items[max(spoken, default=0) :]
    return [{"role": _speaker(item), "content": redact(_text(item))[:most_chars]} for item in new]


def _text(item: Message) -> str:
    if isinstance(content := item.get("content") or item.get("output") or "", str):
        return content
    return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)


def _parts(items: list[Message]) -> Iterator[dict[str, Any]]:
    for item in items:
        if isinstance(content := item.get("content") or item.get("output"), list):
            yield from content


def _gist(items: list[Message]) -> str:
    text = json.dumps([item for item in items if _speaker(item) != "tool"])
    *before, last = _UUID_TAIL.split(text)
    text = "".join(part[:-_UUID_HEAD] for part in before) + last
    return hashlib.sha256(_TIME.sub("", text).encode()).hexdigest()[:32]


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]
