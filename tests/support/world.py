"""The outside world that the probe skills act on. It keeps its own ledger."""

import threading
from collections import Counter, defaultdict

from matins.embedded.loopback import LoopbackServer
from tests.support.waiting import wait_for


class Gate:
    """Holds the first `count` callers until it is opened."""

    def __init__(self, count):
        self.count = count
        self.held = 0
        self._open = threading.Event()
        self._lock = threading.Lock()

    def pass_through(self):
        with self._lock:
            hold = self.held < self.count
            self.held += hold
        if hold:
            self._open.wait()

    def wait_until_reached(self):
        wait_for(lambda: self.held == self.count, "callers to reach the gate")

    def open(self):
        self._open.set()


class World(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.effects = []
        self.visits = Counter()
        self.faults = defaultdict(list)
        self._gates = {}
        self._lock = threading.Lock()

    def hold(self, point, count=1):
        gate = self._gates[point] = Gate(count)
        return gate

    def reach(self, point):
        with self._lock:
            self.visits[point] += 1
            fault = self.faults[point].pop(0) if self.faults[point] else None
        if gate := self._gates.get(point):
            gate.pass_through()
        return fault

    def answer(self, request):
        body = request.json()
        if request.path == "/reach":
            return 200, self.reach(body["point"])
        with self._lock:
            found = next((e for e in self.effects if e["key"] == body["key"]), None)
            if request.path == "/effect" and not (found and body["honour_key"]):
                self.effects.append(found := body | {"number": len(self.effects) + 1})
        return 200, found and {"number": found["number"]}

    def __exit__(self, *details):
        for gate in self._gates.values():
            gate.open()
        super().__exit__(*details)
