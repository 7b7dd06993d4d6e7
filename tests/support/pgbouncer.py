"""A real PgBouncer in transaction mode, if the machine has the program."""

import os
import shutil
import signal

import pytest

from matins.embedded.servers import Postgres, Server


class PgBouncer(Server):
    name = "PgBouncer"
    stop_signal = orphan_signal = signal.SIGKILL
    _answers = Postgres._answers

    def __init__(self, folder, postgres, connections):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            pytest.skip("needs PgBouncer: apt-get install pgbouncer")
        super().__init__(folder)
        self._postgres, self._connections = postgres, connections

    @property
    def url(self):
        return self._postgres.url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def _prepare(self):
        self._write(self.folder / "users", f'"matins" "{self._postgres._password}"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            "default_pool_size": self._connections,
            "max_client_conn": 900,
            "server_login_retry": 1,
            # Anything that relied on a session would then break at once.
            "server_reset_query_always": 1,
            "ignore_startup_parameters": "options",
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={self._postgres.port}", "[pgbouncer]"]
        lines += (f"{key} = {value}" for key, value in settings.items())
        self._write(self.folder / "pgbouncer.ini", "\n".join(lines))
        return [self._program, "pgbouncer.ini"]
