import secrets
from types import SimpleNamespace

import pytest
import redis

from tests.support.queues import QueueTests


@pytest.fixture
def queue(settings):
    name = f"{settings.redis_prefix}orders-{secrets.token_hex(4)}"
    with redis.Redis.from_url(settings.redis) as client:
        yield SimpleNamespace(name=name, url=settings.redis, send=lambda b: client.lpush(name, b))


class TestOnRedis(QueueTests):
    pass
