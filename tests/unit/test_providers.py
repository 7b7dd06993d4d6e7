"""What providers really send, made regular."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from matins.definitions.config import Model
from matins.definitions.prices import Usage
from matins_worker.model import chat, responses
from matins_worker.model.errors import (
    BadRequest,
    ContextOverflow,
    ModelError,
    ModelRefused,
    OutputRanOut,
    classify,
)
from matins_worker.model.quirks import Quirks
from matins_worker.model.reading import regular

MODEL = Model(name="m", base_url="http://127.0.0.1/v1")
CALL = '{"name": "look", "arguments": {"at": "db"}}'


def read(message, finish_reason="stop"):
    answer = {"choices": [{"message": message, "finish_reason": finish_reason}]}
    return regular(chat.output(answer), ["look"], serial=0)


def calls(message):
    found = message.get("tool_calls", [])
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in found]


@pytest.mark.parametrize(
    "message",
    [
        {"content": CALL},
        {"content": CALL, "tool_calls": []},
        {"content": f"```json\n{CALL}\n```"},
        {"content": f"<think>Hmm.</think>\n<tool_call>\n{CALL}\n</tool_call>"},
        {"content": f"[{CALL}]"},
        {"content": f"<|tool_call|>[{CALL}]"},
        {"content": f"<tool_call>[{CALL}]"},
        {"content": CALL.replace("arguments", "parameters")},
        {"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": CALL}]},
        {"function_call": {"name": "look", "arguments": '{"at": "db"}'}},
        {"tool_calls": [{"function": {"name": "look", "arguments": {"at": "db"}}}]},
        {"tool_calls": [{"function": {"name": "look", "arguments": json.dumps('{"at": "db"}')}}]},
    ],
)
def test_a_call_in_any_form_is_a_call(message):
    assert calls(read(message)) == [("look", {"at": "db"})]


@pytest.mark.parametrize(
    "content",
    [
        f"I could call {CALL}",
        f"{CALL} {CALL}",
        CALL.replace("look", "wipe"),
        CALL[:-1],
        '{"name": "look"}',
        "[]",
        f"[{CALL}, 1]",
        f"<tool_call>{CALL}</tool_call> and then <tool_call>{CALL}</tool_call>",
    ],
)
def test_text_that_only_resembles_a_call_stays_text(content):
    assert read({"content": content}) == {"role": "assistant", "content": content}


@pytest.mark.parametrize(
    "content", [f"[{CALL}, {CALL}]", f"<tool_call>\n{CALL}\n</tool_call>\n" * 2]
)
def test_a_message_of_several_calls_is_those_calls(content):
    assert calls(read({"content": content})) == [("look", {"at": "db"})] * 2


@pytest.mark.parametrize("arguments", ["", " ", None, "null", '""', {}])
def test_no_arguments_are_an_empty_object(arguments):
    message = {"tool_calls": [{"id": "1", "function": {"name": "look", "arguments": arguments}}]}

    assert read(message)["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("reason", ["length", "content_filter", "content_filter: RECITATION"])
def test_a_reply_that_was_cut_short_makes_no_call_even_if_it_parses(reason):
    assert calls(read({"content": CALL}, reason)) == []


@pytest.mark.parametrize(
    ("more", "usage"),
    [
        ({"total_tokens": 900}, Usage(100, 800)),  # Only the total has the reasoning.
        ({"prompt_tokens_details": {"cached_tokens": 60}}, Usage(100, 10, 60)),
        ({"prompt_tokens_details": {"cached_tokens": 999}}, Usage(100, 10, 100)),
        ({"prompt_tokens_details": {"cache_write_tokens": 30}}, Usage(100, 10, 0, 30)),
        ({"prompt_tokens_details": None, "prompt_cache_hit_tokens": 64}, Usage(100, 10, 64)),
    ],
)
def test_usage_is_read_in_each_providers_words(more, usage):
    assert chat.usage({"usage": {"prompt_tokens": 100, "completion_tokens": 10} | more}) == usage


def quota(message):
    return {"code": "insufficient_quota", "message": message}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, {"code": "insufficient_quota", "message": "You exceeded your quota."}, ModelRefused),
        (429, [{"error": {"code": 429, "message": "Exhausted (e.g. check quota)."}}], ModelError),
        (429, {"message": "The input is too long for your tokens per minute."}, ModelError),
        (429, quota("See https://help.aliyun.com/model-studio/error-code#token-limit"), ModelError),
        (429, quota("Allocated quota exceeded, please increase your quota limit."), ModelError),
        (429, quota("Free allocated quota exceeded."), ModelRefused),
        (429, {"code": "credit_balance_exhausted", "message": "No credits."}, ModelRefused),
        (400, {"message": "max_tokens or model output limit was reached."}, OutputRanOut),
        (400, {"message": "The output ran out at max_tokens."}, OutputRanOut),
        (402, {"message": "Insufficient Balance"}, ModelRefused),
        (404, {"error": "model 'x' not found"}, BadRequest),
        (503, "<html>Service Unavailable</html>", ModelError),
    ],
)
def test_an_error_is_passing_or_permanent(status, body, kind):
    assert type(classify(MODEL, status, body, {})) is kind


@pytest.mark.parametrize(
    ("body", "window"),
    [
        ({"code": "context_length_exceeded", "message": "Too long."}, None),
        ({"message": "This model's maximum context length is 4096 tokens. However, ..."}, 4096),
        ({"type": "exceed_context_size_error", "n_prompt_tokens": 3000, "n_ctx": 2048}, 2048),
        ({"message": "The model's context length is only 16384 tokens."}, 16384),
        ({"message": "max_tokens must be at least 1, got -812."}, None),
        ({"message": "Range of input length should be [1, 30720]"}, 30720),
        (
            [{"error": {"message": "Input token count exceeds tokens allowed (8)."}}],
            8,
        ),
    ],
)
def test_an_overflow_is_known_with_the_window_if_it_is_given(body, window):
    error = classify(MODEL, 400, body, {})

    assert (type(error), error.window) == (ContextOverflow, window)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "20"}, "", 20),
        ({"retry-after": "1", "retry-after-ms": "250"}, "", 0.25),
        ({"retry-after": "99999999999999999999"}, "", 3600),
        ({"retry-after": format_datetime(datetime.now(UTC) + timedelta(days=9), True)}, "", 3600),
        ({"retry-after": "soon"}, "", 0),
        ({}, [{"error": {"details": [{"retryDelay": "34s"}]}}], 34),
    ],
)
def test_how_long_the_provider_asks_us_to_wait(headers, body, seconds):
    assert classify(MODEL, 429, body, headers).wait == timedelta(seconds=seconds)


def test_quirks_are_learnt_only_from_refusals_of_what_was_sent():
    plain, sent = Quirks("chat"), {"max_tokens": 8192}

    assert not plain.after("'temperature' is refused.", sent | {"temperature": 1}).takes_temperature
    assert plain.after("max_tokens is too large: at most 4096.", sent).highest_cap == 4096
    assert plain.after("Use 'max_completion_tokens' instead.", sent).cap_name != "max_tokens"
    assert plain.after("Invalid tool schema for the property temperature.", sent) is None
    assert plain.after("max_tokens must be between 1 and 4096", sent).highest_cap == 4096
    assert plain.after("reasoning_effort is one of 'none', 'low'.", sent | {"tools": []}) is None


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "abort", "error"])
def test_an_interrupted_reply_is_no_reply(reason):
    with pytest.raises(ValueError, match="interrupted"):
        read({"tool_calls": [{"function": {"name": "look", "arguments": ""}}]}, reason)


@pytest.mark.parametrize("usage", ["n/a", {"prompt_tokens": 10**30}, {"total_tokens": "many"}])
def test_usage_that_makes_no_sense_is_ignored(usage):
    assert chat.usage({"usage": usage}) is None


@pytest.mark.parametrize(
    ("api", "events"),
    [
        (chat, [{"choices": [{"delta": {"content": "All is"}}]}]),
        (responses, [{"type": "response.output_item.done", "item": {"type": "message"}}]),
    ],
)
def test_a_stream_that_breaks_off_is_no_reply(api, events):
    with pytest.raises(ValueError, match="broke off"):
        api.assemble(events)


def test_streamed_calls_that_share_an_index_are_told_apart_by_their_ids():
    pieces = [
        {"index": 0, "id": id, "function": {"name": "look", "arguments": "{}"}} for id in "ab"
    ]
    chunks = [
        {"choices": [{"delta": {"tool_calls": [p]}, "finish_reason": "stop"}]} for p in pieces
    ]

    assert calls(chat.assemble(chunks)["choices"][0]["message"]) == [("look", {})] * 2


@pytest.mark.parametrize(
    ("reason", "ending"), [("max_output_tokens", "truncated"), ("content_filter", "filtered")]
)
def test_an_incomplete_response_makes_no_call_and_is_not_sent_back(reason, ending):
    half = {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}
    answer = {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": [half]}

    output = responses.output(answer)

    assert (output.ending, output.items, calls(regular(output, ["look"], 0))) == (ending, None, [])
