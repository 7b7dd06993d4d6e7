"""How "only what is new" tells items apart."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

DEFAULT_EXPIRY = "30d"
MOST_ITEMS = 100_000  # In one call or step.


def only_new(
    items: Sequence[T],
    ids: Sequence[Any],
    unhandled: Callable[[list[str]], Collection[str]],
) -> list[T]:
    """The first item of each id that is new. Only a digest of an id leaves this function."""
    if len(items) > MOST_ITEMS:
        raise ValueError(f"there are {len(items):,} items, over the limit of {MOST_ITEMS:,}")
    first: dict[str, T] = {}
    for index, (id, item) in enumerate(zip(ids, items, strict=True)):
        if id is None or id == "":
            raise ValueError(f"the id of item {index} is empty, so nobody can tell if it is new")
        first.setdefault(_digest(id), item)
    new = set(unhandled(list(first)))
    return [item for digest, item in first.items() if digest in new]


def _digest(id: Any) -> str:
    """Stored, so it must never change. 7 and "7" are one id."""
    text = (
        json.dumps(id, sort_keys=True, default=str) if isinstance(id, dict | list | tuple) else id
    )
    return hashlib.sha256(str(text).encode(errors="surrogatepass")).hexdigest()[:32]
