"""Runs in an evaluator: on some text, both the pattern and the library take quadratic time."""

import re
from typing import Any

import json_repair


def repaired(text: str) -> Any:
    """Text that stops with a bracket still open is left as it is: its last value may be cut."""
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "", text)
    if bare.count("{") + bare.count("[") > bare.count("}") + bare.count("]"):
        return text
    return json_repair.loads(text)
