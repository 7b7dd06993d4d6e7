"""Real workers and beats, on a short lease."""

import pytest
from pytest_celery import (
    CeleryTestBroker,
    CeleryTestNode,
    CeleryWorkerCluster,
)

from matins.embedded.scratch import server_folder
from matins.embedded.servers import Postgres, Valkey
from tests.support.nodes import BeatNode, ConsoleNode, LocalServer, WorkerNode


@pytest.fixture
def settings(settings):
    return settings.replace(lease_seconds=2)


@pytest.fixture
def start(site):
    """Starts workers, beats and consoles together, and returns them once all are ready."""
    started = []

    def start(*, workers=0, beats=0, consoles=0, options=()):
        first = len(started)
        for _ in range(workers):
            started.append(WorkerNode.start(site.settings, f"worker{len(started)}", *options))
        for _ in range(beats):
            started.append(BeatNode.start(site.settings, f"beat{len(started)}"))
        for _ in range(consoles):
            started.append(ConsoleNode.start(site.settings, f"console{len(started)}"))
        assert all(node.ready() for node in started[first:])
        return started[first:]

    yield start
    for node in started:
        node.teardown()


@pytest.fixture
def celery_worker(start):
    return start(workers=1)[0]


@pytest.fixture
def celery_worker_cluster(start):
    return CeleryWorkerCluster(*start(workers=2))


@pytest.fixture
def celery_broker():
    """A Redis of this test's own, to restart."""
    with server_folder() as folder, Valkey(folder / "valkey") as server:
        yield CeleryTestBroker(LocalServer(server))


@pytest.fixture
def postgres():
    """A Postgres of this test's own, to restart."""
    with server_folder() as folder, Postgres(folder / "postgres") as server:
        yield CeleryTestNode(LocalServer(server))
