"""Puts two people's changes to one version together, line by line. Pure.

Unlike in git, changes to lines that only touch are no conflict: in YAML, each says its own thing.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from matins.operations.revisions.edits import CONFLICT, Draft


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: list[str]
    is_mine: bool


def merged(base: Draft, mine: Draft, theirs: Draft) -> Draft:
    """It goes on from `theirs`. Where both have changed a line, it has both, between markers."""
    if theirs.base == base.base:
        return mine
    label = f"version {theirs.base}"
    includes = {
        path: _text(base.includes[path], mine.includes[path], text, label)
        if path in base.includes
        else text
        for path, text in theirs.includes.items()
    }
    source = _text(base.source, mine.source, theirs.source, label)
    return Draft(base=theirs.base, source=source, includes=includes)


def _text(base: str, mine: str, theirs: str, label: str) -> str:
    old, result, done = base.splitlines(), [], 0
    hunks = sorted([*_hunks(old, mine, True), *_hunks(old, theirs, False)])
    for group in _overlapping(hunks):
        start, end = group[0].start, max(hunk.end for hunk in group)
        own, other = (_applied(old, start, end, group, side) for side in (True, False))
        result += old[done:start]
        if own == other or other == old[start:end]:
            result += own
        elif own == old[start:end]:
            result += other
        else:
            result += [CONFLICT, *own, "=======", *other, f">>>>>>> {label}"]
        done = end
    return "".join(f"{line}\n" for line in (*result, *old[done:]))


def _hunks(old: list[str], text: str, is_mine: bool) -> Iterator[_Hunk]:
    new = text.splitlines()
    for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield _Hunk(start, end, new[first:last], is_mine)


def _overlapping(hunks: list[_Hunk]) -> list[list[_Hunk]]:
    groups: list[list[_Hunk]] = []
    for hunk in hunks:
        if groups and any(hunk.start < h.end or hunk[:2] == h[:2] for h in groups[-1]):
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def _applied(old: list[str], start: int, end: int, group: list[_Hunk], is_mine: bool) -> list[str]:
    lines = []
    for hunk in (hunk for hunk in group if hunk.is_mine == is_mine):
        lines += old[start : hunk.start] + hunk.lines
        start = hunk.end
    return lines + old[start:end]
