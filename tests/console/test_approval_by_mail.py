"""An approval from end to end: a mail, its link, nginx with TLS, and a phone's browser."""

import re
import shutil
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from matins.embedded.servers import free_port
from matins.operations import access
from tests.console.support import PHONE, press
from tests.support.flows import texts, write
from tests.support.services import Mailbox, certificate_for_loopback
from tests.support.waiting import wait_for

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:%d ssl;
        ssl_certificate certificate.pem; ssl_certificate_key key.pem;
        location / {
            proxy_pass %s;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-Proto $scheme;
        }
    }
}
"""


@pytest.fixture
def settings(settings):
    url = f"https://127.0.0.1:{free_port()}"
    return settings.replace(console_url=url, link_secret="a secret of the links")


@pytest.fixture
def proxy(settings, console, tmp_path_factory):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("needs nginx")
    folder, port = tmp_path_factory.mktemp("nginx"), int(settings.console_url.rpartition(":")[2])
    certificate_for_loopback(folder)
    (folder / "nginx.conf").write_text(NGINX % (port, console.url))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(listens)
            yield settings.console_url
        finally:
            process.terminate()


@pytest.fixture
def ask(site):
    """Runs a job that asks ann by mail. It gives the run, and the mail's link to approve."""
    with Mailbox().serving() as box:
        mail = {"type": "email", "url": f"smtp://127.0.0.1:{box.port}", "person": "ann"}
        mail |= {"from": "matins@example.com", "to": "ann@example.com"}
        site.config(channels={"ann": mail}, timezone="Asia/Shanghai")
        asks = {"message": "Refund 40?", "to": ["ann"], "approvers": ["ann"]}
        site.job(
            "refunds",
            overlap="queue",
            lock="{{ key }}",
            steps=[{"id": "ok", "approval": asks}, write("refund")],
        )

        def ask():
            run = site.run([], "refunds")
            site.deliver()
            text = box.mail[-1][1].get_body("html").get_content()
            return run, re.findall(r'href="([^"]*)"[^>]*>Approve', text)[0]

        yield ask


def test_it_is_approved_by_its_link_and_seen_in_the_console(site, ask, proxy, browse):
    run, link = ask()
    phone, desk = (browse(ignore_https_errors=True, **screen) for screen in (PHONE, {}))
    desk.goto(f"{proxy}/runs/{run.id}")
    desk.get_by_label("Token").fill(access.create_token(site.app, "bob", "viewer", by="me"))
    press(desk, "Sign in")
    expect(desk.locator("h1")).to_contain_text("approval")

    phone.goto(link)
    expect(phone.locator("main")).to_contain_text("CST. Only ann may answer. It expires at")
    phone.get_by_label("Comment").fill("Checked the order.")
    press(phone, "Approve as ann")
    expect(phone.get_by_role("status")).to_contain_text("Approved by ann.")

    assert (site.work(run).verdict, texts(site)) == ("acted", ["refund"])
    expect(desk.locator("#questions")).to_contain_text("Checked the order.")
    assert phone.goto(link).status == 409
    expect(phone.locator("main")).to_contain_text(re.compile(r"refunds.*Refund 40\?.*by ann", re.S))
    assert (link.startswith(proxy), desk.context.cookies()[0]["secure"]) == (True, True)


def test_a_revoked_persons_links_are_refused_and_only_new_ones_work_again(
    site, ask, visitor, clock
):
    access.create_token(site.app, "ann", "approver", by="me")
    nobody, (run, before) = visitor(), ask()

    access.revoke_token(site.app, "ann", by="me")
    _, meanwhile = ask()
    assert [nobody.post(link).status_code for link in (before, meanwhile)] == [403, 403]
    access.create_token(site.app, "ann", "approver", by="me")
    clock.advance("1m")

    assert [nobody.post(link).status_code for link in (before, ask()[1])] == [403, 200]
    assert site.get(run).reason == "approval"


def test_a_link_stops_when_its_channel_is_removed(site, room, ask, visitor):
    _, link = ask()

    site.config(channels={"ops": room.channel()})

    assert visitor().post(link).status_code == 403


def test_revoking_takes_a_name_in_any_case(site):
    token = access.create_token(site.app, "Ann", "admin", by="me")

    access.revoke_token(site.app, "ann", by="me")

    assert access.identify(site.app, token) is None
