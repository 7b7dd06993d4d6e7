"""The kinds of value in a job file that hold templates, and the names that each may use."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo
from pydantic_core import to_jsonable_python

from matins.definitions.documents import Section, Text
from matins.definitions.schemas import check_schema
from matins.definitions.templates import FIRING_NAMES, expression_using, using

LOCK_NAMES = (*FIRING_NAMES, "key")
RUN_NAMES = (*LOCK_NAMES, "window", "memory")
END_NAMES = (*RUN_NAMES, "steps", "results", "keys", "verdict", "headline", "details", "output")
ITEM_NAMES = ("item", "index", "total", "earlier")
# Whether a step has an item, or may refer to another step, is for the graph to check.
STEP_NAMES = (*RUN_NAMES, "steps", "feedback", *ITEM_NAMES)


def _as_json(value: Any) -> Any:
    """YAML has dates, which would otherwise change type on their way through the database."""
    return to_jsonable_python(value)


def _check_new_schema(schema: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    """One that was stored has been checked."""
    return check_schema(schema) if info.context else schema


def _include_prompt(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, dict):
        return value
    if list(value) != ["file"] or not info.context:
        raise ValueError("expected text, or {file: prompts/NAME.md}; quote text that has a colon")
    return info.context.prompt(str(value["file"]))


class PromptFile(Section):
    file: Text


Data = Annotated[dict[str, Any], AfterValidator(_as_json)]
Schema = Annotated[Data, AfterValidator(_check_new_schema)]
Arguments = Annotated[Data, using(STEP_NAMES)]
Expression = Annotated[str, expression_using(STEP_NAMES)]
Template = Annotated[Text, using(STEP_NAMES)]
Prompt = Annotated[
    Template, BeforeValidator(_include_prompt, json_schema_input_type=str | PromptFile)
]
