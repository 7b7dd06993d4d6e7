"""The limits on JSON that comes from outside: a run's input, a model's arguments, a result."""

import json
from datetime import date
from typing import Any, NoReturn


def parse_json(text: str | bytes, *, max_bytes: int | None = None) -> Any:
    """Strict JSON, as Postgres will take it. Raises ValueError."""
    if max_bytes is not None:
        check_size(len(text), max_bytes)
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def encode_json(data: Any) -> bytes:
    """As it is sent. A lone surrogate from a skill or a model must not make it unsendable."""
    return json.dumps(data, ensure_ascii=False).encode(errors="replace")


def report_json(data: Any, indent: int | None = None) -> str:
    """For what Matins reports, which has times and dataclasses in it."""
    return json.dumps(data, indent=indent, default=_plain)


def _plain(value: object) -> Any:
    return value.isoformat() if isinstance(value, date) else vars(value)


def check_payload(value: Any, *, max_bytes: int, max_depth: int) -> None:
    """Raises ValueError, naming the limit that `value` is past."""
    level = [value]
    for _ in range(max_depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            break
        level = [child for c in containers for child in (c.values() if isinstance(c, dict) else c)]
    else:
        raise ValueError(f"it is nested deeper than the limit of {max_depth} levels")
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except TypeError as error:
        raise ValueError(str(error)) from None
    check_size(len(text.encode(errors="replace")), max_bytes)


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise ValueError(f"it is {size:,} bytes, over the limit of {format_bytes(max_bytes)}")


def format_bytes(size: int) -> str:
    for unit, factor in (("MiB", 2**20), ("KiB", 2**10)):
        if size % factor == 0:
            return f"{size // factor} {unit}"
    return f"{size:,} bytes"


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
