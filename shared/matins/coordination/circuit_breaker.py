"""Circuit breakers for models and skills. With Redis down, every call is let through."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import redis
import structlog

from matins.coordination.client import LUA_NOW, starting_with
from matins.definitions.config import Breaker
from matins.errors import one_line

log = structlog.get_logger()

# Returns the milliseconds to wait, or 0 to go ahead.
_ADMIT = f"""{LUA_NOW}
local state = redis.call('HMGET', KEYS[1], 'open_until', 'probe_until')
local open_until, probe_until = tonumber(state[1]), tonumber(state[2]) or 0
if not open_until then return 0 end
if ARGV[2] ~= '' and redis.call('SISMEMBER', KEYS[2], ARGV[2]) == 0 then return 0 end
if now < open_until then return open_until - now end
if now < probe_until then return 1000 end
redis.call('HSET', KEYS[1], 'probe_until', now + ARGV[1])
return 0
"""

# Returns 1 if the breaker has just opened, -1 if it has just closed, 2 if all is well, and else 0.
_RECORD = f"""{LUA_NOW}
local state, calls, failures = KEYS[1], KEYS[2], KEYS[3]
local failed, id, window, recovery = ARGV[1] == '1', ARGV[2], ARGV[3], ARGV[4]
local rate, min_calls, in_a_row = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local trip = false
if ARGV[9] ~= '' then
    redis.call(failed and 'SADD' or 'SREM', KEYS[4], ARGV[9])
    redis.call('PEXPIRE', KEYS[4], recovery + 7 * 86400000)
end
local open_until = tonumber(redis.call('HGET', state, 'open_until'))
if open_until then
    if now < open_until then return 0 end  -- A straggler from before it opened.
    if not failed then redis.call('DEL', state) return -1 end
    trip = true
else
    for earlier = 1, tonumber(ARGV[8]) do redis.call('ZADD', calls, now, id .. earlier) end
    for _, key in ipairs(failed and {{calls, failures}} or {{calls}}) do
        redis.call('ZADD', key, now, id)
        redis.call('ZREMRANGEBYSCORE', key, 0, now - window)
        redis.call('PEXPIRE', key, window)
    end
    if not failed then redis.call('DEL', state) return 2 end
    local seen, bad = redis.call('ZCARD', calls), redis.call('ZCARD', failures)
    trip = redis.call('HINCRBY', state, 'in_a_row', 1) >= in_a_row
        or (seen >= min_calls and bad / seen >= rate)
end
if trip then
    local since = redis.call('HGET', state, 'since') or now
    redis.call('DEL', state, calls, failures)
    redis.call('HSET', state, 'open_until', now + recovery, 'since', since)
end
redis.call('HSET', state, 'cause', ARGV[10])
redis.call('PEXPIRE', state, recovery + 7 * 86400000)
return trip and 1 or 0
"""

_ALL_IS_WELL = 2
# For this long after a success, others are only counted, and the breaker is taken to be closed.
_CALM_SECONDS = 0.25


@dataclass
class _Calm:
    until: float
    successes: int = 0


@dataclass(frozen=True)
class Status:
    state: Literal["closed", "open", "half-open"]
    since: datetime | None  # When it opened, however many probes have failed after that.
    cause: str  # Of the last failure.


class CircuitBreakers:
    def __init__(self, client: redis.Redis, prefix: str) -> None:
        self._client = client
        self._prefix = f"{prefix}matins:"
        self._calm: dict[str, _Calm] = {}
        self._admit, self._record = map(client.register_script, (_ADMIT, _RECORD))

    def closed_in(self, name: str, call_seconds: float, caller: str | None = None) -> timedelta:
        """How long to stay away. Zero may make the caller the half-open breaker's one probe.

        A named `caller` is kept away only once it has failed itself: the fault may be another's.
        """
        if self._calm_of(name):
            return timedelta()
        try:
            keys = self._keys(name, "", ":failing")
            wait = self._admit(keys, [round(call_seconds * 1000), caller or ""])
        except redis.RedisError:
            wait = 0
        return timedelta(milliseconds=wait)

    def statuses(self) -> dict[str, Status] | None:
        """Of each that has seen a failure lately. None while Redis is down."""
        start, found = f"{self._prefix}breaker:", {}
        try:
            now = self._client.time()[0] * 1000
            for key in self._client.scan_iter(starting_with(start), count=1000, _type="hash"):
                fields: Any = self._client.hmget(key, ["open_until", "since", "cause"])
                until, since, cause = fields
                found[key.decode().removeprefix(start)] = Status(
                    "closed" if until is None else "open" if float(until) > now else "half-open",
                    since and datetime.fromtimestamp(float(since) / 1000, UTC),
                    (cause or b"").decode(),
                )
        except redis.RedisError:
            return None
        return dict(sorted(found.items()))

    def record(
        self, name: str, rule: Breaker, *, failed: bool, cause: str = "", caller: str | None = None
    ) -> None:
        if not failed and (calm := self._calm_of(name)):
            calm.successes += 1
            return
        now, calm = time.monotonic(), self._calm.pop(name, None)
        untold = calm.successes if calm and now - calm.until < rule.window.total_seconds() else 0
        keys = self._keys(name, "", ":calls", ":failures", ":failing")
        spans = (round(span.total_seconds() * 1000) for span in (rule.window, rule.recovery))
        thresholds = (rule.failure_rate, rule.min_calls, rule.in_a_row)
        with suppress(redis.RedisError):
            about = (caller or "", one_line(cause).encode(errors="replace"))
            said = self._record(
                keys, [int(failed), secrets.token_hex(8), *spans, *thresholds, untold, *about]
            )
            if said == _ALL_IS_WELL:
                self._calm[name] = _Calm(now + _CALM_SECONDS)
            elif said:
                log.warning("breaker opened" if said > 0 else "breaker closed", breaker=name)

    def _keys(self, name: str, *parts: str) -> list[str]:
        return [f"{self._prefix}breaker:{name}{part}" for part in parts]

    def _calm_of(self, name: str) -> _Calm | None:
        calm = self._calm.get(name)
        return calm if calm and time.monotonic() < calm.until else None
