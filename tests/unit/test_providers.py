"""What providers really send, made regular."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from matins_worker.model.errors import ContextOverflow, ModelError, ModelRefused, classify
from matins_worker.model.quirks import Quirks
from matins_worker.model.replies import read_completion

REQUEST = {"messages": [], "tools": [{"function": {"name": "look"}}]}
CALL = '{"name": "look", "arguments": {"at": "db"}}'


def read(message, finish_reason="stop", **more):
    body = {"choices": [{"message": message, "finish_reason": finish_reason}], **more}
    return read_completion("m", json.dumps(body).encode(), REQUEST, serial=0, max_depth=64)


def calls(completion):
    found = completion.message.get("tool_calls", [])
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in found]


@pytest.mark.parametrize(
    "message",
    [
        {"content": CALL},
        {"content": CALL, "tool_calls": []},
        {"content": f"```json\n{CALL}\n```"},
        {"content": f"<think>Hmm.</think>\n<tool_call>\n{CALL}\n</tool_call>"},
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
    ],
)
def test_text_that_only_resembles_a_call_stays_text(content):
    assert read({"content": content}).message == {"role": "assistant", "content": content}


@pytest.mark.parametrize("arguments", ["", " ", None, "null", '""', {}])
def test_no_arguments_are_an_empty_object(arguments):
    message = {"tool_calls": [{"id": "1", "function": {"name": "look", "arguments": arguments}}]}

    assert read(message).message["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_a_reply_that_was_cut_short_makes_no_call_even_if_it_parses(reason):
    assert calls(read({"content": CALL}, reason)) == []


def test_reasoning_that_only_the_total_shows_is_counted():
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 900}

    reply = read({"content": "x"}, usage=usage)

    assert (reply.prompt_tokens, reply.reply_tokens, reply.estimated) == (100, 800, False)


def test_an_error_inside_a_200_is_an_error():
    with pytest.raises(ModelRefused, match="HTTP 402: No credit"):
        read_completion(
            "m", b'{"error": {"code": 402, "message": "No credit"}}', {}, serial=0, max_depth=9
        )


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, {"code": "insufficient_quota", "message": "You exceeded your quota."}, ModelRefused),
        (429, [{"error": {"code": 429, "message": "Exhausted (e.g. check quota)."}}], ModelError),
        (429, {"message": "The input is too long for your tokens per minute."}, ModelError),
        (402, {"message": "Insufficient Balance"}, ModelRefused),
        (404, {"error": "model 'x' not found"}, ModelRefused),
        (503, "<html>Service Unavailable</html>", ModelError),
    ],
)
def test_an_error_is_passing_or_permanent(status, body, kind):
    assert type(classify("m", status, body, {})) is kind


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
    error = classify("m", 400, body, {})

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
    assert classify("m", 429, body, headers).wait == timedelta(seconds=seconds)


def test_quirks_are_learnt_only_from_refusals_of_what_was_sent():
    quirks = Quirks()

    def refused(text):
        return quirks.learn(text, quirks.parameters(8192, 0.3))

    assert refused("Unsupported value: 'temperature' does not support 0.3 with this model.")
    assert refused("max_tokens is too large: 8192. This model supports at most 4096.")
    assert refused("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    assert not refused("Invalid tool schema for the property temperature.")
    assert quirks.parameters(8192, 0.3) == {"max_completion_tokens": 4096}


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "abort", "error"])
def test_an_interrupted_reply_is_a_passing_error(reason):
    with pytest.raises(ModelError, match="interrupted"):
        read({"tool_calls": [{"function": {"name": "look", "arguments": ""}}]}, reason)


@pytest.mark.parametrize("usage", ["n/a", {"prompt_tokens": 10**30}, {"total_tokens": "many"}])
def test_usage_that_makes_no_sense_is_estimated(usage):
    assert read({"content": "x"}, usage=usage).estimated
