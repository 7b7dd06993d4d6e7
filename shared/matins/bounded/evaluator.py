"""The program that makes bounded calls, one at a time. It imports only what they need."""

import pickle
import resource
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any, Literal

from matins.processes import kill_first_when_short_of_memory

Status = Literal["returned", "raised", "memory", "size"]


def _answer(request: bytes) -> bytes:
    function, arguments, seconds, most_bytes = pickle.loads(request)
    # CPU time, so that a busy machine changes no result. The signal ends this process.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        answer = _packed("returned", function(*arguments))
        return answer if len(answer) <= most_bytes else _packed("size")
    except MemoryError:
        raise
    except Exception as error:
        return _packed("raised", error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _packed(status: Status, value: Any = None) -> bytes:
    return pickle.dumps((status, value))


def main(descriptor: int, memory: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (memory, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    kill_first_when_short_of_memory()
    connection = Connection(descriptor)
    while True:
        try:
            answer = _answer(connection.recv_bytes())
        except MemoryError:
            answer = _packed("memory")
        except (EOFError, ConnectionError):
            return
        connection.send_bytes(answer)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
