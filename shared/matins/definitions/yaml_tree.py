"""Parses YAML, and notes where and how each value was written. Pure."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

Location = tuple[str | int, ...]

# A key that is followed by U+FF1A, which Chinese and Japanese keyboards give for a colon.
WIDE_COLON = re.compile(r"^[ -]*[A-Za-z_]+ ?\uff1a", re.MULTILINE)
WIDE_COLON_ADVICE = "it has a full-width colon (\uff1a); type `: ` instead"


class YamlMistake(Exception):
    """Its arguments are the message, and the line or None."""


class Scalar(NamedTuple):
    text: str
    line: int
    plain: bool  # It has no quotes, and is no block.
    after: str  # The start of the rest of its line.


@dataclass
class Tree:
    data: Any = None
    lines: dict[Location, int] = field(default_factory=lambda: {(): 1})
    scalars: dict[Location, Scalar] = field(default_factory=dict)


class _Constructor(SafeConstructor):
    def _timestamp_or_text(self, node: Any) -> Any:
        """30 February is left as text, for its field to refuse with a line number."""
        try:
            return self.construct_yaml_timestamp(node)
        except ValueError:
            return node.value


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor._timestamp_or_text)


def parser() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def parse(text: str, max_depth: int, most_chars: int) -> Tree:
    """Raises YamlMistake. `most_chars` is for its values, with every alias written out."""
    yaml, walk = parser(), _Walk(text, max_depth, most_chars)
    try:
        # Measure the tree before building it: aliases can multiply a small file.
        walk.visit(root := yaml.compose(text), ())
        walk.tree.data = None if root is None else yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        raise _syntax_mistake(text, error) from None
    except RecursionError:
        raise _too_deep(max_depth) from None
    except (YAMLError, ValueError, TypeError) as error:
        raise YamlMistake(f"not valid YAML: {str(error).splitlines()[0]}", None) from None
    return walk.tree


class _Walk:
    def __init__(self, text: str, max_depth: int, most_chars: int) -> None:
        self.tree = Tree()
        self._text = text
        self._max_depth = max_depth
        self._values_left, self._chars_left = len(text) + 10_000, most_chars

    def visit(self, node: Any, at: Location) -> None:
        if len(at) > self._max_depth:
            raise _too_deep(self._max_depth)
        self._values_left -= 1
        if min(self._values_left, self._chars_left) < 0:
            raise YamlMistake("its aliases expand to too many values; write them out", None)
        children = []
        if isinstance(node, MappingNode):
            children = [(key.value, key, value) for key, value in node.value]
        elif isinstance(node, SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        elif isinstance(node, ScalarNode):
            self._chars_left -= len(node.value)
            line, end = node.start_mark.line + 1, node.end_mark.index
            after = self._text[end : end + 40].partition("\n")[0]
            self.tree.scalars[at] = Scalar(node.value, line, not node.style, after)
        for name, start, child in children:
            line = start.start_mark.line + 1
            if not isinstance(name, str | int):
                raise YamlMistake("put quotes around a value that starts with {{", line)
            self._chars_left -= len(str(name))
            self.tree.lines[*at, name] = line
            self.visit(child, (*at, name))


def _too_deep(max_depth: int) -> YamlMistake:
    return YamlMistake(f"nested deeper than the limit of {max_depth} levels", None)


def _syntax_mistake(source: str, error: MarkedYAMLError) -> YamlMistake:
    """The parser says where it gave up, which is often some way after the mistake."""
    mark, lines = error.problem_mark or error.context_mark, source.split("\n")
    if quote := _unclosed_quote(source, error, mark.line):
        why = f"the quote ({source[quote.index]}) that opens here is not closed"
        return YamlMistake(f"not valid YAML: {why}", quote.line + 1)
    first = error.context_mark.line if "simple key" in str(error.context) else mark.line - 1
    for number, line in [*enumerate(lines)][max(first, 0) : mark.line + 1]:
        if WIDE_COLON.match(line):
            return YamlMistake(f"not valid YAML: {WIDE_COLON_ADVICE}", number + 1)
    text = "".join(lines[mark.line : mark.line + 1])
    # The parser quotes both values of a repeated key, and one may be a secret.
    cause = str(error.problem).partition(" with value")[0]
    if "\t" in text:
        cause += "; use spaces, not tabs"
    elif "\xa0" in source:
        number = source[: source.index("\xa0")].count("\n") + 1
        cause += f"; line {number} has a no-break space, so retype its spaces"
    elif text.startswith("```"):
        cause += "; remove the Markdown fence"
    elif any(sign in text.partition(": ")[2] for sign in ("*", "{{", ": ", "@")):
        cause += "; put quotes around the value"
    return YamlMistake(f"not valid YAML: {cause}", mark.line + 1)


def _unclosed_quote(source: str, error: MarkedYAMLError, line: int) -> Any:
    """The mark of one that runs on to the end, or to another quote on the line of the error."""
    if "quoted scalar" in str(error.context) and "end of" in str(error.problem):
        return error.context_mark
    with suppress(YAMLError), warnings.catch_warnings(action="ignore"):
        for token in parser().scan(source):
            quoted = getattr(token, "style", None) in ("'", '"')
            if quoted and token.start_mark.line < token.end_mark.line == line:
                return token.start_mark
    return None
