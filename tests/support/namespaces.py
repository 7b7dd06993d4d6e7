import ctypes
from contextlib import contextmanager
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


@contextmanager
def in_network(namespace):
    """Meanwhile this thread, and each thread or process that it starts, is on that network."""
    with Path("/proc/thread-self/ns/net").open() as own, namespace.open() as its:
        _join(its)
        try:
            yield
        finally:
            _join(own)


def _join(namespace):
    if _libc.setns(namespace.fileno(), _CLONE_NEWNET):  # Python has it from 3.12.
        raise OSError(ctypes.get_errno(), "setns")
