"""Where the money went: by day, by job and by model."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from matins.db.registry.selection import Selector
from matins.operations import spend
from matins_console.drawings import bars
from matins_console.pages.request_context import SignedIn

router = APIRouter()


@router.get("/spend")
def show(
    ctx: SignedIn,
    job: str = "",
    tag: str = "",
    days: Annotated[int, Query(ge=1, le=366)] = 30,
    of: Literal["", "cost", "tokens"] = "",
) -> Response:
    app, selector = ctx.app, Selector(job.strip() or None, tag.split())
    span = spend.days_of(app, f"{days - 1}d", None)
    daily, jobs, models = [], [], []
    with ctx.explaining():
        daily, jobs, models = (
            spend.report(app, selector, by, span)
            for by in ("day,model", "job" if job else "file", "model")
        )
    measure = of or ("cost" if any(row["cost"] for row in models) else "tokens")
    return ctx.page(
        "spend.html",
        search={"job": job, "tag": tag, "days": days, "of": measure},
        chart=bars.chart(daily, jobs, models, span, measure),
        saved={name: sum(row[f"saved_{name}"] for row in models) for name in ("cost", "tokens")},
    )
