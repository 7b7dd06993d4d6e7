"""Debezium's real engine and connector, with a script that plays Debezium Server's HTTP sink.

It reads `application.properties`, and appends each of the console's answers to `answers`.
It hangs after as many changes as its argument says, before it can save their offset. 0 is never.
"""

import base64
import os
import sys
import threading
import time
import uuid
from functools import cached_property
from pathlib import Path
from string import Template

from jpype import JClass, JException
from pydbzengine import BasePythonChangeHandler, DebeziumEngine

from tests.support.hooks import standard


def section(prefix):
    lines = Template(Path("application.properties").read_text()).substitute(os.environ).split()
    return dict(
        line.removeprefix(prefix).split("=", 1) for line in lines if line.startswith(prefix)
    )


class HttpSink(BasePythonChangeHandler):
    """As the real one does, it drops tombstones, signs each try, and takes any 2xx for success."""

    def __init__(self, settings, hang_after):
        assert settings["authentication.type"] == "standard-webhooks"
        self.key = base64.b64decode(
            settings["authentication.webhook.secret"].removeprefix("whsec_")
        )
        self.url, self.tries = settings["url"], int(settings["retries"])
        self.left = hang_after

    def handleJsonBatch(self, records):
        for record in records:
            if record.value() is not None:
                self.deliver(str(record.value()))
                self.left -= 1
                if self.left == 0:
                    threading.Event().wait()

    def deliver(self, body):
        id = f"msg_{uuid.uuid4()}"  # So a change that is sent again has a new one.
        for _ in range(self.tries):
            try:
                answer = self.post(body, id)
            except JException as error:
                print(error, flush=True)
            else:
                if answer.statusCode() // 100 == 2:
                    with Path("answers").open("a") as answers:
                        print(answer.body(), file=answers)
                    return
                print(answer.statusCode(), answer.body(), flush=True)
            time.sleep(1)
        raise RuntimeError("the console refused every try")

    @cached_property
    def client(self):
        """Java's own, which asks to upgrade a plain connection to HTTP/2."""
        return JClass("java.net.http.HttpClient").newHttpClient()

    def post(self, body, id):
        request, response = (JClass(f"java.net.http.Http{n}") for n in ("Request", "Response"))
        post = request.newBuilder(JClass("java.net.URI")(self.url))
        post.POST(request.BodyPublishers.ofString(body)).header("content-type", "application/json")
        for name, value in standard(body.encode(), id, key=self.key)["headers"].items():
            post.header(name, os.fsdecode(value))
        return self.client.send(post.build(), response.BodyHandlers.ofString())


server = section("debezium.")
sink = HttpSink(section("debezium.sink.http."), hang_after=int(sys.argv[1]))
assert server["sink.type"] == "http"
source = section("debezium.source.") | {"name": server["sink.type"]}
quick_start = ["-XX:TieredStopAtLevel=1"]
DebeziumEngine(source, sink, server["format.value"], jvm_opts=quick_start).run()
