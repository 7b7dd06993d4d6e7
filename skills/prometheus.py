"""Querying Prometheus, at PROMETHEUS_URL. PROMETHEUS_TOKEN is sent as a bearer token, if set."""

import os
from typing import Any

import httpx2
from pydantic import BaseModel

from matins import SkillError, skill

_MOST_SERIES = 100


class Answer(BaseModel):
    kind: str
    result: list[Any]
    series_left_out: int
    warnings: list[str]


@skill.read(timeout="30s")
def prometheus_query(query: str, time: str | None = None) -> Answer:
    """Evaluate a PromQL expression at one moment.

    Args:
        query: PromQL, such as sum(rate(http_requests_total[5m])) by (service).
        time: An RFC 3339 time. Leave it out for now.
    """
    if not (url := os.environ.get("PROMETHEUS_URL")):
        raise SkillError("PROMETHEUS_URL is not set, so there is nothing to query.")
    token = os.environ.get("PROMETHEUS_TOKEN")
    response = httpx2.get(
        f"{url.rstrip('/')}/api/v1/query",
        params={"query": query, "timeout": "20s"} | ({"time": time} if time else {}),
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=25,
    )
    if response.status_code in (400, 422):  # The query is at fault, and the model can fix it.
        raise SkillError(response.json().get("error", response.text))
    body = response.raise_for_status().json()
    result = body["data"]["result"]
    return Answer(
        kind=body["data"]["resultType"],
        result=result[:_MOST_SERIES],
        series_left_out=max(len(result) - _MOST_SERIES, 0),
        warnings=body.get("warnings", []),
    )
