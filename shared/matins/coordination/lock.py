"""The Redis lock that a run executes under.

The epoch in Postgres has the last word, so a Redis that is down or wiped never stops a run.
"""

import contextlib
import math
import secrets
import threading
from collections.abc import Collection
from datetime import timedelta

import redis
from redis.exceptions import LockError

from matins.coordination.client import redis_client
from matins.settings import Settings

_POLL_SECONDS = 0.01


class RunLock:
    def __init__(self, client: redis.Redis, name: str, lease: float) -> None:
        # Never the task id: a redelivered message has the same one.
        self._token = secrets.token_hex(16)
        self._lock = client.lock(name, timeout=lease, blocking=False, thread_local=False)
        # A renewal that overlaps the release must not retake the lock.
        self._changing = threading.Lock()
        self._released = False

    def acquire(self, wait: float = 0) -> bool:
        """False only if someone else certainly holds it."""
        try:
            return bool(self._lock.acquire(_POLL_SECONDS, True, wait, self._token))
        except redis.RedisError:
            return True

    def lapses_in(self) -> timedelta:
        """For one that someone else holds."""
        try:
            return timedelta(milliseconds=max(self._lock.redis.pttl(self._lock.name), 0))
        except redis.RedisError:
            return timedelta()

    def renew(self, seconds: float) -> None:
        """Extend the lock if it is ours, and retake it if Redis lost it. Raises RedisError."""
        with self._changing:
            if self._released:
                return
            self._lock.timeout = seconds
            try:
                self._lock.reacquire()
            except LockError:
                self._lock.acquire(token=self._token)

    def release(self) -> None:
        with self._changing, contextlib.suppress(redis.RedisError):
            self._released = True
            self._lock.release()


class Locks:
    def __init__(self, settings: Settings) -> None:
        self._lease = settings.lease_seconds
        self._prefix = f"{settings.redis_prefix}matins:lock:"
        self.client = redis_client(settings)

    def on(self, run_id: str, at_most: float = math.inf) -> RunLock:
        """It lasts a lease, or `at_most` seconds, unless it is renewed."""
        return RunLock(self.client, self._prefix + run_id, min(self._lease, at_most))

    def free(self, run_ids: Collection[str]) -> None:
        """Whoever holds them. Raises RedisError."""
        if run_ids:
            self.client.delete(*(self._prefix + run_id for run_id in run_ids))
