"""The `skills` section of matins.yaml, which switches on the everyday skills."""

import ipaddress
import keyword
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from matins.definitions.addresses import SecretUrl
from matins.definitions.documents import PositiveDuration, Section, Text, one_or_more, short_for

_HOST = re.compile(r"(\*\.)?([\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])(?::([1-9][0-9]{0,4}))?")
# A skill's context, and what marks a call to a SKILL.md folder's script.
_RESERVED_PARAMETERS = ("ctx", "script")


def _normal_host(text: str) -> str:
    """As it is sent: in lower case and in ASCII."""
    import idna  # Its tables are large, and most workspaces list no host.

    found = _HOST.fullmatch(text.lower())
    if not found or int(found[3] or 0) > 65535:
        raise ValueError(
            'expected a host such as example.com, "*.example.com" or example.com:8080, '
            f"with no scheme or path; got {text!r}"
        )
    wildcard, name, port = found.groups("")
    if wildcard and (name[0] == "[" or name.rpartition(".")[2].isdigit()):
        raise ValueError(f"a wildcard goes before a name, not an address: list each of {text!r}")
    if name[0] == "[":
        name = f"[{ipaddress.IPv6Address(name[1:-1])}]"
    elif not name.isascii():
        name = idna.encode(name).decode()
    return wildcard + name + (port and f":{port}")


def _check_database_url(url: str) -> str:
    if not re.match(r"[\w+]+://", url):
        raise ValueError("expected a URL such as postgresql://reader@db/shop or sqlite:///shop.db")
    return url


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _check_timeout(timeout: timedelta) -> timedelta:
    if timeout > timedelta(days=1):
        raise ValueError("must be 1d or less")
    return timeout


_Timeout = Annotated[PositiveDuration, AfterValidator(_check_timeout)]


def _check_quoted(value: Any) -> Any:
    """YAML reads 0644 as 644 and 1.10 as 1.1, and a program must get just what was written."""
    if not isinstance(value, str):
        raise ValueError('put quotes around a number, a date, true or a {name}, as in "20"')
    return value


_Word = Annotated[str, BeforeValidator(_check_quoted)]


class Web(Section):
    hosts: Annotated[list[Annotated[Text, AfterValidator(_normal_host)]], one_or_more(str)] = Field(
        min_length=1
    )
    timeout: _Timeout = timedelta(seconds=15)


class Files(Section):
    folders: Annotated[list[Text], one_or_more(str)] = Field(min_length=1)


class Database(Section):
    url: Annotated[SecretUrl, AfterValidator(_check_database_url)] = Field(repr=False)
    timeout: _Timeout = timedelta(seconds=30)


class Parameter(Section):
    choices: list[_Word] = Field(default=[])
    pattern: Annotated[Text, AfterValidator(_check_pattern)] | None = None
    default: _Word | None = None
    description: Text | None = None

    @model_validator(mode="after")
    def _is_restricted(self) -> Self:
        if bool(self.choices) == bool(self.pattern):
            raise ValueError("say which values are allowed, with either `choices` or `pattern`")
        if "" in (*self.choices, self.default):
            raise ValueError("a value cannot be empty")
        if self.choices and self.default and self.default not in self.choices:
            raise ValueError(f"the default {self.default!r} is not one of its `choices`")
        return self


class Command(Section):
    run: list[_Word] = Field(min_length=1, repr=False)
    description: Text
    parameters: dict[str, Parameter] = Field(default={})
    timeout: _Timeout = timedelta(seconds=30)
    read_only: bool = False

    @model_validator(mode="after")
    def _parameters_fit(self) -> Self:
        program, *arguments = self.run
        if " " in program and not arguments and "/" not in program.split(" ")[0]:
            raise ValueError("no shell splits `run`: put commas between its words, as in [df, -h]")
        for name in self.parameters:
            taken = keyword.iskeyword(name) or name in _RESERVED_PARAMETERS
            if taken or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise ValueError(f"a parameter cannot be named {name!r}; choose another plain word")
            if f"{{{name}}}" in program:
                raise ValueError("the program cannot be a parameter; make a command for each one")
            if not any(f"{{{name}}}" in word for word in arguments):
                raise ValueError(f'the parameter {name} is not used: put "{{{name}}}" in `run`')
        return self


def _check_name(name: str) -> str:
    # With `run_` before it, it must be a name that model providers take for a tool.
    if not re.fullmatch(r"\w{1,60}", name, re.ASCII):
        raise ValueError("use a name of up to 60 letters, digits and underscores")
    return name


_Name = Annotated[str, AfterValidator(_check_name)]


class EverydaySkills(Section):
    web: Web | None = None
    files: Files | None = None
    databases: dict[Text, Annotated[Database, short_for("url", Database)]] = Field(default={})
    commands: dict[_Name, Command] = Field(default={})
    _variables: dict[tuple[str, str], frozenset[str]] = PrivateAttr(default={})

    def variables(self, section: str, name: str) -> frozenset[str]:
        """The environment variables that one database or command was filled in from."""
        return self._variables.get((section, name), frozenset())

    def with_variables(self, written: Any, named_in: Callable[[str], Iterable[str]]) -> Self:
        """`written` is this section as it stands in the file, before ${NAME} is filled in."""
        noted = self.model_copy()
        noted._variables = {
            (section, str(name)): frozenset(named_in(str(entry)))
            for section in ("databases", "commands")
            if getattr(self, section)
            for name, entry in written[section].items()
        }
        return noted
