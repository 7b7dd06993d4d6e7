"""An agent function's requests, in either API, to a provider that has either."""

import json
from contextlib import ExitStack

import pytest

from matins.testing import HttpError, call
from tests.support.flows import texts
from tests.support.functions import echo, function_job, prompts
from tests.support.providers import others
from tests.support.providers.base import Provider
from tests.support.providers.openai import OpenAI

# Each answer is held to the openai package's own types, and each stream goes through its helper.
LOOPS = """
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOL = {"name": "ask", "parameters": SCHEMA, "strict": True}

def answer(api, kind, stream, **request):
    if not stream:
        return kind.model_validate(api.create(model="x", **request).to_dict())
    with api.stream(model="x", **request) as events:
        events.until_done()
        return events.get_final_response() if kind is Response else events.get_final_completion()

def chat(stream):
    said = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]
    options = {"tools": [{"type": "function", "function": TOOL}], "temperature": 0.5}
    options |= {"stream_options": {"include_usage": True}} if stream else {}
    while True:
        reply = answer(client.chat.completions, ChatCompletion, stream, messages=said, **options)
        said.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return Report(message.content, output=reply.usage.total_tokens)
        for each in message.tool_calls:
            result = json.dumps(ask(**json.loads(each.function.arguments)))
            said.append({"role": "tool", "tool_call_id": each.id, "content": result})

def responses(stream):
    said = [{"role": "user", "content": [{"type": "input_text", "text": "Go."}]}]
    options = {"tools": [{"type": "function", **TOOL}], "instructions": "Be brief."}
    while True:
        reply = answer(client.responses, Response, stream, input=said, **options)
        said += reply.output
        if not (calls := [item for item in reply.output if item.type == "function_call"]):
            return Report(reply.output_text, output=reply.usage.total_tokens)
        for each in calls:
            result = json.dumps(ask(**json.loads(each.arguments)))
            said.append({"type": "function_call_output", "call_id": each.call_id, "output": result})
"""
WORK = [[call("ask", text="a"), call("ask", text="b")], "Both are sent."]


@pytest.fixture
def serve(site):
    with ExitStack() as stack:

        def serve(kind, script=WORK, **model):
            provider = stack.enter_context(kind(script))
            site.config(models={"default": {"name": "m", "base_url": provider.url} | model})
            return provider

        yield serve


def paths(provider):
    return [request.path.rpartition("/")[2] for request in provider.received]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("spoken", ["chat", "responses"])
@pytest.mark.parametrize(
    ("kind", "entry", "path"),
    [
        (Provider, {}, "completions"),
        (others.Gemini, {"stream": True}, "completions"),
        (OpenAI, {}, "responses"),  # It refuses tools in chat completions, and names the other.
        (OpenAI, {"api": "responses", "stream": True}, "responses"),
    ],
)
def test_either_api_works_on_any_provider_across_a_crash(
    site, serve, kind, entry, path, spoken, stream
):
    provider = serve(kind, **entry)
    function_job(site, f"return {spoken}({stream})", above=LOOPS)
    run = site.work(site.claim(site.fire(), after="ask"))

    assert (run.verdict, run.headline, texts(site)) == ("acted", "Both are sent.", ["a", "b"])
    assert (run.attempts, len(provider.requests), paths(provider)[-1]) == (2, 2, path)
    assert provider.requests[1].results("ask") == [{"number": 1}, {"number": 2}]
    assert "Be brief." in provider.received[-1].body.decode()
    assert run.output == site.steps(run)[-1].tokens > 0


def test_reasoning_goes_back_to_the_model_that_wrote_it_and_nothing_is_stored_there(site, serve):
    provider = serve(OpenAI, api="responses")
    function_job(site, "return responses(False)", above=LOOPS)
    site.work(site.fire())
    sent = provider.received[-1].json()
    assert [item.get("type") for item in sent["input"]][1:3] == ["reasoning", "function_call"]
    assert (sent["store"], provider.refused) == (False, [])


@pytest.mark.parametrize(
    ("api", "request_", "expected"),
    [
        (
            "chat",
            "client.responses.parse(input='Go.', text_format=Disk, **ALSO).output_parsed",
            {"response_format": ["json_schema", "type"], "top_k": 3, "max_tokens": 50},
        ),
        (
            "responses",
            "client.chat.completions.parse(messages=GO, response_format=Disk, model='x', "
            "max_tokens=50).choices[0].message.parsed",
            {"text": ["format"], "max_output_tokens": 50},
        ),
    ],
)
def test_structured_output_is_translated(site, serve, api, request_, expected):
    above = """
        import pydantic
        class Disk(pydantic.BaseModel):
            full: bool
        GO = [{"role": "user", "content": "Go."}]
        ALSO = {"model": "x", "max_output_tokens": 50, "extra_body": {"top_k": 3}}
        """
    provider = serve(Provider if api == "chat" else OpenAI, ['{"full": true}'], api=api)
    function_job(site, f"return {request_}", above=above)
    assert site.work(site.fire()).output == {"full": True}
    sent = provider.received[-1].json()
    shapes = {k: sorted(v) if isinstance(v, dict) else v for k, v in sent.items() if k in expected}
    assert shapes == expected
    assert '"full": {' in json.dumps(sent)


def test_what_cannot_be_recorded_or_translated_is_refused_by_name(site, serve):
    provider = serve(OpenAI, api="responses")
    attempts = {
        "`previous_response_id` needs state": "respond(previous_response_id='resp_1')",
        "`conversation` needs state": "respond(conversation='conv_1')",
        "`item_reference` needs state": "respond(input=[{'id': 'msg_1'}])",
        "`web_search` is a tool of the provider's": "respond(tools=[{'type': 'web_search'}])",
        "`web_search_options` is a tool": "say('Go.', web_search_options={})",
        "POST /v1/embeddings cannot be": "client.embeddings.create(model='x', input='Go.')",
        "`stop`. Leave that out, or set the model's `api: chat`": "say('Go.', stop='x')",
        "no request for the Responses API": "respond(input=[7])",
        "cannot read the request": "say('Go.', response_format='json')",
        "must be more than zero": "say('Go.', max_tokens=-1)",
    }
    body = f"""
        def respond(**more):
            client.responses.create(**{{"model": "x", "input": "Go."}} | more)
        said = []
        for attempt in {[*attempts.values()]}:
            try:
                eval(attempt)
            except Exception as error:
                said.append(error.message)
        return said
        """
    function_job(site, body)
    said = site.work(site.fire()).output
    assert [cause for cause, text in zip(attempts, said, strict=True) if cause not in text] == []
    assert provider.received == []


def test_a_providers_refusal_reaches_the_function_and_a_fallback_is_used(site):
    site.config(models={"default": {"name": "m", "fallback": "other"}, "other": {"name": "o"}})
    body = """
        try:
            say("bad")
        except Exception as error:
            return f"{say('good')} {error.status_code} {'No such thing' in error.message}"
        """
    function_job(site, body)

    def script(request):
        if request.messages[0]["content"] == "bad":
            return HttpError(400, "No such thing.")
        return HttpError(503) if request.body["model"] == "m" else echo(request)

    run = site.run(script)
    assert (run.headline, site.steps(run)[0].name) == ("re: good 400 True", "o")


def test_a_client_that_times_out_and_asks_again_pays_once(site):
    body = """
        import httpx2, openai
        def on_request(request):
            if request.headers["x-stainless-retry-count"] == "1":
                reach("asked again")
        http = httpx2.Client(event_hooks={"request": [on_request]})
        global client
        client = openai.OpenAI(timeout=0.2, max_retries=20, http_client=http)
        return say("Go.")
        """
    function_job(site, body)
    slow, again = site.world.hold("model"), site.world.hold("asked again")
    site.model.script = lambda request: site.world.reach("model") or echo(request)
    with site.working_on(run := site.fire()):
        again.wait_until_reached()
        again.open()
        slow.open()
    assert (site.get(run).headline, prompts(site)) == ("re: Go.", ["Go."])


def test_several_choices_share_the_budget_and_all_come_back(site):
    body = """
        go = [{"role": "user", "content": "Go."}]
        reply = client.chat.completions.create(model="x", messages=go, n=2)
        return "".join(choice.message.content for choice in reply.choices)
        """
    function_job(site, body, limits={"tokens": 1000})
    run = site.run([{"choices": [{"message": {"content": text}} for text in "ab"]}])
    assert run.headline == "ab"
    assert 400 < site.model.requests[0].body["max_tokens"] < 500
