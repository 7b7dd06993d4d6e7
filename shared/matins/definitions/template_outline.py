"""What can be told of a template by reading it. Nothing in it is evaluated. Pure."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from matins.definitions import rendering

# Whatever the data, each of these looks at a value at most once, and makes nothing much larger.
_CHEAP_NODES = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem),
    *(nodes.Slice, nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.Not),
    *(nodes.And, nodes.Or),
)
_CHEAP_CALLS = {"default", "length", "lower", "upper", "trim", "defined", "undefined", "none"}
_GUARDS = {"default", "d", "defined", "undefined"}
_OTHER_LANGUAGES = re.compile(r"\$\{|\{\{-?\s*([.$]|(range|end|if|with|else|define|include)\b)")
_MOST_EFFORT = 100_000
RAW_ADVICE = "to keep shell or Go syntax as text, put it between {% raw %} and {% endraw %}"


class TemplateMistake(ValueError):
    def __init__(self, message: str, source: str, line: int = 1) -> None:
        super().__init__(f"{message}; {RAW_ADVICE}" if _OTHER_LANGUAGES.search(source) else message)
        self.source, self.line = source, line


@dataclass(frozen=True)
class Outline:
    names: dict[str, int]  # Those that it needs to be given, and the line where each is first used.
    keys: dict[str, set[str]]  # Each KEY that it reads as `name.KEY` or `name["KEY"]`.
    optional: set[tuple[str, str]]  # Each name and KEY that has a `default`, or is tested for.
    whole: set[str]  # The names that it also uses in some other way.
    weight: float  # How many cheap parts it has. Infinite if its cost is up to the data.


class _Reader(SandboxedEnvironment):
    """Jinja works out constants even as it looks for names, and `9 ** 9 ** 9` is one."""

    intercepted_binops = frozenset(SandboxedEnvironment.default_binop_table)

    def __init__(self) -> None:
        super().__init__(optimized=False)
        never_constant = jinja2.pass_context(lambda *_: None)
        self.filters = dict.fromkeys(rendering.environment.filters, never_constant)
        self.tests = dict.fromkeys(self.tests, never_constant)


_reader = _Reader()


@lru_cache(maxsize=4096)
def outline(source: str) -> Outline:
    """Raises TemplateMistake."""
    try:
        tree = _reader.parse(source)
        parts = list(tree.find_all(nodes.Node))
        if _effort(parts) > _MOST_EFFORT:
            raise TemplateMistake("this template has too many branches and names; split it", source)
        needed = meta.find_undeclared_variables(tree)
    except jinja2.TemplateSyntaxError as error:
        why = f"not a valid template: {str(error.message).rstrip('.')}"
        raise TemplateMistake(why, source, error.lineno) from None
    except RecursionError:
        raise TemplateMistake("not a valid template: it is nested too deeply", source) from None
    lines = {node.name: node.lineno for node in reversed(parts) if isinstance(node, nodes.Name)}
    names = {name: lines.get(name, 1) for name in needed}
    lookups = {node: (name, key) for node, name, key in _lookups(parts) if name.name in needed}
    keys = defaultdict(set)
    for name, key in lookups.values():
        keys[name.name].add(key)
    guards = (n for n in parts if isinstance(n, nodes.Filter | nodes.Test) and n.name in _GUARDS)
    optional = {(found[0].name, found[1]) for n in guards if (found := lookups.get(id(n.node)))}
    by_key = {id(name) for name, _ in lookups.values()}
    whole = {n.name for n in parts if isinstance(n, nodes.Name) and id(n) not in by_key}
    weight = len(parts) if all(map(_is_cheap, parts)) else math.inf
    return Outline(names, dict(keys), optional, whole & needed, weight)


def is_lone_expression(source: str) -> bool:
    return bool(rendering.inside_lone_expression(source))


def swallowed_shell(source: str) -> str | None:
    """The start of a `${#name}`, if Jinja takes that for the start of a comment."""
    before = ""
    try:
        for _, kind, text in _reader.lex(source):
            if kind == "comment" and before.endswith("${#"):
                return "${#" + text.partition("\n")[0][:20]
            before = before[-1:] + text
    except jinja2.TemplateSyntaxError:
        pass
    return None


def _effort(parts: list[nodes.Node]) -> int:
    """Jinja copies all its names at every branch as it compiles."""
    branches = sum(isinstance(node, nodes.If | nodes.For) for node in parts)
    return branches * len({node.name for node in parts if isinstance(node, nodes.Name)})


def _lookups(parts: list[nodes.Node]) -> Iterator[tuple[int, nodes.Name, str]]:
    """Each `name.KEY`, with the id of its node."""
    methods = {id(node.node) for node in parts if isinstance(node, nodes.Call)}
    for node in parts:
        match node:
            case nodes.Getattr(node=nodes.Name() as name, attr=key) if id(node) not in methods:
                yield id(node), name, key
            case nodes.Getitem(node=nodes.Name() as name, arg=nodes.Const(value=str(key))):
                yield id(node), name, key


def _is_cheap(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Filter | nodes.Test):
        # With an argument, `trim` compares every character with every other.
        return node.name in _CHEAP_CALLS and not (node.name == "trim" and node.args)
    if isinstance(node, nodes.List | nodes.Tuple):
        return all(isinstance(item, nodes.Const) for item in node.items)
    return isinstance(node, _CHEAP_NODES)
