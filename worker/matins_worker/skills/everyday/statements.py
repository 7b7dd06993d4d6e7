"""Checks the SQL that a model or a job wrote, before it goes to a database."""

from collections.abc import Mapping
from typing import Any

from sqlparse import lexer, tokens

from matins import SkillError

_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE")


def one_query(text: str, values: Mapping[str, Any]) -> str:
    """As SQLAlchemy's `text` takes it. Raises SkillError for anything but a single query.

    This keeps out what a read-only transaction allows, such as SET, COMMIT, ATTACH and COPY.
    It is the database that refuses a write inside a query.
    """
    words: list[str] = []
    pieces: list[str] = []
    names: set[str] = set()
    ended = False
    for kind, piece in lexer.tokenize(text):  # type: ignore[no-untyped-call]
        ended |= piece == ";"
        if not (piece in ("(", ";") or kind in tokens.Whitespace or kind in tokens.Comment):
            if ended:
                raise SkillError("give one statement only")
            words.append(piece)
        if ended:
            continue
        if kind is tokens.Name.Placeholder and piece[0] == ":" and piece[1:].isidentifier():
            names.add(piece[1:])
            pieces.append(f"{piece} ")  # SQLAlchemy would miss it in `:day::date`.
        else:  # And it would take a colon in a string or a comment for a parameter.
            pieces.append(piece.replace(":", r"\:"))
    if not words or words[0].upper() not in _QUERIES:
        raise SkillError("only a query is allowed: start with SELECT or WITH")
    if missing := sorted(names - values.keys()):
        raise SkillError(f"the query has :{missing[0]}, so `params` needs a value for it")
    if unused := sorted(values.keys() - names):
        raise SkillError(f"`params` has {unused[0]}, so the query needs :{unused[0]}, unquoted")
    if nested := sorted(name for name, value in values.items() if isinstance(value, dict)):
        raise SkillError(f"params.{nested[0]} must be text, a number, true, false, null or a list")
    return "".join(pieces)
