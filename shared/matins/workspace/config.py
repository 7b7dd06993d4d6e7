"""matins.yaml. Each process reads it from disk, so its secrets never pass through Postgres."""

import os
import re
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import urlsplit

import structlog
from pydantic import AfterValidator, Field, ValidationError, model_validator

from matins.errors import MatinsError, suggest
from matins.redaction import conceal
from matins.settings import Settings
from matins.workspace.documents import Document, PositiveDuration, Section
from matins.workspace.job import Text

log = structlog.get_logger()

CONFIG_FILE = "matins.yaml"
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL that starts with http:// or https://")
    return url


HttpUrl = Annotated[Text, AfterValidator(_check_url)]
# Stripped, because a secret read from a file often ends in a newline.
Secret = Annotated[str, AfterValidator(str.strip), AfterValidator(conceal)]


class Model(Section):
    name: Text
    base_url: HttpUrl = "https://api.openai.com/v1"
    api_key: Secret = Field(default="", repr=False)
    timeout: PositiveDuration = timedelta(seconds=60)

    @model_validator(mode="before")
    @classmethod
    def _default_endpoint(cls, data: Any) -> Any:
        # Only without `base_url`: OPENAI_API_KEY must never go to some other provider.
        if isinstance(data, dict) and not data.get("base_url"):
            return _endpoint_from_environment() | {k: v for k, v in data.items() if v is not None}
        return data


class Config(Section):
    models: dict[str, Model] = Field(default={})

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
        return Model(name=os.environ.get("MATINS_MODEL", "").strip() or "gpt-5-mini")
    except ValidationError:
        raise MatinsError("OPENAI_BASE_URL must be an http:// or https:// URL") from None


def load_config(settings: Settings) -> Config:
    path = settings.root / CONFIG_FILE
    return Document(path, settings).parse(Config, _expand) if path.exists() else Config()


class LiveConfig:
    """matins.yaml for a long-lived process. The constructor raises if the file is broken."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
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
            return (self._settings.root / CONFIG_FILE).stat().st_ctime_ns
        except FileNotFoundError:
            return None


def _expand(text: str) -> str:
    """Fill in ${NAME}. It runs after parsing, so a value cannot change the file's structure."""

    def lookup(match: re.Match[str]) -> str:
        name, default = match.groups()
        value = os.environ.get(name) or default
        if value is None:
            raise ValueError(
                f"the environment variable {name} is not set; set it, or remove it here"
            )
        return value

    return _VARIABLE.sub(lookup, text)
