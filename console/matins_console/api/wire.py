"""What the API's requests and answers are made of."""

from typing import Annotated, Any

from fastapi import Depends, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from matins.db.registry.selection import Selector
from matins.payloads import report_json

Limit = Annotated[int, Query(ge=1, le=1000)]


def _selector(job: str | None = None, tag: Annotated[list[str] | None, Query()] = None) -> Selector:
    return Selector(job or None, tag or ())


# `?job=` takes a job with all its instances. `?tag=` may be repeated, and a job must have them all.
Selected = Annotated[Selector, Depends(_selector)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Json(JSONResponse):
    """The same JSON as a command's `--json`."""

    def render(self, content: Any) -> bytes:
        return report_json(content).encode()
