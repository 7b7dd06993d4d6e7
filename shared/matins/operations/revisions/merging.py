"""Puts two people's changes to one version together, line by line. Pure.

Unlike in git, changes to lines that only touch are no conflict: in YAML, each says its own thing.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from ruamel.yaml.error import YAMLError

from matins.definitions.yaml_tree import Location
from matins.errors import Outdated
from matins.operations.revisions.edits import CONFLICT, Draft
from matins.operations.revisions.rewriting import read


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
    for path in base.includes.keys() - theirs.includes.keys():
        if mine.includes[path].splitlines() != base.includes[path].splitlines():
            raise Outdated(
                f"{label} no longer includes {path}, which you have changed. Copy your text, load "
                "this page again, and put it where it now belongs."
            )
    includes = {
        path: _text(base.includes[path], mine.includes[path], text, label)
        if path in base.includes
        else text
        for path, text in theirs.includes.items()
    }
    source = _text(base.source, mine.source, theirs.source, label)
    if CONFLICT not in source and not _says_both(base.source, mine.source, theirs.source, source):
        source = _side_by_side(mine.source, theirs.source, label)
    return Draft(base=theirs.base, source=source, includes=includes)


def _says_both(base: str, mine: str, theirs: str, both: str) -> bool:
    """Lines that merge cleanly can still end up in the wrong step."""
    try:
        old = read(base)
        before, own, other = (_settings(read(text), old) for text in (base, mine, theirs))
    except YAMLError:  # The save says where.
        return True
    try:
        result = _settings(read(both), old)
    except YAMLError:
        return False
    return all(
        result.get(at) == (other if own.get(at) == before.get(at) else own).get(at)
        for at in {*own, *other, *result}
        if before.get(at) in (own.get(at), other.get(at))  # Or both changed lines of one text.
    )


def _settings(data: Any, old: Any, at: Location = ()) -> dict[Location, Any]:
    """Each value by its place. A step's is its id, as that was in the `old` version."""
    if at == ("steps",) and isinstance(data, list):
        ids, were = ([_id_of(step) for step in steps] for steps in (data, old.get("steps") or []))
        renamed = {n: o for n, o in zip(ids, were, strict=False) if n not in were and o not in ids}
        data = {renamed.get(id, id): step for id, step in zip(ids, data, strict=True)}
    if not (data and isinstance(data, dict | list)):
        return {at: data}
    items = data.items() if isinstance(data, dict) else enumerate(data)
    return {p: v for key, item in items for p, v in _settings(item, old, (*at, key)).items()}


def _id_of(step: Any) -> str:
    return str(step.get("id") if isinstance(step, dict) else step)


def _side_by_side(mine: str, theirs: str, label: str) -> str:
    """With markers around each place where the two differ."""
    own, other, lines = mine.splitlines(), theirs.splitlines(), []
    for tag, start, end, first, last in SequenceMatcher(None, own, other).get_opcodes():
        same = own[start:end]
        lines += same if tag == "equal" else _marked(same, other[first:last], label)
    return "".join(f"{line}\n" for line in lines)


def _marked(own: list[str], other: list[str], label: str) -> list[str]:
    return [CONFLICT, *own, "=======", *other, f">>>>>>> {label}"]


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
            result += _marked(own, other, label)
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
