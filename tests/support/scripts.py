"""Scripts and look-ups that many tests share."""

import json

from matins.testing import call, finish


def look_then(write, **arguments):
    return [call("look"), call(write, **arguments), finish("acted")]


def gated(world, script):
    """The script, with a point named `turn N` in the world before each reply."""

    def reply(request):
        world.reach(f"turn {request.turn + 1}")
        return script[request.turn]

    return reply


def holder(run, workers):
    return next(worker for worker in workers if worker.hostname() == run.worker)


def using(reply, prompt_tokens, completion_tokens, finish_reason="tool_calls"):
    """A reply with the usage that the provider reports for it."""
    function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
    message = {"tool_calls": [{"id": "1", "function": function}]}
    return {
        "choices": [{"message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens},
    }
