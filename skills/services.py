"""Looking at services."""

from pydantic import BaseModel

from _api import request
from matins import Context, skill


class Health(BaseModel):
    service: str
    healthy: bool
    error_rate: float


@skill.read(timeout="10s")
def service_health(ctx: Context) -> list[Health]:
    """List every service, with whether it is healthy now and its share of failed requests."""
    services = [Health.model_validate(item) for item in request(ctx, "GET", "/health")]
    for health in services:
        if health.healthy:
            # Its next outage is a new one, and deserves a ticket of its own.
            ctx.forget(f"ticket:{health.service}")
    return services


@skill.read(timeout="10s")
def recent_errors(ctx: Context, service: str) -> list[str]:
    """Read the latest error lines from one service's log, oldest first.

    Args:
        service: A name that service_health returned.
    """
    return list(request(ctx, "GET", "/logs", params={"service": service}))
