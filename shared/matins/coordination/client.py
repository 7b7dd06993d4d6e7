"""The connection to Redis."""

import re
from typing import NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from matins.errors import describe
from matins.settings import Settings

# For a Lua script: the server's time, in milliseconds.
LUA_NOW = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
"""


def redis_client(settings: Settings, timeout: float = 2) -> redis.Redis:
    # The watchdog also renews the leases in Postgres, so it must not wait long here.
    timeout = min(timeout, settings.lease_seconds / 4)
    return redis.Redis.from_url(
        settings.redis,
        socket_timeout=timeout,
        socket_connect_timeout=timeout,
        retry=Retry(NoBackoff(), 0),
    )


def starting_with(prefix: str) -> str:
    """A pattern for keys or channels."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + "*"


class Trouble(NamedTuple):
    cause: str  # It names no address.
    fix: str


def why_no_writes(settings: Settings, timeout: float = 2) -> Trouble | None:
    """Redis answers a ping even when it is full."""
    try:
        with redis_client(settings, timeout) as client:
            client.set(f"{settings.redis_prefix}matins:probe", 1, px=1000)
    except redis.OutOfMemoryError:
        return Trouble("Redis is at its `maxmemory`", "Raise that, or free some memory.")
    except redis.ReadOnlyError:
        return Trouble("Redis is a read-only replica", "Point MATINS_REDIS_URL at the primary.")
    except redis.RedisError as error:
        return Trouble("Redis takes no writes", f"Check MATINS_REDIS_URL ({describe(error)}).")
    return None
