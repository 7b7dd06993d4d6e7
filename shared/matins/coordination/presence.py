"""Which workers have a connection to Redis. It closes with its process, and not in a freeze."""

from typing import Any

import redis
from redis.client import PubSub

from matins.coordination.client import redis_client, starting_with
from matins.settings import Settings

_TIMEOUT_SECONDS = 0.4


class Presence:
    """Each worker subscribes to a channel of its own, on which nothing is ever said."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._prefix = f"{settings.redis_prefix}matins:present:"
        self._client: redis.Redis | None = None
        self._subscription: PubSub | None = None

    def workers(self) -> set[str]:
        """Raises RedisError, also if its connection has been broken since the last call."""
        pattern = starting_with(self._prefix)
        try:
            # Not one from the pool, which would connect anew and say nothing.
            self._client = self._client or redis.Redis(
                connection_pool=self._connect().connection_pool, single_connection_client=True
            )
            channels: Any = self._client.pubsub_channels(pattern)
        except redis.RedisError:
            self.close()
            raise
        return {channel.decode().removeprefix(self._prefix) for channel in channels}

    def announce(self, worker: str) -> None:
        """Raises RedisError."""
        if self._subscription:
            self._subscription.close()
        self._subscription = self._connect().pubsub()
        self._subscription.subscribe(self._prefix + worker)

    def close(self) -> None:
        if self._client:
            self._client.connection_pool.disconnect()
        self._client = None

    def _connect(self) -> redis.Redis:
        return redis_client(self._settings, _TIMEOUT_SECONDS)
