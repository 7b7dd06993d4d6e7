"""What the API's requests and answers are made of."""

from typing import Annotated, Any

from fastapi import Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict

from matins.payloads import report_json

Limit = Annotated[int, Query(ge=1, le=1000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Json(JSONResponse):
    """The same JSON as a command's `--json`."""

    def render(self, content: Any) -> bytes:
        return report_json(content).encode()
