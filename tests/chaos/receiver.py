"""Plays the model, the world and the channel, and keeps a ledger that owes nothing to Matins."""

import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass

from matins.embedded.loopback import LoopbackServer


@dataclass
class Call:
    serial: int
    at: float
    process: str
    what: str
    strand: str
    n: int  # Its place in the strand.
    run: str | None = None
    tokens: tuple[int, int] = (0, 0)


class Receiver(LoopbackServer):
    def __init__(self, pause=0.0):
        super().__init__()
        self.calls = []
        self.effects = Counter()  # By strand and place.
        self.messages = []
        self.littered = []  # The calls that came from a process which another job had changed.
        self.troubles = set()
        # Between a call's effect and its answer, for a fault to land in.
        self._pause = pause
        self._keys = set()
        self._lock = threading.Lock()

    def answer(self, request):
        try:
            body = request.json()
        except ValueError:  # Its sender was killed half-way.
            return 400, {}
        process = request.headers.get("authorization", "").removeprefix("Bearer ")
        if request.path == "/channel":
            return self._message(body)
        if request.path == "/chat/completions":
            return self._completion(process, body)
        return 200, self._skill(process, request.path[1:], body)

    def _note(self, *details):
        with self._lock:
            self.calls.append(call := Call(len(self.calls), time.time(), *details))
        return call

    def _message(self, body):
        if "channel" in self.troubles:
            return 502, {}
        self.messages.append(body)
        return 200, {}

    def _skill(self, process, what, body):
        call = self._note(process, what, body["strand"], body["n"], body["run"])
        self.littered += [call] * body["littered"]
        with self._lock:
            known = body["key"] in self._keys
            if what == "write" or (what == "write-once" and not known):
                self._keys.add(body["key"])
                self.effects[call.strand, call.n] += 1
        time.sleep(self._pause)
        return None if what == "find" and not known else f"serial-{call.serial}."

    def _completion(self, process, body):
        messages = body["messages"]
        plan, strand = re.search(r"<<(\S+) (.*?)>>", messages[1]["content"]).groups()
        turn = sum(message["role"] == "assistant" for message in messages)
        call = self._note(process, "model", strand, 2 * turn)
        if "429" in self.troubles:
            return 429, {"error": {"message": "Slow down."}}, {"Retry-After": "1"}
        if "500" in self.troubles:
            return 500, {"error": {"message": "It broke."}}
        time.sleep(4 if "hang" in self.troubles else self._pause)
        message = {"role": "assistant", "content": f"serial-{call.serial}."}
        if plan == "sentence":
            message["content"] = '"The checkout service is quite healthy again today."'
        elif plan != "answer":
            name, arguments = _next_call(plan, turn, messages[-1]["content"])
            arguments = arguments or {"strand": strand, "n": 2 * turn + 1}
            function = {"name": name, "arguments": json.dumps(arguments)}
            message["tool_calls"] = [{"id": f"c{turn}", "type": "function", "function": function}]
        most = body.get("max_completion_tokens") or body["max_tokens"]
        call.tokens = (len(json.dumps([messages, body.get("tools")])) // 5, min(40, most))
        usage = dict(zip(("prompt_tokens", "completion_tokens"), call.tokens, strict=True))
        return 200, {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


def _next_call(plan, turn, last):
    """A plan that is named for a limit never finishes."""
    if plan == "writes":
        return "resend", None
    if plan in ("turns", "tokens") or turn == 0:
        return "look", None
    if turn == 1:
        return plan, None
    verdict = "blocked" if last.startswith('{"error"') else "acted"
    return "finish", {"verdict": verdict, "headline": "Done."}
