import time
from contextlib import suppress

import httpx2
import psutil


def wait_for(condition, what="a condition", timeout=60):
    """The first true value of `condition()`. `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


def answer(url, **options):
    """The response to a GET, or None while nothing listens there."""
    with suppress(httpx2.TransportError):
        return httpx2.get(url, **options)


def still_running(processes):
    """Those that have not ended. A zombie has: it only waits for someone to collect it."""
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
