"""Fires jobs and follows their runs from another program, over the console's API."""

import math
import os
import re
import time
from contextlib import suppress
from datetime import datetime
from typing import Any, Self
from urllib.parse import quote

import httpx2
import pydantic_core
import tenacity
from pydantic import BaseModel, ConfigDict

from matins.errors import MatinsError, describe
from matins.outcome import SUCCESSES, State, Verdict, is_at_rest
from matins.tls import tls_context

_POLL_SECONDS = 25
_OUTAGE_SECONDS = 120  # How long `wait` sits out a console that does not answer.


class Run(BaseModel):
    """As `matins runs --json` has it. Its other keys are attributes too."""

    model_config = ConfigDict(extra="allow", frozen=True)

    id: str
    job: str
    key: str
    state: State
    verdict: Verdict | None
    reason: str | None
    headline: str | None
    details: str | None = None
    output: Any = None
    attempts: int
    tokens: int
    cost: float
    trace_id: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def succeeded(self) -> bool:
        return self.verdict in SUCCESSES

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Not its whole journal."""
        return [
            (name, getattr(self, name))
            for name in ("id", "job", "state", "verdict", "reason", "headline")
        ]


class ApiError(MatinsError):
    """`status` is the HTTP status, or None if the console did not answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class WaitTimeout(MatinsError, TimeoutError):
    """The run goes on. `run` is as it was last seen."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"run {run.id[:8]} is still {run.state}.")
        self.run = run


class Client:
    """Threads may share one. A run is given as a `Run`, its id, or the start of its id."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 30
    ) -> None:
        """By default, MATINS_CONSOLE_URL and MATINS_TOKEN. `timeout` is for each request."""
        self.url = (url or os.environ.get("MATINS_CONSOLE_URL", "")).strip().rstrip("/")
        token = (token or os.environ.get("MATINS_TOKEN", "")).strip()
        if not re.fullmatch(r"https?://[^?#@\s]+", self.url):
            raise MatinsError(
                "give the console's address, starting with https:// or http://, "
                "or set MATINS_CONSOLE_URL"
            )
        if not re.fullmatch(r"[!-~]+", token):
            raise MatinsError(
                "give just the token from `matins tokens create`, or set MATINS_TOKEN"
            )
        self._timeout = timeout
        self._http = httpx2.Client(
            base_url=f"{self.url.removesuffix('/api')}/api",
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            verify=tls_context(),
        )

    def run(
        self,
        job: str,
        input: Any = None,
        *,
        key: str | None = None,
        slot: datetime | str | None = None,
        at: datetime | str | None = None,
        wait: bool = False,
        timeout: float | None = None,
        traceparent: str | None = None,
    ) -> Run:
        """Fire a job. With a `key` that has run, it returns that run, so it is safe to repeat."""
        body = {"input": input, "key": key if key is None else str(key), "slot": slot, "at": at}
        path = f"/jobs/{_segment(job)}/run"
        run = Run(**self._request("POST", path, body, traceparent, one="true"))
        return self.wait(run, timeout) if wait else run

    def run_all(
        self,
        job: str | None = None,
        input: Any = None,
        *,
        tag: str | None = None,
        key: str | None = None,
        traceparent: str | None = None,
    ) -> list[Run]:
        """Fire every instance of a job, or every job with a tag."""
        if not (job or tag):
            raise MatinsError("give a job, a tag or both")
        path = f"/jobs/{_segment(job)}/run" if job else f"/tags/{_segment(str(tag))}/run"
        body = {"input": input, "key": key if key is None else str(key)}
        fired = self._request("POST", path, body, traceparent, tag=tag)
        return [Run(**each) for each in (fired if isinstance(fired, list) else [fired])]

    def wait(self, run: Run | str, timeout: float | None = None) -> Run:
        """Until it ends, or needs a person. Raises WaitTimeout after `timeout` seconds."""
        give_up_at = time.monotonic() + (math.inf if timeout is None else timeout)

        def look() -> Run:
            seconds = max(min(give_up_at - time.monotonic(), _POLL_SECONDS), 0)
            return Run(**self._request("GET", _path(run), wait=round(seconds, 3)))

        while True:
            retrying = tenacity.Retrying(
                retry=tenacity.retry_if_exception(_may_pass),
                wait=tenacity.wait_exponential(multiplier=0.1, max=2),
                stop=tenacity.stop_after_delay(min(give_up_at - time.monotonic(), _OUTAGE_SECONDS)),
                reraise=True,
            )
            if is_at_rest((seen := retrying(look)).state, seen.reason):
                return seen
            if time.monotonic() >= give_up_at:
                raise WaitTimeout(seen)

    def get(self, run: Run | str) -> Run:
        """With all that `matins show --json` has, such as `steps`, `findings` and `questions`."""
        return Run(**self._request("GET", _path(run)))

    def runs(
        self,
        job: str | None = None,
        *,
        key: str | None = None,
        verdict: Verdict | State | None = None,
        tag: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        limit: int = 20,
    ) -> list[Run]:
        """Newest first."""
        query: dict[str, Any] = {"job": job, "tag": tag, "key": key, "verdict": verdict}
        found = self._request("GET", "/runs", **query, since=since, until=until, limit=limit)
        return [Run(**each) for each in found]

    def approve(
        self,
        run: Run | str,
        step: str | None = None,
        *,
        question: str | None = None,
        comment: str | None = None,
        output: Any = None,
        choice: int | None = None,
    ) -> Run:
        """Give the `question`'s id where a run asks several, so that no repeat answers the next."""
        body: dict[str, Any] = {"step": step, "question": question, "comment": comment}
        body |= {"output": output, "choice": choice}
        return Run(**self._request("POST", f"{_path(run)}/approve", body))

    def reject(
        self,
        run: Run | str,
        step: str | None = None,
        *,
        question: str | None = None,
        comment: str | None = None,
    ) -> Run:
        body = {"step": step, "question": question, "comment": comment}
        return Run(**self._request("POST", f"{_path(run)}/reject", body))

    def cancel(self, run: Run | str) -> Run:
        return Run(**self._request("POST", f"{_path(run)}/cancel"))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(
        self, method: str, path: str, body: Any = None, traceparent: str | None = None, **query: Any
    ) -> Any:
        try:
            content = None if body is None else pydantic_core.to_json(body)
        except ValueError as error:
            raise MatinsError(f"nothing was sent, since it is not JSON data: {error}") from None
        try:
            response = self._http.request(
                method,
                path,
                content=content,
                headers={"traceparent": traceparent} if traceparent else None,
                params={name: value for name, value in query.items() if value is not None},
                timeout=self._timeout + query.get("wait", 0),
            )
        except httpx2.HTTPError as error:
            raise ApiError(f"no answer from {self.url} ({describe(error)}).") from error
        status = response.status_code
        with suppress(ValueError):
            match response.json():
                case answer if response.is_success:
                    return answer
                case {"error": str(why)}:
                    raise ApiError(why, status)
        why = f"{self.url} answered HTTP {status}, and not as Matins does. Check the address."
        raise ApiError(why, status)


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, ApiError) and error.status in (None, 502, 503, 504)


def _path(run: Run | str) -> str:
    return f"/runs/{_segment(run.id if isinstance(run, Run) else run)}"


def _segment(name: str) -> str:
    if not str(name).strip(".") or "/" in str(name):
        raise MatinsError(f"{name!r} is not the name of a job, or the id of a run")
    return quote(str(name), safe="")
