"""Work of one run that goes on side by side."""

import contextvars
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Each read in flight has a skill host to itself.
_MOST_AT_ONCE = 8


def side_by_side(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Their results, in order. All of them end before the first one's error is raised."""
    if len(jobs) < 2:
        return [job() for job in jobs]
    with ThreadPoolExecutor(_MOST_AT_ONCE, thread_name_prefix="side-by-side") as threads:
        started = [threads.submit(contextvars.copy_context().run, job) for job in jobs]
    return [each.result() for each in started]


def batches(calls: Iterable[T], sequence_of: Callable[[T], str | None]) -> Iterator[list[list[T]]]:
    """In order. Each batch is some sequences that may run side by side.

    A call that is in no sequence runs alone: after all before it, and before all that follow.
    """
    sequences: dict[str, list[T]] = {}
    for call in calls:
        if (name := sequence_of(call)) is None:
            yield list(sequences.values())
            yield [[call]]
            sequences = {}
        else:
            sequences.setdefault(name, []).append(call)
    yield list(sequences.values())
