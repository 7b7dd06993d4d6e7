"""A real Alertmanager on loopback."""

import json
import re
import shutil
from contextlib import contextmanager

import httpx2
import pytest

from matins.embedded.servers import free_port
from matins.processes import Child
from tests.support.waiting import answer, wait_for

_HURRIED = {"group_wait": "0s", "group_interval": "200ms", "repeat_interval": "200ms"}
_SENT = re.compile(r'^alertmanager_notification_requests_total{integration="webhook"} (\d+)', re.M)


class Alertmanager:
    def __init__(self, address):
        self.address = address

    def tell(self, alert):
        """As Prometheus does."""
        httpx2.post(f"{self.address}/api/v2/alerts", json=[alert], timeout=30).raise_for_status()

    def repeats(self):
        """Wait until it has sent its alerts again. One webhook may have been on its way."""
        before = self._sent()
        wait_for(lambda: self._sent() >= before + 2, "Alertmanager to repeat itself")

    def _sent(self):
        return int(_SENT.search(httpx2.get(f"{self.address}/metrics", timeout=30).text)[1])


@contextmanager
def alertmanager(config, folder):
    """It follows `config`, but waits moments where it would wait minutes or hours."""
    if not (program := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        pytest.skip("needs Alertmanager")
    folder.mkdir()
    hurried = config | {"route": config["route"] | _HURRIED}
    (folder / "alertmanager.yml").write_text(json.dumps(hurried))
    host = f"127.0.0.1:{free_port()}"
    options = ("--config.file=alertmanager.yml", "--storage.path=.", "--cluster.listen-address=")
    with (log := folder / "log").open("wb") as output:
        child = Child(
            [program, *options, f"--web.listen-address={host}"], cwd=folder, stderr=output
        )

    def ready():
        assert child.alive, log.read_text()
        return (response := answer(f"http://{host}/-/ready")) and response.is_success

    try:
        wait_for(ready, log.read_text)
        yield Alertmanager(f"http://{host}")
    finally:
        child.kill()
