"""Schemas as providers are sent them, and as calls are checked against them."""

import pytest

from matins.definitions.schemas import check_schema, faults_against
from matins_worker.model.tool_schemas import portable

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))


def taking(schema, **more):
    return {"type": "object", "properties": {"a": schema}} | more


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": ["array", "null"]}, {"type": ["array", "null"], "items": {}}),
        ({"type": "array", "prefixItems": [TEXT, TEXT]}, {"type": "array", "items": TEXT}),
        (
            {"type": "array", "items": [TEXT, NUMBER], "additionalItems": False},
            {"type": "array", "items": {"anyOf": [TEXT, NUMBER]}},
        ),
        ({"anyOf": [{"type": "array"}]}, {"anyOf": [{"type": "array", "items": {}}]}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        # A default is data, and a property may have a keyword's name.
        ({"default": {"type": "array"}},) * 2,
        ({"properties": {"prefixItems": TEXT, "$schema": TEXT}},) * 2,
    ],
)
def test_a_part_is_rewritten_only_where_a_provider_would_refuse_it(given, sent):
    assert portable(taking(given, **{"$schema": DRAFT_7})) == taking(sent)


def test_alternatives_at_the_top_become_one_object():
    either = {"oneOf": [{"properties": {"a": TEXT}}, {"properties": {"b": NUMBER}}]}

    assert portable(either) == {"type": "object", "properties": {"a": TEXT, "b": NUMBER}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"$schema": DRAFT_7, "items": [TEXT, NUMBER]}, ["a", 1], [1, "a"]),
        ({"items": [TEXT, NUMBER]}, ["a", 1], [1, "a"]),
        ({"$schema": DRAFT_7, "dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"$schema": DRAFT_4, "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"$schema": DRAFT_4, "exclusiveMinimum": 0}, 1, 0),
        ({"prefixItems": [TEXT]}, ["a"], [1]),
    ],
)
def test_a_value_is_checked_by_its_schemas_own_draft(schema, good, bad):
    check_schema(schema)

    assert (faults_against(schema, good), bool(faults_against(schema, bad))) == ("", True)


def test_a_flaw_in_a_servers_schema_does_not_turn_its_checks_off():
    assert "required" in faults_against(taking({"description": None}, required=["a"]), {})
