"""A release and today's code, on one workspace and one schema that the release has made."""

from contextlib import closing

import pytest

from matins.db.schema import temporary_schema
from matins.testing import ScriptedModel
from tests.support.room import Room
from tests.support.site import BIN
from tests.upgrade import releases
from tests.upgrade.installation import Installation
from tests.upgrade.workspace import script, write_workspace

pytest.register_assert_rewrite("tests.upgrade.in_flight", "tests.upgrade.ledger")


@pytest.fixture(scope="session", params=releases.RELEASES, ids=lambda commit: commit[:7])
def release(request):
    return releases.build(request.param)


@pytest.fixture
def world():
    from tests.upgrade.ledger import Ledger  # Only now are its assertions rewritten.

    with Ledger() as world:
        yield world


@pytest.fixture
def model(world):
    with ScriptedModel(script(world)) as model:
        yield model


@pytest.fixture
def room():
    with Room() as room:
        yield room


@pytest.fixture
def environment(urls, settings, tmp_path, world, model, room):
    write_workspace(tmp_path, model, room)
    with temporary_schema(urls.database) as empty:
        yield {
            "MATINS_WORKSPACE": str(tmp_path),
            "MATINS_DATABASE_URL": empty,
            "MATINS_REDIS_URL": urls.redis,
            "MATINS_REDIS_PREFIX": settings.redis_prefix,
            "MATINS_LEASE_SECONDS": "5",
            "WORLD_URL": world.address,
        }


@pytest.fixture
def old(release, tmp_path, environment):
    with closing(Installation("old", release / "bin", tmp_path, environment)) as old:
        assert {file.is_relative_to(release) for file in old.packages()} == {True}
        assert old.json("migrate")["before"] == 0
        old.json("apply")
        yield old


@pytest.fixture
def new(tmp_path, environment):
    with closing(Installation("new", BIN, tmp_path, environment)) as new:
        yield new
