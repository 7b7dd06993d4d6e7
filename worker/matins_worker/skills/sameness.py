"""Whether a skill could tell two values apart. Pure."""

from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel


def same_value(one: Any, other: Any) -> bool:
    """Stricter than `==`, to which 1 is True, and a field left out is a field set to null."""
    if type(one) is not type(other):
        return False
    if isinstance(one, BaseModel):
        return one.model_fields_set == other.model_fields_set and same_value(dict(one), dict(other))
    if is_dataclass(one) and hasattr(one, "__dict__"):
        return same_value(vars(one), vars(other))
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same_value(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same_value, one, other))
    # Noon in two zones may be one moment, and 1.0 and 1.00 one Decimal.
    return (one == other) is True and (isinstance(one, set | frozenset) or str(one) == str(other))
