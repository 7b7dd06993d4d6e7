"""Makes a YAML text say something else, and leaves every other character as it was. Pure.

ruamel's own round trip indents the whole file anew, and moves comments to the wrong items.
"""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain, pairwise, repeat
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.scalarstring import walk_tree

from matins.definitions.yaml_tree import parser
from matins.errors import MatinsError


def read(source: str) -> Any:
    """Its data, in which no two places share a value."""
    return _copy(parser().load(source))


def rewritten(source: str, wanted: Any) -> str:
    """Nothing is returned that does not read back as `wanted`."""
    root, old = parser().compose(source), read(source)
    for inline, rewords in ((False, True), (False, False), (True, False)):
        with suppress(YAMLError):
            rewriter = _Rewriter(source, inline, rewords)
            start, end = rewriter.span(root)
            text = source[:start] + rewriter.collection(root, old, wanted) + source[end:]
            if read(text) == wanted:
                return text
    raise MatinsError(
        "that part of the job is shared with another, by an anchor. Change it in the YAML."
    )


@dataclass(frozen=True)
class _Entry:
    """A key with its value, or an item with its dash."""

    gap: str  # The white space before it.
    text: str  # From the comments above it to the end of its last line.


@dataclass(frozen=True)
class _Rewriter:
    source: str
    inline: bool  # Write new values on one line, where no comment nearby can become part of them.
    rewords: bool  # In text that is wrapped over several lines, change only the words that differ.

    def span(self, node: Any) -> tuple[int, int]:
        if not _is_block(node):
            start = node.start_mark.index
            return start, start + len(self.source[start : node.end_mark.index].rstrip())
        places = self._places(node)
        return places[0][0], places[-1][1]

    def collection(self, node: Any, old: Any, new: Any) -> str:
        """What takes the place of the node's span."""
        if not _is_block(node):
            return _dumped(new, inline=True)
        mapping = isinstance(node, MappingNode)
        entries = self._mapping(node, old, new) if mapping else self._sequence(node, old, new)
        return "".join(entry.gap * bool(n) + entry.text for n, entry in enumerate(entries))

    def _mapping(self, node: Any, old: Any, new: Any) -> list[_Entry]:
        indent = "\n" + " " * node.value[0][0].start_mark.column
        own = {key.value for key, _ in node.value}
        added = [name for name in new if name not in own and new[name] != old.get(name)]
        entries = []
        for (key, value), (gap, start, end) in zip(node.value, self._entries(node), strict=True):
            name, text = key.value, self.source[start:end]
            head = self.source[start : key.start_mark.index]
            if name in old and name not in new:
                if not added:
                    continue
                text = head + self._pair(name := added.pop(0), new[name], indent)
            elif old.get(name) != new.get(name):
                if _can_be_mended(value, key, old[name], new[name]):
                    text = self._inside(value, old[name], new[name], start, end)
                elif self.rewords and (words := self._reworded(value, old[name], new[name])):
                    first, last = self.span(value)
                    text = self.source[start:first] + words + self.source[last:end]
                else:
                    rest = self.source[self._end_of(value, key) : end]
                    text = head + self._pair(name, new[name], indent) + rest
            entries.append(_Entry(gap or indent, text))
        return entries + [_Entry(indent, self._pair(name, new[name], indent)) for name in added]

    def _sequence(self, node: Any, old: list[Any], new: list[Any]) -> list[_Entry]:
        """An item keeps its text wherever it goes, and the gaps stay where they are."""
        places = self._entries(node)
        dash = self.source.rindex("-", 0, node.value[0].start_mark.index)
        indent = "\n" + " " * (dash - self.source.rfind("\n", 0, dash) - 1)
        changed = [index for index, item in enumerate(old) if item not in new]
        entries = []
        for position, item in enumerate(new):
            if item in old:
                _, start, end = places[old.index(item)]
                text = self.source[start:end]
            elif changed:
                _, start, end = places[index := changed.pop(0)]
                text = self._inside(node.value[index], old[index], item, start, end)
            else:
                text = _dumped([item], self.inline).replace("\n", indent)
            gap = places[position][0] if 0 < position < len(places) else indent
            entries.append(_Entry(gap, text))
        return entries

    def _inside(self, node: Any, old: Any, new: Any, start: int, end: int) -> str:
        first, last = self.span(node)
        return self.source[start:first] + self.collection(node, old, new) + self.source[last:end]

    def _reworded(self, node: Any, old: Any, new: Any) -> str | None:
        if not (isinstance(old, str) and isinstance(new, str) and node.style != "|"):
            return None
        text, before, after = self.source[slice(*self.span(node))], old.split(), new.split()
        inside = text.find("\n") if node.style == ">" else len(node.style or "")
        quoted = node.style in ("'", '"')
        words = [*re.compile(r"\S+").finditer(text, inside, len(text) - quoted)]
        if "\n" not in text or not words or [word[0] for word in words] != before:
            return None
        gaps = ["", *(text[one.end() : other.start()] for one, other in pairwise(words))]
        pieces = []
        for _, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
            spaces = chain(gaps[start:end], repeat(" "))
            pieces += [
                (gap or " ") + word for word, gap in zip(after[first:last], spaces, strict=False)
            ]
        return text[: words[0].start()] + "".join(pieces).lstrip() + text[words[-1].end() :]

    def _pair(self, name: str, value: Any, indent: str) -> str:
        if self.inline or (isinstance(value, list) and all(isinstance(v, str) for v in value)):
            return f"{name}: {_dumped([value], inline=True)[1:-1]}"
        return re.sub(r"\n(?=.)", indent, _dumped({name: value}, inline=False))

    def _entries(self, node: Any) -> list[tuple[str, int, int]]:
        """For each: the gap before it, and its start and end."""
        found, last = [], None
        for start, end in self._places(node):
            between = "" if last is None else self.source[last:start]
            gap = between.removesuffix(between.lstrip())
            found.append((gap, start - len(between) + len(gap), last := end))
        return found

    def _places(self, node: Any) -> list[tuple[int, int]]:
        places: list[tuple[int, int]] = []
        for child in node.value:
            if isinstance(node, MappingNode):
                start, end = child[0].start_mark.index, self._end_of(child[1], child[0])
            else:
                start = self.source.rindex("-", 0, child.start_mark.index)
                end = self.span(child)[1]
                if not places and (above := re.search(r"(\n *#.*)+\n *\Z", self.source[:start])):
                    start -= len(above[0].lstrip())
            places.append(
                (start, self.source.index("\n", end) if "\n" in self.source[end:] else end)
            )
        return places

    def _end_of(self, value: Any, key: Any) -> int:
        if _is_alias(value, key) or value.start_mark.index == value.end_mark.index:
            after = re.compile(r"\s*:( *\*\S+)?").match(self.source, key.end_mark.index)
            return after.end() if after else int(key.end_mark.index)
        return self.span(value)[1]


def _is_block(node: Any) -> bool:
    return isinstance(node, MappingNode | SequenceNode) and not node.flow_style


def _is_alias(value: Any, key: Any) -> bool:
    """It is the very node that it refers to, so it lies before its key."""
    return bool(value.start_mark.index < key.start_mark.index)


def _can_be_mended(value: Any, key: Any, old: Any, new: Any) -> bool:
    alike = type(old) is type(new) and isinstance(new, dict | list)
    return alike and bool(new) and not _is_alias(value, key)


def _dumped(data: Any, inline: bool) -> str:
    yaml, data = YAML(), _copy(data)
    yaml.width, yaml.default_flow_style = 1 << 30, inline
    yaml.indent(sequence=2, offset=0) if isinstance(data, list) else yaml.indent(
        sequence=4, offset=2
    )
    if not inline:
        walk_tree(data)  # Text of several lines becomes a `|` block.
    yaml.dump(data, text := io.StringIO())
    return text.getvalue().removesuffix("...\n").rstrip("\n")


def _copy(data: Any) -> Any:
    if isinstance(data, dict):
        return {str(key): _copy(value) for key, value in data.items()}
    return [_copy(item) for item in data] if isinstance(data, list) else data
