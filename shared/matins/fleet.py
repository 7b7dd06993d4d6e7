"""One process's handle on what the fleet shares: Postgres, the broker and matins.yaml."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

from matins.pulse import Pulse
from matins.runs.backlogs import Backlogs
from matins.settings import Settings
from matins.store.database import Database
from matins.store.execution.spend import EarlierSpend
from matins.store.register.jobs import Versions
from matins.store.schema import require_current
from matins.workspace.config import Config, LiveConfig

if TYPE_CHECKING:
    from matins.broker import Broker


class Fleet:
    def __init__(self, settings: Settings, config: Config | None = None) -> None:
        """Raises MatinsError if the database is out of reach or its schema is too old."""
        self.settings = settings
        self._fixed_config = config
        self.db = Database(settings)
        self.versions = Versions()
        self.backlogs = Backlogs()
        self.earlier_spend = EarlierSpend()
        self.pulse = Pulse(settings.pulse_file)
        require_current(self.db)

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

    def close(self) -> None:
        self.db.close()
        if "broker" in vars(self):
            self.broker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
