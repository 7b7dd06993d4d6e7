"""A real RabbitMQ, as a source of events and as Celery's broker."""

import secrets
from types import SimpleNamespace

import amqp
import kombu
import pytest

from matins.embedded.scratch import server_folder
from matins.testing import call, finish
from tests.support.floods import assert_a_full_lane_holds_up_no_other_lane_or_worker
from tests.support.queues import QueueTests
from tests.support.rabbit import rabbitmq
from tests.support.scripts import holder
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("rabbitmq")


@pytest.fixture(scope="module")
def rabbit_url():
    with server_folder() as folder, rabbitmq(folder) as url:
        yield url


@pytest.fixture
def queue(rabbit_url):
    name = f"orders-{secrets.token_hex(4)}"
    with kombu.Connection(rabbit_url) as connection:
        channel = connection.channel()
        # Declared by its owner, with arguments that Matins does not know.
        channel.queue_declare(
            name, durable=True, auto_delete=False, arguments={"x-max-length": 1000}
        )
        channel.confirm_select()

        def send(body):
            channel.basic_publish_confirm(amqp.Message(body), routing_key=name)

        yield SimpleNamespace(name=name, url=rabbit_url, send=send, channel=channel)


class TestOnRabbitMq(QueueTests):
    pass


class TestAsCelerysBroker:
    @pytest.fixture
    def settings(self, settings, rabbit_url):
        return settings.replace(broker_url=rabbit_url)

    def test_calls_events_a_killed_worker_and_a_lost_message(self, site, start, queue):
        site.job(triggers=[{"queue": "made-by-matins"}], overlap="queue")
        site.model.script = [call("look"), call("resend"), finish("acted")]
        site.app.broker.depth("default")
        lost = site.fire()
        wait_for(lambda: queue.channel.queue_purge("default"))
        gate = site.world.hold("look")

        *workers, _ = start(workers=2, beats=1)
        gate.wait_until_reached()
        holder(site.get(lost), workers).kill()
        task = site.command("celery", "-A", "matins", "call", "matins.trigger", "-a", '["job"]')
        queue.channel.basic_publish_confirm(amqp.Message(b"{}"), routing_key="made-by-matins")

        wait_for(lambda: [run.verdict for run in site.runs()] == ["acted"] * 3, site.runs)
        assert {run.trigger for run in site.runs()} == {"manual", "celery", "queue"}
        assert len(site.world.effects) == 3
        called = site.command("celery", "-A", "matins", "result", task.stdout.strip())
        assert called.stdout.strip() in {run.id for run in site.runs()}
        assert "pong" in site.command("celery", "-A", "matins", "inspect", "ping").stdout

    def test_a_full_lane_holds_up_no_other_lane_or_worker(self, site, start):
        assert_a_full_lane_holds_up_no_other_lane_or_worker(site, start)
