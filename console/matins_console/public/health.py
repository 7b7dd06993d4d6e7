"""Probes. They need no token, and tell nothing but yes or no."""

from fastapi import APIRouter

from matins_console.guard import TheFleet

router = APIRouter()


@router.get("/healthz")
async def alive() -> dict[str, bool]:
    """Asks nothing of Postgres: restarting the console would not mend that."""
    return {"ok": True}


@router.get("/readyz")
def ready(fleet: TheFleet) -> dict[str, bool]:
    """Asks nothing of Redis, since a webhook is taken without it."""
    fleet.db.now()
    return {"ok": True}
