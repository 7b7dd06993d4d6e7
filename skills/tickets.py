"""Tickets, in a tracker that would happily open the same one twice."""

from datetime import date

from pydantic import BaseModel

from _api import request
from matins import Context, skill


class Ticket(BaseModel):
    number: int
    service: str
    summary: str


@skill.write(key="ticket:{service}", key_ttl="1d", timeout="8s")
def open_ticket(ctx: Context, service: str, summary: str) -> Ticket:
    """Open one ticket for an unhealthy service.

    Args:
        service: A name that service_health returned.
        summary: What is wrong and why, in one sentence.
    """
    ticket = {"service": service, "summary": summary, "reference": ctx.idempotency_key}
    return Ticket.model_validate(request(ctx, "POST", "/tickets", json=ticket))


@open_ticket.reconcile
def find_ticket(ctx: Context) -> Ticket | None:
    """After a crash, Matins asks this whether the ticket was opened."""
    found = request(ctx, "GET", "/tickets", params={"reference": ctx.idempotency_key})
    return Ticket.model_validate(found[0]) if found else None


@skill.read(timeout="10s")
def tickets_opened_on(ctx: Context, day: date) -> list[Ticket]:
    """List the tickets that were opened on one day."""
    found = request(ctx, "GET", "/tickets", params={"opened_on": day.isoformat()})
    return [Ticket.model_validate(item) for item in found]
