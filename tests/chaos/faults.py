"""What goes wrong. Several faults can be under way at once."""

import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

import psutil
import redis

from matins.errors import DatabaseUnavailable
from tests.chaos.stack import LEASE

CUT = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'"""


class Busy(Exception):
    """The target is down already, so this was no fault."""


class Faults:
    def __init__(self, stack, receiver):
        self.done = Counter()
        self.thaws = defaultdict(list)  # By process: when, and its id.
        self._stack, self._receiver = stack, receiver
        self._locks = defaultdict(threading.Lock)
        kill, term = signal.SIGKILL, signal.SIGTERM
        self.kinds = {
            "worker killed": (4, self._end, "worker", kill),
            "worker stopped": (2, self._end, "worker", term),
            "worker frozen": (4, self._freeze, "worker"),
            "beat killed": (1, self._end, "beat", kill),
            "beat stopped": (1, self._end, "beat", term),
            "beat frozen": (1, self._freeze, "beat"),
            "console killed": (1, self._end, "console", kill),
            "skill hosts killed": (2, self._end_hosts, kill),
            "skill hosts stopped": (1, self._end_hosts, term),
            "redis flushed": (2, self._tell_redis, ["FLUSHALL"]),
            "redis restarted": (1, self._restart, stack.valkey),
            "redis connections cut": (1, self._tell_redis, ["CLIENT", "KILL", "TYPE", "normal"]),
            "postgres crashed": (1, self._restart, stack.postgres),
            "postgres connections cut": (2, self._cut_postgres),
            "model 429": (1, self._trouble, "429"),
            "model 500": (1, self._trouble, "500"),
            "model hangs": (1, self._trouble, "hang"),
            "channel dead": (1, self._trouble, "channel"),
        }

    def deck(self, chance):
        """Shuffled and dealt whole, so that even a short run meets every kind."""
        cards = [name for name, (weight, *_) in self.kinds.items() for _ in range(weight)]
        while True:
            chance.shuffle(cards)
            yield from cards

    def are_enough(self, wanted):
        return self.done.total() >= wanted and self.done.keys() == self.kinds.keys()

    def inject(self, name, chance):
        _, fault, *arguments = self.kinds[name]
        with suppress(Busy, DatabaseUnavailable, redis.RedisError, psutil.NoSuchProcess):
            fault(chance, *arguments)
            self.done[name] += 1

    @contextmanager
    def _alone(self, lock):
        if not lock.acquire(blocking=False):
            raise Busy
        try:
            yield
        finally:
            lock.release()

    def _pick(self, chance, role):
        up = [
            each
            for each in self._stack.services
            if each.role == role and each.ready and not (each.doomed or each.busy.locked())
        ]
        if not up:
            raise Busy
        return chance.choice(up)

    def _end(self, chance, role, how):
        service = self._pick(chance, role)
        with self._alone(service.busy):
            service.doomed, process = True, service.child.process
            process.send_signal(how)
            try:
                process.wait(60)
            except Exception:
                self._stack.crashes.append(f"{service.name} did not end within 60 s")
                process.kill()

    def _freeze(self, chance, role):
        service = self._pick(chance, role)
        with self._alone(service.busy):
            process = psutil.Process(service.child.pid)
            # As in a paused machine, or else only the process itself.
            frozen = [process, *(process.children(recursive=True) if chance.random() < 0.5 else ())]
            _signal(frozen, signal.SIGSTOP)
            time.sleep(LEASE + chance.uniform(1, 3))
            self.thaws[service.name].append((time.time(), process.pid))
            _signal(frozen, signal.SIGCONT)

    def _end_hosts(self, chance, how):
        """And its fork servers and evaluators."""
        worker = psutil.Process(self._pick(chance, "worker").child.pid)
        if not (hosts := worker.children(recursive=True)):
            raise Busy
        _signal(chance.sample(hosts, chance.randint(1, len(hosts))), how)

    def _restart(self, chance, server):
        with self._alone(self._locks[server]):
            server.stop(server.orphan_signal)
            time.sleep(chance.uniform(0, LEASE + 1))
            server.start()

    def _tell_redis(self, chance, command):
        with redis.Redis.from_url(self._stack.valkey.url, retry=None) as client:
            client.execute_command(*command)

    def _cut_postgres(self, chance):
        for _ in range(5):
            self._stack.app.db.execute(CUT)
            time.sleep(chance.uniform(0, 0.2))

    def _trouble(self, chance, kind):
        with self._alone(self._locks[kind]):
            self._receiver.troubles.add(kind)
            time.sleep(chance.uniform(1, 4))
            self._receiver.troubles.discard(kind)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
