"""The part of Jenkins's Remote API that the starter's skills use."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from matins.embedded.loopback import Answer, HttpRequest, LoopbackServer

_JOB = "/job/shop/job/test"
_DEFINED = ("BRANCH", "MATINS_ID")
_MOST_LISTED = 100
_LOG = b"Running 214 tests\nFAILED checkout: test_total_with_discount, expected 90, got 100\n"


@dataclass
class Build:
    number: int
    parameters: dict[str, str]
    result: str
    # It is queued at the first look, building at the second, and over at the third.
    looks: int = 0

    @property
    def queue_id(self) -> int:
        return 100 + self.number

    @property
    def actions(self) -> list[dict[str, Any]]:
        return [{}, {"parameters": [{"name": k, "value": v} for k, v in self.parameters.items()]}]


class SampleJenkins(LoopbackServer):
    """One job, shop/test. Each branch's first build fails. Like Jenkins, it drops no repeat."""

    def __init__(self) -> None:
        super().__init__()
        self.builds: list[Build] = []
        # Called once a build is queued, before the answer goes out.
        self.on_build: Callable[[], object] = lambda: None
        self._lock = threading.Lock()

    def answer(self, request: HttpRequest) -> Answer:
        path = request.path
        if (request.method, path) == ("POST", f"{_JOB}/buildWithParameters"):
            build = self._queue(dict(parse_qsl(request.body.decode())))
            self.on_build()
            return 201, iter(()), {"Location": f"{self.address}/queue/item/{build.queue_id}/"}
        if path == f"{_JOB}/api/json":
            definitions = {"parameterDefinitions": [{"name": name} for name in _DEFINED]}
            started = [self._listed(build) for build in reversed(self.builds) if build.looks > 1]
            if page := re.search(r"allBuilds.*\{(\d+),(\d+)\}", request.query.get("tree", "")):
                return 200, {"allBuilds": started[int(page[1]) : int(page[2])]}
            return 200, {"property": [{}, definitions], "builds": started[:_MOST_LISTED]}
        if path == "/queue/api/json":
            queued = (build for build in self.builds if build.looks <= 1)
            return 200, {"items": [{"id": b.queue_id, "actions": b.actions} for b in queued]}
        if re.fullmatch(rf"{_JOB}/\d+/consoleText", path):
            return 200, iter([_LOG])
        for build in self.builds:
            if path == f"/queue/item/{build.queue_id}/api/json":
                build.looks += 1
                if build.looks <= 2:
                    return 200, {"executable": {"number": build.number}} if build.looks > 1 else {}
        return 404, {}

    def _queue(self, form: dict[str, str]) -> Build:
        with self._lock:
            tried = any(b.parameters.get("BRANCH") == form.get("BRANCH") for b in self.builds)
            parameters = {name: form[name] for name in _DEFINED if name in form}
            self.builds.append(
                Build(len(self.builds) + 1, parameters, "SUCCESS" if tried else "FAILURE")
            )
            return self.builds[-1]

    def _listed(self, build: Build) -> dict[str, Any]:
        return {
            "number": build.number,
            "queueId": build.queue_id,
            "url": f"{self.address}{_JOB}/{build.number}/",
            "actions": build.actions,
            "building": build.looks <= 2,
            "result": build.result if build.looks > 2 else None,
        }
