"""Each kind of polled trigger is one function, which reads its source and delivers what is new."""

from collections.abc import Callable
from typing import Any

from matins.definitions.triggers import File, Polled, Queue, Table
from matins_beat.poll import Poll
from matins_beat.sources import file, queue, table

READERS: dict[type[Polled], Callable[[Poll, Any], None]] = {
    File: file.read,
    Queue: queue.read,
    Table: table.read,
}
