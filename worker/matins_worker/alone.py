"""The program that executes one run which is set aside. `set_aside.py` is the other end."""

import resource
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

import structlog

from matins.app_context import AppContext
from matins.db.execution.leases import LeaseLost
from matins.errors import MatinsError
from matins.logs import configure_logs
from matins.processes import kill_first_when_short_of_memory
from matins.settings import MIB, load_settings
from matins_worker.worker import Worker

_MOST_MEMORY = 1024 * MIB


def main(connection: Connection) -> None:
    settings = load_settings().replace(pulse_file=None)
    configure_logs(settings.log_level)
    kill_first_when_short_of_memory()
    # Only the soft limit, so that its hosts can set their own.
    resource.setrlimit(
        resource.RLIMIT_DATA, (_MOST_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1])
    )
    run, asked_at, log_fields = connection.recv()
    structlog.contextvars.bind_contextvars(**log_fields)
    try:
        worker = Worker(AppContext(settings), run.worker, run.lane)
        threading.Thread(target=_drain_when_told, args=(connection, worker), daemon=True).start()
        worker.start()
        ready = worker.execute(run, asked_at)
        worker.app.tracer.close()  # This process is killed as soon as it has answered.
        connection.send(ready)
    except (LeaseLost, MatinsError) as error:
        connection.send(error)


def _drain_when_told(connection: Connection, worker: Worker) -> None:
    with suppress(EOFError, OSError):
        connection.recv()
    worker.draining.set()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: None)  # It is for the worker to say when to stop.
    main(Connection(int(sys.argv[1])))
