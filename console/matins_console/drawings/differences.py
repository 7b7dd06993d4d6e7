"""A unified diff as lines, in which the words that differ are marked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

_WORD = re.compile(r"\w+|\s|[^\w\s]")
_MOST_CHARS = 20_000  # Of one change. Comparing words takes the square of that.
_LEAST_ALIKE = 0.4


@dataclass(frozen=True)
class Line:
    sign: str  # One of `+`, `-` and a space, or empty for a heading.
    pieces: list[tuple[str, bool]]  # Each text, and whether it is marked.


def lines_of(diff: str) -> Iterator[Line]:
    parsed = (_split(line) for line in diff.splitlines())
    for is_change, group in groupby(parsed, key=lambda line: line[0] in ("+", "-")):
        lines = list(group)
        old, new = ("\n".join(text for sign, text in lines if sign == side) for side in "-+")
        if is_change and old and new and (marked := _marked(old, new)):
            yield from marked
        else:
            yield from (Line(sign, [(text, False)]) for sign, text in lines)


def _split(line: str) -> tuple[str, str]:
    is_heading = line.startswith("@@") or re.fullmatch(r"(---|\+\+\+) .* \(v\d+\)", line)
    return ("", line) if is_heading else (line[:1], line[1:])


def _marked(old: str, new: str) -> list[Line] | None:
    if len(old) + len(new) > _MOST_CHARS:
        return None
    before, after = _WORD.findall(old), _WORD.findall(new)
    if (matcher := SequenceMatcher(None, before, after)).ratio() < _LEAST_ALIKE:
        return None
    sides = {"-": [Line("-", [])], "+": [Line("+", [])]}
    for tag, start, end, first, last in matcher.get_opcodes():
        for sign, words in (("-", before[start:end]), ("+", after[first:last])):
            for number, text in enumerate("".join(words).split("\n")):
                sides[sign] += [Line(sign, [])] * bool(number)
                sides[sign][-1].pieces.append((text, tag != "equal" and bool(text)))
    return [*sides["-"], *sides["+"]]
