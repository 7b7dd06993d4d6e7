"""Shared by the starter skills. A file whose name starts with _ is a helper, not a skill file."""

import os
from typing import Any

import httpx2

from matins import Context, SkillError


def request(ctx: Context, method: str, path: str, **options: Any) -> Any:
    """Call the service at SERVICES_URL. `matins dev` and the demo point that at a sample."""
    base_url = os.environ.get("SERVICES_URL")
    if not base_url:
        raise SkillError("SERVICES_URL is not set, so there is nothing to inspect.")
    headers = {"X-Trace-Id": ctx.trace_id, "X-Request-Id": ctx.idempotency_key}
    try:
        response = httpx2.request(method, base_url + path, headers=headers, timeout=None, **options)
    except httpx2.ConnectError as error:
        raise SkillError(f"Cannot connect to {base_url}: {error}") from error
    # SkillError promises that nothing happened. After a 5xx or a broken reply nobody knows, so
    # those stay ordinary exceptions.
    if response.is_client_error:
        raise SkillError(f"Refused with HTTP {response.status_code}: {response.text}")
    return response.raise_for_status().json()
