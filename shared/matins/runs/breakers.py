"""The breakers as people know them, and the runs that wait for each."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from matins.app_context import AppContext
from matins.coordination.circuit_breaker import CircuitBreakers
from matins.coordination.client import redis_client
from matins.db.execution import lookups
from matins.definitions.config import Config
from matins.errors import MatinsError


@dataclass(frozen=True)
class Breaker:
    name: str
    subject: str  # Such as "the model default".
    state: str
    since: datetime | None
    cause: str
    waiting: dict[str, int]  # Runs, by job.

    @property
    def fix(self) -> str:
        what = "the provider is back" if self.name.startswith("model:") else "the skill works"
        return f"Runs go on by themselves once {what}. See `matins runs --verdict queued`."

    def __str__(self) -> str:
        count = sum(self.waiting.values())
        cause = f": {self.cause.rstrip('.')}" if self.cause else ""
        return f"Calls to {self.subject} keep failing{cause}. Runs that wait for it: {count:,}."


def waiting_for(kind: str, name: str) -> str:
    """The headline of a run that a breaker keeps away. It is how those runs are found."""
    return f"Waiting for the breaker of the {kind} {name}."


def breakers(app: AppContext) -> list[Breaker] | None:
    """Those that have seen a failure lately. None while Redis is down."""
    with redis_client(app.settings) as client:
        statuses = CircuitBreakers(client, app.settings.redis_prefix).statuses()
    if statuses is None:
        return None
    found = []
    for name, status in statuses.items():
        kind, _, what = name.partition(":")
        names = _models_behind(app.config(), what) if kind == "model" else [what]
        headlines = [waiting_for(kind, each) for each in names]
        waiting = {} if status.state == "closed" else lookups.queued_saying(app.db, headlines)
        subject = f"the {kind} {names[0] if names else what.partition('@')[0]}"
        found.append(Breaker(name, subject, **vars(status), waiting=waiting))
    return found


def _models_behind(config: Config, identity: str) -> list[str]:
    """The names that lead to it: its own first, then those that fall back on it."""
    places: dict[str, int] = {}
    for name in sorted({*config.models, "default"}):
        with suppress(MatinsError):
            for place, model in enumerate(config.chain(name)):
                if identity.startswith(model.identity):
                    places.setdefault(name, place)
    return sorted(places, key=places.__getitem__)
