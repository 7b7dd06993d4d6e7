"""What the starter jobs work on: health, logs, a ticket tracker and a code host."""

import threading
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from matins.embedded.loopback import HttpRequest, LoopbackServer

_SERVICES = ("checkout", "payments", "search")
_MODULES = {
    "checkout": "The basket, discounts and an order's total.",
    "payments": "Charges and refunds, through each means of payment.",
    "search": "The product index.",
}
_FRAGILE = "payments"
_ERRORS = [
    "WARN connection pool at 95% (19 of 20)",
    "ERROR database connection pool exhausted: 20 of 20 in use",
]


class SampleService(LoopbackServer):
    """The tracker never drops a repeat, so its count of tickets is honest evidence."""

    def __init__(self) -> None:
        super().__init__()
        self.broken = False
        self.tickets: list[dict[str, Any]] = []
        # By path, then by request id.
        self.received: dict[str, dict[str | None, Any]] = {"/changes": {}, "/releases": {}}
        self.requests: Counter[tuple[str, str, str | None]] = Counter()
        # Called once a ticket is stored, before the answer goes out.
        self.on_ticket: Callable[[HttpRequest], None] = lambda request: None
        self._lock = threading.Lock()

    def answer(self, request: HttpRequest) -> tuple[int, Any]:
        with self._lock:
            self.requests[request.method, request.path, request.headers.get("x-request-id")] += 1
        match request.method, request.path:
            case "GET", "/health":
                return 200, [
                    {"service": name, "healthy": well, "error_rate": 0.001 if well else 0.42}
                    for name in _SERVICES
                    for well in [self._healthy(name)]
                ]
            case "GET", "/logs" if (name := request.query.get("service", "")) in _SERVICES:
                return 200, [] if self._healthy(name) else _ERRORS
            case "GET", "/tickets":
                return 200, [t for t in self.tickets if request.query.items() <= t.items()]
            case "POST", "/tickets":
                with self._lock:
                    today = datetime.now(UTC).date().isoformat()
                    ticket = request.json() | {"number": len(self.tickets) + 1, "opened_on": today}
                    self.tickets.append(ticket)
                self.on_ticket(request)
                return 201, ticket
            case "GET", "/modules":
                return 200, _MODULES
            case "POST", "/changes" | "/releases":
                known, id = self.received[request.path], request.headers.get("x-request-id")
                with self._lock:
                    known.setdefault(id, request.json())
                    return 201, {"number": list(known).index(id) + 1}
            case "POST", "/break" | "/mend":
                self.broken = request.path == "/break"
                return 200, {"service": _FRAGILE, "healthy": not self.broken}
        return 404, {"error": f"not found; the services are {', '.join(_SERVICES)}"}

    def _healthy(self, name: str) -> bool:
        return not (self.broken and name == _FRAGILE)
