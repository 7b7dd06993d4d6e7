"""A finding as a model, or a job's `findings`, writes it."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from matins.definitions.documents import Text
from matins.findings import Severity, Stated


class Listed(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    subject: Text
    severity: Annotated[Severity, BeforeValidator(lambda word: str(word).strip().lower())]
    summary: Text

    def stated(self) -> Stated:
        return Stated.of(self.subject, self.severity, self.summary)
