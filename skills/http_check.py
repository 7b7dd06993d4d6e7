"""Checking that a URL answers. HTTP_CHECK_HOSTS lists the hosts it may reach, with commas."""

import os
import time
from fnmatch import fnmatchcase

import httpx2
from pydantic import BaseModel

from matins import SkillError, skill

_BODY_BYTES = 2000


class Check(BaseModel):
    status: int | None = None
    error: str | None = None
    milliseconds: int
    redirects_to: str | None = None
    body_start: str = ""


@skill.read(timeout="20s")
def http_check(url: str) -> Check:
    """GET a URL, and report its status, how long it took and how its body starts.

    Args:
        url: An http or https URL. Only some hosts are allowed, and redirects are not followed.
    """
    allowed = os.environ.get("HTTP_CHECK_HOSTS", "").lower().replace(",", " ").split()
    try:
        target = httpx2.URL(url)
    except httpx2.InvalidURL as error:
        raise SkillError(f"That is not a URL: {error}") from None
    # Judged as the client parsed it, so that the two cannot disagree. A port must be listed too.
    place = target.host + (f":{target.port}" if target.port else "")
    if target.scheme not in ("http", "https") or not any(fnmatchcase(place, a) for a in allowed):
        raise SkillError(f"{place} is not in HTTP_CHECK_HOSTS ({', '.join(allowed) or 'empty'}).")
    started = time.monotonic()
    try:
        with httpx2.stream("GET", target, timeout=10) as response:
            check = Check(
                status=response.status_code,
                milliseconds=0,
                redirects_to=response.headers.get("location"),
                body_start=next(response.iter_bytes(_BODY_BYTES), b"").decode(errors="replace"),
            )
    except httpx2.TransportError as error:  # A service that is down is a finding, not a failure.
        check = Check(error=f"{type(error).__name__}: {error}", milliseconds=0)
    check.milliseconds = round((time.monotonic() - started) * 1000)
    return check
