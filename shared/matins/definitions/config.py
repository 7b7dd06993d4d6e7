"""matins.yaml. Each process reads it from disk, so its secrets never pass through Postgres."""

import hashlib
import os
import re
from collections.abc import Callable
from datetime import timedelta
from itertools import pairwise
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import structlog
from pydantic import AfterValidator, Field, JsonValue, ValidationError, model_validator

from matins.credentials import is_credential_name
from matins.definitions.addresses import HttpUrl, Secret, SecretUrl, check_url
from matins.definitions.channels import Channel
from matins.definitions.documents import Document, Faults, PositiveDuration, Section, Text
from matins.definitions.everyday import EverydaySkills
from matins.definitions.lanes import BUILT_IN, Lanes
from matins.definitions.timing.zones import check_zone
from matins.definitions.variables import NOT_FOR_SECRETS, Vars, typed
from matins.definitions.yaml_tree import Location
from matins.errors import InvalidWorkspace, MatinsError, Problem, suggest
from matins.redaction import conceal_setting, is_secret_name
from matins.settings import Settings

log = structlog.get_logger()

CONFIG_FILE = "matins.yaml"
DEFAULT_MODEL = "gpt-6-luna"
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def _check_currency(code: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", code):
        raise ValueError("expected a three-letter code, such as USD")
    return code.upper()


Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """For a million tokens."""

    input: Money
    output: Money
    cached_input: Money | None = None
    cache_write: Money | None = None
    currency: Annotated[Text, AfterValidator(_check_currency)] | None = None

    @property
    def dearest_input(self) -> float:
        return max(self.input, self.cache_write or 0)


class Model(Section):
    name: Text
    base_url: HttpUrl = "https://api.openai.com/v1"
    api_key: Secret = Field(default="", repr=False)
    api: Literal["auto", "chat", "responses"] = "auto"
    stream: bool = False
    tool_calls: Literal["auto", "native", "constrained"] = "auto"
    timeout: PositiveDuration = timedelta(seconds=60)
    max_output_tokens: int = Field(default=8192, ge=64)
    price: Price | None = None
    fallback: Text | None = None
    context_window: int | None = Field(default=None, ge=256)
    temperature: float | None = Field(default=None, ge=0, le=2)
    requests_per_minute: int | None = Field(default=None, ge=1)
    concurrency: int | None = Field(default=None, ge=1)
    extra_body: dict[str, JsonValue] = Field(default={})

    @property
    def identity(self) -> str:
        """Two entries for one model at one endpoint share its breaker and its limits."""
        return f"{self.name}@{hashlib.sha256(self.base_url.encode()).hexdigest()[:8]}"

    @model_validator(mode="before")
    @classmethod
    def _default_endpoint(cls, data: Any) -> Any:
        # Only without `base_url`: OPENAI_API_KEY must never go to some other provider.
        if isinstance(data, dict) and not data.get("base_url"):
            return _endpoint_from_environment() | {k: v for k, v in data.items() if v is not None}
        return data


class Breaker(Section):
    failure_rate: float = Field(default=0.3, gt=0, le=1)
    window: PositiveDuration = timedelta(seconds=10)
    min_calls: int = Field(default=10, ge=2)
    in_a_row: int = Field(default=5, ge=2)
    recovery: PositiveDuration = timedelta(seconds=60)


NEVER_OPENS = Breaker(min_calls=10**9, in_a_row=10**9)


class McpServer(Section):
    command: list[Text] = Field(default=[])
    env: dict[str, str] = Field(default={}, repr=False)
    url: Annotated[SecretUrl, AfterValidator(check_url)] | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    timeout: PositiveDuration = timedelta(seconds=30)
    read_only: list[Text] = Field(default=[])
    errors_change_nothing: bool = False

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give the server either `command` or `url`")
        for name, value in (self.env | self.headers).items():
            conceal_setting(name, value)
        return self


class Routes(Section):
    to: list[Text] | None = None
    problems_to: list[Text] | None = None


class DailyLimits(Section):
    daily_tokens: int | None = Field(default=None, ge=1)
    daily_cost: Money | None = None


class Monitor(Section):
    url: Annotated[SecretUrl, AfterValidator(check_url)] = Field(repr=False)
    every: PositiveDuration = timedelta(minutes=1)


class Config(Section):
    models: dict[str, Model] = Field(default={})
    channels: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], Channel] = Field(default={})
    mcp: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,32}$")], McpServer] = Field(
        default={}
    )
    skills: EverydaySkills = EverydaySkills()
    lanes: Lanes = BUILT_IN
    embedding: Text | None = None
    breaker: Breaker = Breaker()
    notify: Routes = Routes()
    timezone: Annotated[str, AfterValidator(check_zone)] = "UTC"
    limits: DailyLimits = DailyLimits()
    owners: list[Text] | None = Field(default=None, min_length=1)
    monitor: Monitor | None = None
    retention: PositiveDuration = timedelta(days=90)
    vars: Vars = Field(default={})

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def unknown_channels(self, routes: Routes) -> Faults:
        """Where in a `notify` section each unknown channel is, and what to say of it."""
        for key in ("to", "problems_to"):
            yield from self.channel_faults(("notify", key), getattr(routes, key))

    def channel_faults(self, at: Location, names: list[str] | None) -> Faults:
        for index, name in enumerate(names or []):
            if name not in self.channels:
                known = suggest(name, self.channels)
                yield (*at, index), f"{CONFIG_FILE} has no channel {name!r}; {known}"

    def disowns(self, owner: str) -> bool:
        return self.owners is not None and owner.lower() not in map(str.lower, self.owners)

    def chain(self, name: str) -> list[Model]:
        """A model and its fallbacks. Two may fall back on each other."""
        chain = {name: self.model(name)}
        while (name := chain[name].fallback or name) not in chain:
            chain[name] = self.model(name)
        return list(chain.values())

    def unknown_models(self) -> Faults:
        named: dict[Location, str | None] = {("embedding",): self.embedding}
        named |= {("models", name, "fallback"): m.fallback for name, m in self.models.items()}
        for at, name in named.items():
            if name and name not in self.models:
                yield at, f"there is no model {name!r}; {suggest(name, self.models)}"

    def mixed_currencies(self) -> Faults:
        stated = {
            n: m.price.currency for n, m in self.models.items() if m.price and m.price.currency
        }
        for (one, first), (other, second) in pairwise(stated.items()):
            if first != second:
                why = f"models.{one} is priced in {first}, and costs are added up: use one currency"
                yield ("models", other, "price", "currency"), why

    def model(self, name: str) -> Model:
        if name in self.models:
            return self.models[name]
        if name != "default":
            known = suggest(name, {*self.models, "default"})
            raise MatinsError(f"{CONFIG_FILE} has no model {name!r}; {known}")
        if model := model_from_environment():
            return model
        raise MatinsError(
            "no model is set up: set OPENAI_API_KEY or OPENAI_BASE_URL, "
            f"or define models.default in {CONFIG_FILE}"
        )


def _endpoint_from_environment() -> dict[str, str]:
    variables = {"base_url": "OPENAI_BASE_URL", "api_key": "OPENAI_API_KEY"}
    return {key: value for key, name in variables.items() if (value := os.environ.get(name))}


def model_from_environment() -> Model | None:
    if not _endpoint_from_environment():
        return None
    try:
        return Model(name=os.environ.get("MATINS_MODEL", "").strip() or DEFAULT_MODEL)
    except ValidationError:
        raise MatinsError("OPENAI_BASE_URL must be an http:// or https:// URL") from None


def load_config(settings: Settings) -> Config:
    config, problems = read_config(settings)
    if problems or config is None:
        raise InvalidWorkspace(*problems)
    return config


def read_config(
    settings: Settings, also_check: Callable[[Config], Faults] = lambda _: iter(())
) -> tuple[Config | None, list[Problem]]:
    """As much of the file as can be read, and all that is wrong with it."""
    path = settings.root / CONFIG_FILE
    if not path.exists():
        return Config(), []
    try:
        document = Document(path, settings)
    except InvalidWorkspace as error:
        return None, list(error.problems)
    config, problems = document.read(Config, expand=_expand, context=document)
    if config:
        if config.skills.databases or config.skills.commands:
            skills = config.skills.with_variables(document.tree.data["skills"], _variables_in)
            config = config.model_copy(update={"skills": skills})
        faults = (
            []
            if "models" in document.flawed
            else [*config.unknown_models(), *config.mixed_currencies()]
        )
        if "channels" not in document.flawed:
            faults += config.unknown_channels(config.notify)
        faults += () if problems else also_check(config)
        problems += (document.problem(*fault) for fault in faults)
    return config, problems


def read_vars(settings: Settings) -> dict[str, Any]:
    """The file's `vars` alone, so that none of its secrets is needed. Raises InvalidWorkspace."""
    if not (path := settings.root / CONFIG_FILE).exists():
        return {}
    document = Document(path, settings)
    config, problems = document.read(Config, expand=_expand, context=document, keys="vars".__eq__)
    if problems or config is None:
        raise InvalidWorkspace(*problems)
    return config.vars


class LiveConfig:
    """matins.yaml for a long-lived process. The constructor raises if the file is broken."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = settings.root / CONFIG_FILE
        self._stamp = self._changed_at()
        self._config = load_config(settings)

    def get(self) -> Config:
        """The file as it is now, or as it last was before someone broke it."""
        if (stamp := self._changed_at()) != self._stamp:
            try:
                self._config = load_config(self._settings)
            except MatinsError as error:
                log.error("matins.yaml not reloaded", error=str(error))
            self._stamp = stamp
        return self._config

    def _changed_at(self) -> int | None:
        try:
            return self._path.stat().st_ctime_ns
        except FileNotFoundError:
            return None


def _variables_in(text: str) -> list[str]:
    return [name for name, _ in _VARIABLE.findall(text)]


def _expand(text: str, at: Location) -> Any:
    """Fill in ${NAME}. It runs after parsing, so a value cannot change the file's structure."""

    def lookup(match: re.Match[str]) -> str:
        name, default = match.groups()
        if at[:1] == ("vars",) and (is_secret_name(name) or is_credential_name(name)):
            raise ValueError(f"{name}: {NOT_FOR_SECRETS}")
        value = os.environ.get(name) or default
        if value is None:
            raise ValueError(
                f"the environment variable {name} is not set; set it, or remove it here"
            )
        return value

    expanded = _VARIABLE.sub(lookup, text)
    # Elsewhere, a value's key says what type it has.
    return typed(expanded) if at[:1] == ("vars",) and _VARIABLE.fullmatch(text) else expanded
