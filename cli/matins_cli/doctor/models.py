"""Has a model call a tool and read its result: nothing less shows that an agent can run on it."""

from matins.definitions.config import Config, Price
from matins.definitions.prices import price_of
from matins.errors import MatinsError
from matins.redaction import redact
from matins.settings import Settings
from matins_cli.doctor.results import Result
from matins_worker.agent.prompt import tool
from matins_worker.model.constraint import Choice, Constraint
from matins_worker.model.conversation import Conversation, Turn
from matins_worker.model.errors import ModelError
from matins_worker.model.interface import Request
from matins_worker.model.provider import Provider
from matins_worker.model.replies import Reply

_TOOL = tool("ping", "Check that the service is up.", {})
_TASK = "Call the tool ping. Then say what it returned."
# Room for a reasoning model to think first.
_MOST_TOKENS = 2048
_API_NAMES = {"chat": "chat completions", "responses": "the Responses API"}


def try_model(settings: Settings, config: Config, name: str, *, by_agent: bool) -> Result:
    check = f"model {name}"
    try:
        model = config.model(name)
        provider = Provider(model, settings, job="", trace_id="doctor")
        reply = _exchange(provider, min(model.max_output_tokens, _MOST_TOKENS), by_agent)
    except MatinsError as error:
        return Result("failed", check, f"{error}.")
    except ModelError as error:
        return Result("failed", check, redact(str(error)), "Check its name, base URL and API key.")
    detail = redact(f"{model.name} answers at {model.base_url}, on {_API_NAMES[reply.api]}")
    if by_agent and reply.is_prose:
        fix = "An agent needs a model, and a server, that support tool calls."
        return Result("warning", check, f"{detail}, but made no tool call when asked to.", fix)
    called = " It called a tool, and took its result." * by_agent
    return Result("ok", check, f"{detail}.{called} {_price(price_of(config, model))}")


def _price(price: Price | None) -> str:
    if not price:
        return "It has no price."
    unit = f" {price.currency}" if price.currency else ""
    return f"A million tokens cost {price.input:g}{unit} in and {price.output:g}{unit} out."


def _exchange(provider: Provider, max_tokens: int, with_tools: bool) -> Reply:
    """The reply with the call, or else the last one."""
    if not with_tools:
        question = Conversation([{"role": "user", "content": "Reply with OK."}], [])
        return provider.complete(Request(question, max_tokens=max_tokens))
    conversation = Conversation([{"role": "user", "content": _TASK}], [_TOOL])
    ping = Choice("ping", "ping", _TOOL["function"]["parameters"], several=False)
    only_ping = Constraint([ping], "Answer in JSON.")
    for _ in range(2):
        reply = provider.complete(Request(conversation, lambda: only_ping, max_tokens=max_tokens))
        if not reply.is_prose:
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": '"pong"'}
                for call in reply.message["tool_calls"]
            ]
            conversation.turns.append(Turn(reply, results))
            provider.complete(Request(conversation, max_tokens=max_tokens))
            break
        conversation.turns.append(Turn(reply, [{"role": "user", "content": _TASK}]))
    return reply
