"""Plays the on-call engineer's chat room: a webhook that keeps what it is sent."""

from typing import Any

from matins.embedded.loopback import HttpRequest, LoopbackServer


class Inbox(LoopbackServer):
    def __init__(self) -> None:
        super().__init__()
        self._by_id: dict[str, dict[str, Any]] = {}

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self._by_id.values())

    def answer(self, request: HttpRequest) -> tuple[int, Any]:
        # Delivery is at least once, so a receiver drops copies by their id.
        self._by_id.setdefault(request.json()["id"], request.json())
        return 200, {}
