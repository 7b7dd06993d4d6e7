"""Gives each queue a channel of its own.

Celery has one prefetch limit for all of a worker's queues, so a flood in one takes all of it. With
a limit for each, a message is only taken while its lane has room, and any other stays in the
broker for another worker.
"""

from collections.abc import Callable, Iterable
from typing import Any

from kombu import Consumer, Queue


class SeparateConsumers:
    """Stands in for kombu's Consumer, as far as a Celery worker uses one."""

    on_message: Callable[[Any], None] | None = None

    def __init__(
        self,
        concurrency_of: Callable[[str], int],
        connection: Any,
        queues: Iterable[Queue],
        **options: Any,
    ) -> None:
        self._concurrency_of = concurrency_of
        self._connection = connection
        self._options = options
        self._consumers: dict[str, Any] = {}
        for queue in queues:
            self.add_queue(queue)

    @property
    def queues(self) -> list[Queue]:
        return [queue for consumer in self._consumers.values() for queue in consumer.queues]

    def add_queue(self, queue: Any) -> None:
        if queue.name not in self._consumers:
            self._consumers[queue.name] = Consumer(
                self._connection.channel(),
                prefetch_count=self._concurrency_of(queue.name),
                **self._options,
            )
        self._consumers[queue.name].add_queue(queue)

    def consume(self) -> None:
        for consumer in self._consumers.values():
            consumer.on_message = self.on_message
            consumer.consume()

    def consuming_from(self, name: str) -> bool:
        return name in self._consumers and bool(self._consumers[name].consuming_from(name))

    def cancel_by_queue(self, name: str) -> None:
        """Its channel stays open, for the messages that have yet to be acknowledged."""
        if name in self._consumers:
            self._consumers[name].cancel_by_queue(name)

    def cancel(self) -> None:
        for consumer in self._consumers.values():
            consumer.cancel()

    close = cancel

    def qos(self, **_: Any) -> None:
        """Celery's limit is for the whole worker, and the lanes' own replace it."""
