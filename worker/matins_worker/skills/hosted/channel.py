"""A host's line to its worker. Only the host itself can speak on it, and only when asked."""

import functools
import io
import itertools
import json
import os
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import pydantic_core

from matins_worker.skills.protocol import MOST_LOG_BYTES, Call, Op, Reply


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, True)  # Celery sets a default timeout while it reconnects.
        raw = io.FileIO(descriptor, "r+")
        os.register_at_fork(after_in_child=raw.close)
        self._reader, self._writer = io.BufferedReader(raw), io.BufferedWriter(raw)
        self._lock = threading.Lock()  # A skill may log from several threads.
        self._pid = os.getpid()
        self._room = 0
        self._numbers = itertools.count()
        self._awaited: dict[int, Future[dict[str, Any]]] | None = None
        self.open_request: str | None = None

    @property
    def is_in_a_fork(self) -> bool:
        return os.getpid() != self._pid

    def requests(self) -> Iterator[dict[str, Any]]:
        for request in map(json.loads, self._reader):
            self.open_request, self._room = request.pop("id"), MOST_LOG_BYTES
            yield request

    def reply(self, reply: Reply) -> None:
        with self._lock:
            self._send({"id": self.open_request, "reply": vars(reply)})
            self.open_request = None

    def unhandled(self, request: str | None, *question: object) -> list[str]:
        if not self.is_in_a_fork:
            with self._lock:
                if request == self.open_request:
                    self._send({"id": request, "unhandled": question})
                    return list(json.loads(self._reader.readline()))
        raise RuntimeError("ctx.only_new works only in the skill's own process, before it returns")

    def call(self, op: Op, name: str, data: Any = None) -> Future[dict[str, Any]]:
        """For an agent function, from any of its threads."""
        answer: Future[dict[str, Any]] = Future()
        answer.set_running_or_notify_cancel()  # Once it is sent, it cannot be called off.
        if not self.is_in_a_fork:
            with self._lock:
                if self._awaited is not None and self.open_request:
                    self._awaited[number := next(self._numbers)] = answer
                    call = vars(Call(number, op, name, data))
                    self._send({"id": self.open_request, "call": call})
                    return answer
        raise RuntimeError("it can be called only from the agent function's process, as that runs")

    def take_answers(self) -> None:
        """From now on, all that the worker sends are answers to calls."""
        awaited: dict[int, Future[dict[str, Any]]] = {}
        self._awaited = awaited

        def hand_out() -> None:
            for answer in map(json.loads, self._reader):
                awaited.pop(answer.pop("number")).set_result(answer)

        threading.Thread(target=hand_out, name="answers", daemon=True).start()

    def log(self, request: str | None, level: str, text: str, fields: dict[str, Any]) -> None:
        """A line from a fork, or from a thread that outlives its call, is only printed."""
        if not self.is_in_a_fork:
            with self._lock:
                if request == self.open_request:
                    self._log_if_room([level, text, fields])
                    return
        print(text, *(f"{name}={value}" for name, value in fields.items()))

    def _log_if_room(self, line: list[Any]) -> None:
        if self._room > 0:
            self._room -= len(json.dumps(line)) + 40
            last = ["warning", "the rest of this call's log is left out", {}]
            self._send({"id": self.open_request, "log": line if self._room > 0 else last})

    def _send(self, message: dict[str, Any]) -> None:
        self._writer.write(json.dumps(message, default=str).encode() + b"\n")
        self._writer.flush()


class Log:
    """`ctx.log`. The worker writes the lines, so that they carry the run's trace id."""

    def __init__(self, channel: Channel, request: str | None, /, **bound: Any) -> None:
        self._channel = channel
        self._request = request
        self._bound = bound

    def bind(self, /, **fields: Any) -> "Log":
        return Log(self._channel, self._request, **self._bound | fields)

    def _send(self, level: str, event: object = "", /, *args: object, **fields: Any) -> None:
        """It never raises: that would leave a write unknown, over a log line."""
        if fields.pop("exc_info", None):
            fields["exception"] = traceback.format_exc()
        try:
            text = str(event) % args if args else str(event)
        except Exception:
            text = " ".join(str(_loggable(part)) for part in (event, *args))
        data = {name: _loggable(value) for name, value in (self._bound | fields).items()}
        self._channel.log(self._request, level, text, data)

    debug = functools.partialmethod(_send, "debug")
    info = functools.partialmethod(_send, "info")
    warning = warn = functools.partialmethod(_send, "warning")
    error = functools.partialmethod(_send, "error")
    critical = functools.partialmethod(_send, "critical")
    exception = functools.partialmethod(_send, "error", exc_info=True)


def _loggable(value: Any) -> Any:
    # Writing out an iterator would use it up.
    for write in (repr,) if isinstance(value, Iterator) else (_as_json, repr):
        try:
            return write(value)
        except Exception:
            continue
    return object.__repr__(value)


def _as_json(value: Any) -> Any:
    return pydantic_core.to_jsonable_python(value, fallback=repr)
