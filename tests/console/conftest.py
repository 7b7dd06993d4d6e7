import re
import shutil
import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from fastapi.testclient import TestClient

from matins.operations import access
from matins_console.app import create_app
from tests.support.waiting import wait_for

_OWN = re.compile(r"https?://127\.0\.0\.1:")


class Visitor(TestClient):
    """A browser without a screen: it keeps its cookie, and sends the proof that a form has."""

    def act(self, path, action, **fields):
        (proof, *_) = re.findall(r'name="proof" value="(\w+)"', self.get("/audit").text)
        return self.post(path, data={"action": action, "proof": proof} | fields)


@pytest.fixture
def visitor(site):
    with ExitStack() as stack:

        def visitor(role=None, name=None):
            client = stack.enter_context(Visitor(create_app(site.app)))
            if role:
                token = access.create_token(site.app, name or role, role, by="test")
                assert client.post("/sign-in", data={"token": token}).url.path == "/"
            return client

        yield visitor


@pytest.fixture(scope="session")
def _chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    return program


@pytest.fixture
def console(site):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(site.app), http="h11", log_config=None))
    server.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    wait_for(lambda: server.started)
    yield server
    server.should_exit = True
    thread.join()


@pytest.fixture
def browse(site, console, _chromium):
    """Opens a browser of its own. A script error, or a request to elsewhere, fails the test."""
    from playwright.sync_api import expect, sync_playwright

    faults = []
    expect.set_options(timeout=30_000)
    # Not for the session: Playwright keeps an event loop running in this thread.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_chromium)

        def browse(role=None, name=None, **options):
            page = browser.new_context(base_url=console.url, **options).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
            page.on("request", lambda r: _OWN.match(r.url) or faults.append(r.url))
            if role:
                page.goto(
                    f"/sign-in?token={access.create_token(site.app, name or role, role, by='me')}"
                )
            return page

        yield browse
        browser.close()
    assert faults == []
