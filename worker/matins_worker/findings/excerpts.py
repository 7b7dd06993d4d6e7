"""The short piece of a read's result in which a finding's subject occurs. Pure."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice, takewhile
from typing import Any

from matins.db.execution.steps import NewStep
from matins.findings import Stated
from matins.redaction import MASK, is_secret_name
from matins_worker.skills.builtins import BUILTINS

_CHARS = 200
_MOST_TRIED = 200
# This runs in the worker itself, so it searches only so much.
_MOST_CHARS = 1_000_000
_MOST_NEAR_MISSES = 5000


class Excerpts:
    def __init__(self, calls: Sequence[NewStep], outputs: Sequence[Any] = ()) -> None:
        """`outputs` are those of earlier steps that read."""
        self._reads = [c for c in calls if c.kind == "read" and not is_recollection(c)]
        self._outputs = outputs

    def of(self, finding: Stated) -> str | None:
        """Of several, the one that has most words in common with the summary."""
        pieces, text, starts = self._index
        words = set(re.findall(r"\w+", finding.summary.lower()))
        found = [
            _around(pieces[n := bisect_right(starts, at) - 1], at - starts[n], len(finding.name))
            for at in islice(occurrences(finding.name, text), _MOST_TRIED)
        ]
        return max(found, key=lambda f: len(words & {*re.findall(r"\w+", f.lower())}), default=None)

    @cached_property
    def _index(self) -> tuple[list[str], str, list[int]]:
        """One text, since a run can have hundreds of findings and megabytes of results."""
        results = [*(read.result for read in self._reads), *self._outputs]
        room = _MOST_CHARS // max(len(results), 1)
        pieces = [piece for result in results for piece in _pieces(_masked(start_of(result, room)))]
        pieces += map(_as_called, islice((r for r in self._reads if r.arguments), _MOST_TRIED))
        lowered = [piece.lower() for piece in pieces]
        return pieces, "\n".join(lowered), [0, *accumulate(len(each) + 1 for each in lowered)]


def is_recollection(call: NewStep) -> bool:
    """It returns what earlier runs said, and not how things are."""
    return call.name in BUILTINS


def occurrences(word: str, text: str) -> Iterator[int]:
    """Not as part of a longer word: `db-1` does not occur in `db-12`."""
    at = -1
    for _ in range(_MOST_NEAR_MISSES):
        if (at := text.find(word, at + 1)) < 0:
            return
        end = at + len(word)
        if not (_joins(text[at - 1 : at] + word[:1]) or _joins(word[-1:] + text[end : end + 1])):
            yield at


def start_of(value: Any, most_chars: int) -> Any:
    """As much of some data as about this many characters of its JSON hold."""
    room = most_chars

    def cut(part: Any) -> Any:
        nonlocal room
        if isinstance(part, dict):
            pairs = takewhile(lambda _: room > 0, part.items())
            room -= 2
            return {cut(key): cut(item) for key, item in pairs}
        if isinstance(part, list):
            room -= 2
            return [cut(item) for item in takewhile(lambda _: room > 0, part)]
        kept = part[: max(room, _CHARS)] if isinstance(part, str) else part
        room -= len(str(kept)) + 2
        return kept

    return cut(value)


def _as_called(read: NewStep) -> str:
    """The result of `status(service="db")` need not say what it is of."""
    given, result = (_json(_masked(start_of(p, _CHARS))) for p in (read.arguments, read.result))
    return f"{given} → {read.error or result}"[: 2 * _CHARS]


def _masked(value: Any) -> Any:
    """As in a message's list of writes, a field that is named like a secret is taken for one."""
    if isinstance(value, dict):
        return {key: MASK if is_secret_name(key) else _masked(item) for key, item in value.items()}
    return [*map(_masked, value)] if isinstance(value, list) else value


def _joins(pair: str) -> bool:
    return len(pair) == 2 and pair.isascii() and pair.isalnum()


def _pieces(value: Any, key: str | None = None) -> Iterator[str]:
    """Each record with its plain fields, and each line of a long text."""
    if isinstance(value, str):
        yield from value.splitlines()
    elif isinstance(value, list):
        for item in value:
            yield from (
                _pieces(item, key) if _is_large(item) else [_json({key: item} if key else item)]
            )
    elif isinstance(value, dict):
        if plain := {name: item for name, item in value.items() if not _is_large(item)}:
            yield _json({key: plain} if key else plain)
        for name, item in value.items():
            if _is_large(item):
                yield from _pieces(item, None if isinstance(item, list) else name)


def _is_large(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) > 10 or any(map(_is_large, value))
    return isinstance(value, dict) or (
        isinstance(value, str) and ("\n" in value or len(value) > _CHARS)
    )


def _around(piece: str, at: int, length: int) -> str:
    start = max(min(at - (_CHARS - length) // 4, len(piece) - _CHARS), 0)
    shown = " ".join(piece[start : start + _CHARS].split())
    return "…" * bool(start) + shown + "…" * (start + _CHARS < len(piece))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
