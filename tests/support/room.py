"""Plays a channel: a webhook's receiver, or a chat bot."""

from matins.embedded.loopback import LoopbackServer


class Room(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests = []
        # Answers to give first: a status and a body, or a function that returns them.
        self.answers = []

    def channel(self, type="webhook", path="/ops", **settings):
        return {"type": type, "url": self.address + path, **settings}

    @property
    def messages(self):
        return [request.json() for request in self.requests]

    def said(self, *fields, path=None):
        found = [r.json() for r in self.requests if path in (None, r.path)]
        return [tuple(m[f] for f in fields) if len(fields) > 1 else m[fields[0]] for m in found]

    def answer(self, request):
        self.requests.append(request)
        answer = self.answers.pop(0) if self.answers else (200, {"errcode": 0, "code": 0})
        return answer() if callable(answer) else answer
