"""What a queue trigger must do on any broker. Each has a subclass of `QueueTests`."""

import json
from contextlib import contextmanager

import kombu
import pytest

from matins_beat import poll
from matins_beat.polling import Poller
from tests.support.changes import change, sent_again, with_schema
from tests.support.waiting import wait_for


@contextmanager
def reading(site):
    site.db.execute("UPDATE sources SET due_at = now()")
    poller = Poller(site.app)
    try:
        yield poller.poll_due()[0]
    finally:
        poller.stop()


def inputs(site, count):
    wait_for(lambda: len(site.runs()) >= count, lambda: site.db.value("SELECT error FROM sources"))
    return [run.input for run in site.runs()]


class QueueTests:
    """Its `queue` fixture has a `name`, a `url`, and `send(bytes)` as a producer with no kombu."""

    @pytest.fixture(autouse=True)
    def job(self, site, queue, monkeypatch):
        monkeypatch.setenv("QUEUE_URL", queue.url)
        site.job(triggers=[{"queue": {"name": queue.name, "url_env": "QUEUE_URL"}}])

    def test_each_message_is_one_run_and_a_bad_one_blocks_nothing(self, site, queue):
        for body in (b'{"type": "paid"}', b"\xff not json", b'{"type": "paid"}', b"", b"[" * 99):
            queue.send(body)
        with kombu.Connection(queue.url) as connection:
            for n in (1, 1, 2):
                connection.Producer().publish([n], routing_key=queue.name, message_id=f"m{n}")

        with reading(site):
            found = inputs(site, 7)

        assert found[:2] == [{"type": "paid"}, {"text": "\ufffd not json"}]
        assert found[5:] == [[1], [2]]
        assert [(run.reason, run.event["type"], run.firings) for run in site.runs()] == [
            *[(None, "paid", 1), ("bad_event", None, 1)] * 2,
            *[("bad_event", None, 1), (None, None, 2), (None, None, 1)],
        ]

    @pytest.mark.parametrize("admitted", [False, True])
    def test_a_reader_that_dies_with_a_message_in_hand_neither_loses_nor_doubles_it(
        self, site, queue, monkeypatch, admitted
    ):
        admit, seen = poll.Poll.admit, []

        def die_on_the_second(self, firing):
            seen.append(firing)
            if len(seen) != 2 or admitted:
                admit(self, firing)
            if len(seen) == 2:
                raise poll.TurnOver

        monkeypatch.setattr(poll.Poll, "admit", die_on_the_second)
        for body in (b"1", b"1", b"2"):
            queue.send(body)
        with reading(site) as reader:
            reader.join()

        with reading(site):
            wait_for(lambda: {"2"} <= {json.dumps(run.input) for run in site.runs()})
            assert sorted(inputs(site, 3)) == [1, 1, 2]

    def test_debeziums_changes_fire_once_and_its_tombstones_never(self, site, queue):
        site.job(
            triggers=[{"queue": {"name": queue.name, "url_env": "QUEUE_URL"}, "format": "debezium"}]
        )
        deleted, last = change("d"), change(row=2)
        for event in (with_schema(deleted), None, sent_again(deleted), b"default", last):
            queue.send(event if isinstance(event, bytes) else json.dumps(event).encode())

        with reading(site):
            assert inputs(site, 2) == [deleted, last]

        assert [(r.event["type"], r.firings) for r in site.runs()] == [("delete", 2), ("insert", 1)]

    def test_a_full_backlog_leaves_messages_in_the_queue(self, site, queue):
        site.app.settings = site.settings.replace(max_backlog=1)
        for body in (b"1", b"2"):
            queue.send(body)

        for expected in ([1], [1, 2]):
            with reading(site):
                assert inputs(site, len(expected)) == expected
                wait_for(lambda: site.db.value("SELECT error FROM sources") or expected[1:])  # noqa: B023
            site.db.execute("UPDATE runs SET state = 'cancelled', has_turn = false")
