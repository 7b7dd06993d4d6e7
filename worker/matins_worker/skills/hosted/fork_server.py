"""The program that skill hosts are forked from, so that each starts with its imports made.

It holds no credential and runs no skill. Usage: fork_server.py SOCKET MODULE...
"""

import gc
import importlib
import json
import os
import socket
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from matins_worker.skills.hosted import main as host


def serve(control: socket.socket) -> None:
    """A request with descriptors is for a new host. Any other asks for one's exit status."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 32, 4)
        if not request:
            return
        answer: int | str | None
        try:
            answer = _fork(control, descriptors) if descriptors else _exit_status(int(request))
        except OSError as error:
            answer = str(error)
        for descriptor in descriptors:
            os.close(descriptor)
        control.send(json.dumps(answer).encode())


def _fork(control: socket.socket, descriptors: list[int]) -> int:
    if not (pid := os.fork()):
        control.close()
        _become_host(*descriptors)
    os.setpgid(pid, pid)
    return pid


def _become_host(channel: int, tether: int, output: int, lifeline: int) -> NoReturn:
    try:
        for stream in (1, 2):
            os.dup2(output, stream)
        os.close(output)
        for descriptor in (channel, tether, lifeline):
            os.set_inheritable(descriptor, False)
        host.main(channel, tether)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _exit_status(pid: int) -> int | None:
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


if __name__ == "__main__":
    descriptor, *modules = sys.argv[1:]
    del sys.argv[1:]  # A skill's argparse would read them.
    for module in modules:
        with suppress(Exception):  # A skill that needs it will report the same error.
            importlib.import_module(module)
    gc.freeze()  # A collection would write to every object, and so copy every page.
    os.set_blocking(int(descriptor), True)  # Celery sets a default timeout while it reconnects.
    serve(socket.socket(fileno=int(descriptor)))
