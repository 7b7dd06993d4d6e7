"""The application context: one process's handles on Postgres, the broker and matins.yaml."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

from matins import credentials
from matins.db.database import Database
from matins.db.execution.backlogs import Backlogs
from matins.db.execution.past_spend import PastSpend
from matins.db.registry.jobs import Versions, secret_variables
from matins.db.schema import require_current
from matins.definitions.config import Config, LiveConfig, read_config
from matins.liveness import Liveness
from matins.settings import Settings
from matins.tracing.tracer import Tracer

if TYPE_CHECKING:
    from matins.broker import Broker


class AppContext:
    def __init__(self, settings: Settings, config: Config | None = None) -> None:
        """Raises MatinsError if the database is out of reach or its schema is too old."""
        self.settings = settings
        self._fixed_config = config
        self.db = Database(settings)
        self.versions = Versions()
        self.backlogs = Backlogs()
        self.past_spend = PastSpend()
        self.liveness = Liveness(settings.pulse_file)
        require_current(self.db)
        if not config:
            read_config(settings)  # As much of it as can be read, so that its secrets are masked.
        self.learn_secrets()

    def learn_secrets(self) -> None:
        """One job's skill can echo, or be denied, a variable that only another job names."""
        credentials.declare(secret_variables(self.db))

    def config(self) -> Config:
        """matins.yaml, read when first needed: most commands need none of its secrets."""
        return self._fixed_config or self._live_config.get()

    @cached_property
    def _live_config(self) -> LiveConfig:
        return LiveConfig(self.settings)

    @cached_property
    def broker(self) -> "Broker":
        # Commands that only read need neither Celery nor Redis.
        from matins.broker import Broker

        return Broker(self.settings)

    @cached_property
    def tracer(self) -> Tracer:
        """A replay, a dry run and a sandbox bring their own config, and are not real work."""
        return Tracer() if self._fixed_config else Tracer.from_environment()

    def close(self) -> None:
        self.db.close()
        if "tracer" in vars(self):
            self.tracer.close()
        if "broker" in vars(self):
            self.broker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
