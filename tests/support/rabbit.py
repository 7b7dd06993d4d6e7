"""A real RabbitMQ on loopback, if the machine has the program."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import kombu
import pytest

from matins.embedded.servers import free_port
from matins.processes import Child
from tests.support.waiting import wait_for

# Debian's wrapper on PATH only runs the system's own server.
PATH = f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}"


@contextmanager
def rabbitmq(folder):
    if not (program := shutil.which("rabbitmq-server", path=PATH)):
        pytest.skip("needs RabbitMQ: apt-get install rabbitmq-server")
    port, password = free_port(), secrets.token_hex(8)
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp.default = 127.0.0.1:{port}\n"
        f"default_user = matins\ndefault_pass = {password}\n"
        "distribution.listener.interface = 127.0.0.1\n"
    )
    env = {
        "PATH": PATH,
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(free_port()),
        "RABBITMQ_NODENAME": "matins@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "logs"),
    }
    url, log = f"amqp://matins:{password}@127.0.0.1:{port}//", Path(folder / "output")
    with ExitStack() as stack, log.open("wb") as output:
        # Left to itself, Erlang starts an epmd that outlives the test.
        for command in ([shutil.which("epmd", path=PATH)], [program]):
            child = Child(command, env=env, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
            stack.callback(child.kill)
        wait_for(lambda: _answers(url) or not child.alive, log.read_text, timeout=180)
        assert child.alive, log.read_text()
        yield url


def _answers(url):
    with kombu.Connection(url, transport_options={"max_retries": 0}) as connection:
        try:
            return bool(connection.connect())
        except (kombu.exceptions.OperationalError, *connection.connection_errors):
            return False
