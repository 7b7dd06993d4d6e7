"""Builds on the Jenkins at JENKINS_URL, as JENKINS_USER with the API token in JENKINS_TOKEN.

Give each Jenkins job a string parameter named MATINS_ID. Jenkins would start the same build twice,
and that parameter is how one is found again after a crash.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import BaseModel

from matins import Context, SkillError, skill

_ID = "MATINS_ID"
_PARAMETERS = "actions[parameters[name,value]]"
_PAGE = 100
_LOG_LINES = 40
_LINE_CHARS = 300


class Queued(BaseModel):
    queue_id: int


class Build(BaseModel):
    finished: bool
    result: str | None = None  # SUCCESS, UNSTABLE, FAILURE, NOT_BUILT, ABORTED or CANCELLED.
    number: int | None = None
    url: str | None = None
    log_tail: str | None = None


@skill.write(timeout="30s")
def jenkins_build(
    ctx: Context, job: str, parameters: dict[str, str | bool | int | float] | None = None
) -> Queued:
    """Start a build of a Jenkins job. Follow it with jenkins_result.

    Args:
        job: Its name, after those of its folders, as in shop/test.
    """
    form = (parameters or {}) | {_ID: ctx.idempotency_key}
    with _jenkins() as jenkins:
        try:
            found = _get(jenkins, _path(job), "property[parameterDefinitions[name]]")
        except httpx2.HTTPError as error:
            raise SkillError(f"Cannot read the job from Jenkins: {error}") from error
        # Jenkins drops, without a word, any parameter that the job does not define.
        defined = {d["name"] for p in found["property"] for d in p.get("parameterDefinitions", ())}
        if unknown := sorted(form.keys() - defined):
            raise SkillError(f"Add a parameter named {unknown[0]} to the Jenkins job {job}.")
        response = jenkins.post(f"{_path(job)}/buildWithParameters", data=form)
    _refuse_if_told_no(response)
    if not (item := re.search(r"/queue/item/(\d+)", response.headers.get("Location", ""))):
        raise RuntimeError(f"Jenkins answered HTTP {response.status_code}, with no queue item")
    return Queued(queue_id=int(item[1]))


@jenkins_build.reconcile
def find_build(ctx: Context, job: str) -> Queued | None:
    """The queue comes first, because that is the way a build moves."""
    with _jenkins() as jenkins:
        queued = _get(jenkins, "/queue", f"items[id,{_PARAMETERS}]")["items"]
        for entry in chain(queued, _builds(jenkins, job, f"queueId,{_PARAMETERS}")):
            given = (p for action in entry["actions"] for p in (action or {}).get("parameters", ()))
            if any((p["name"], p.get("value")) == (_ID, ctx.idempotency_key) for p in given):
                return Queued(queue_id=entry.get("queueId") or entry["id"])
    return None


@skill.read(timeout="60s")
def jenkins_result(job: str, queue_id: int) -> Build:
    """Say whether a build that jenkins_build started has finished, and how."""
    with _jenkins() as jenkins:
        # Jenkins forgets a queue item some minutes after it leaves the queue.
        answer = jenkins.get(f"/queue/item/{queue_id}/api/json")
        item = None if answer.status_code == 404 else _refuse_if_told_no(answer).json()
        if item is not None and not item.get("executable"):
            cancelled = bool(item.get("cancelled"))
            return Build(finished=cancelled, result="CANCELLED" if cancelled else None)
        builds = _builds(jenkins, job, "queueId,number,url,building,result")
        if not (build := next((b for b in builds if b["queueId"] == queue_id), None)):
            raise SkillError(f"Neither the queue nor the builds of {job} have {queue_id}.")
        # A pipeline has a result as soon as one stage fails, and goes on.
        finished = not build["building"] and build["result"] is not None
        failed = finished and build["result"] != "SUCCESS"
        return Build(
            finished=finished,
            result=build["result"] if finished else None,
            number=build["number"],
            url=build["url"],
            log_tail=_log_tail(jenkins, job, build["number"]) if failed else None,
        )


def _jenkins() -> httpx2.Client:
    if not (url := os.environ.get("JENKINS_URL")):
        raise SkillError("JENKINS_URL is not set, so there is no Jenkins to call.")
    # A request with an API token needs no crumb.
    user, token = (os.environ.get(name, "") for name in ("JENKINS_USER", "JENKINS_TOKEN"))
    return httpx2.Client(base_url=url, auth=(user, token) if user else None, timeout=None)


def _path(job: str) -> str:
    names = job.strip("/").split("/")
    if {"", ".", ".."} & set(names):
        raise SkillError(f"{job!r} is not the name of a Jenkins job.")
    return "".join(f"/job/{quote(name, safe='')}" for name in names)


def _get(jenkins: httpx2.Client, path: str, tree: str) -> Any:
    response = jenkins.get(f"{path}/api/json", params={"tree": tree})
    return _refuse_if_told_no(response).raise_for_status().json()


def _builds(jenkins: httpx2.Client, job: str, fields: str) -> Iterator[Any]:
    """Newest first. `builds` stops at 100, and Jenkins has to load the older ones from disk."""
    page, seen = _get(jenkins, _path(job), f"builds[{fields}]")["builds"], 0
    yield from page
    while len(page) >= _PAGE:
        seen += len(page)
        page = _get(jenkins, _path(job), f"allBuilds[{fields}]{{{seen},{seen + _PAGE}}}")[
            "allBuilds"
        ]
        yield from page


def _refuse_if_told_no(response: httpx2.Response) -> httpx2.Response:
    if response.is_client_error:
        raise SkillError(f"Jenkins answered HTTP {response.status_code} to {response.url.path}.")
    return response if response.status_code < 500 else response.raise_for_status()


def _log_tail(jenkins: httpx2.Client, job: str, number: int) -> str | None:
    with jenkins.stream("GET", f"{_path(job)}/{number}/consoleText") as log:
        lines = deque((line[:_LINE_CHARS] for line in log.iter_lines()), _LOG_LINES)
    return "\n".join(lines) if log.is_success else None
