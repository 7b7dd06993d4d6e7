"""Each model's `requests_per_minute` and `concurrency`. With Redis down, every call goes ahead."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import redis

from matins.coordination.client import LUA_NOW
from matins.definitions.config import Model

# Each set's scores say when its entries lapse. Returns the milliseconds to wait, or 0 once booked.
_BOOK = f"""{LUA_NOW}
local id, limits, lasts = ARGV[1], {{tonumber(ARGV[2]), tonumber(ARGV[3])}}, {{60000, ARGV[4]}}
for i, key in ipairs(KEYS) do
    redis.call('ZREMRANGEBYSCORE', key, 0, now)
    if limits[i] > 0 and redis.call('ZCARD', key) >= limits[i] then
        if i == 2 then return 100 end
        return redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2] - now
    end
end
for i, key in ipairs(KEYS) do
    if limits[i] > 0 then
        redis.call('ZADD', key, now + lasts[i], id)
        redis.call('PEXPIRE', key, math.max(redis.call('PTTL', key), lasts[i]))
    end
end
return 0
"""


class RateLimiter:
    def __init__(self, client: redis.Redis, prefix: str) -> None:
        self._client = client
        self._prefix = f"{prefix}matins:"
        self._book = client.register_script(_BOOK)

    @contextmanager
    def permit(self, model: Model) -> Iterator[timedelta]:
        """Zero while a place is held within the model's limits, or else how long to wait."""
        if not (model.requests_per_minute or model.concurrency):
            yield timedelta()
            return
        keys = [f"{self._prefix}{part}:{model.identity}" for part in ("requests", "in-flight")]
        # A dead worker's place lapses once its call would have timed out.
        token, lasts = secrets.token_hex(8), round(model.timeout.total_seconds() * 1000) + 1000
        try:
            wait = self._book(
                keys, [token, model.requests_per_minute or 0, model.concurrency or 0, lasts]
            )
        except redis.RedisError:
            wait = 0
        try:
            yield timedelta(milliseconds=wait)
        finally:
            with suppress(redis.RedisError):
                self._client.zrem(keys[1], token)
