"""Slack, webhooks and Apprise's services, on loopback."""

import base64
import io
import json
import logging
from urllib.parse import quote

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from matins.definitions.channels import Channel
from matins.notify import sending
from matins.notify.channels.base import SendError
from tests.support.room import Room
from tests.support.services import (
    APPROVE,
    Slack,
    attachment,
    certificate_for_loopback,
    deliver,
    parcel,
    plain,
    trusting,
)

SHOUT = "<\\!channel> [x](!here) [y](!subteam^S1) &lt;@U1&gt; https://medium.com/@user"
LONG = " ".join(f"w{number:04}" for number in range(1250))
FILE_URL = "https://matins.example/files/token"


class Service(Room):
    """Refuses a text that is too long, and answers as all three services do."""

    limit = 40_000

    def answer(self, request):
        if self.answers:
            return super().answer(request)
        if len(request.json().get("content") or request.json().get("text") or "") > self.limit:
            return 400, {"description": "message is too long"}
        self.requests.append(request)
        return plain(200, "ok")


@pytest.fixture
def slack():
    with Slack() as server:
        yield server


@pytest.fixture
def service():
    with Service() as server:
        yield server


@pytest.fixture
def through_apprise(service, monkeypatch):
    """Apprise's own plugins, with the services' addresses replaced."""
    monkeypatch.setattr(NotifySlack, "webhook_url", service.address)
    monkeypatch.setattr(NotifyDiscord, "notify_url", service.address)
    monkeypatch.setattr(NotifyTelegram, "notify_url", service.address + "/bot")
    urls = {
        "slack": "slack://T0000000A/B0000000B/madeupmadeupmadeupmadeup",
        "discord": f"discord://{'1' * 18}/{'t' * 64}",
        "telegram": "tgram://123456789:made_up_token/42",
        "json": service.address.replace("http", "json"),
    }
    return lambda name, query="": {"type": "apprise", "url": urls[name] + query}


def refusal(settings, message=None):
    with pytest.raises(SendError) as caught:
        deliver(settings, message or parcel())
    return caught.value


def test_slack_gets_verbatim_blocks_and_a_title_for_its_notification(slack):
    deliver(slack.channel("slack"), parcel("Full <!here>", SHOUT, scope="acme", actions=[APPROVE]))

    (message,) = slack.messages
    assert message["text"] == "[nightly] acme: Full &lt;!here&gt;"
    assert [block["type"] for block in message["blocks"]] == ["section", "context", "section"]
    assert message["blocks"][0]["text"]["verbatim"] is True
    assert (message["unfurl_links"], message["unfurl_media"]) == (False, False)
    assert ("<!" in slack.shown, "<@" in slack.shown) == (False, False)
    assert slack.shown.endswith(f"*<{APPROVE.url}|Approve>*")


@pytest.mark.parametrize("details", [f"{LONG} {LONG}", f"```\n{LONG}\n{LONG}\n```"], ids=["a", "b"])
def test_slack_takes_all_of_a_long_message(slack, details):
    deliver(slack.channel("slack"), parcel("Long.", details))

    assert len(slack.messages) == 2
    assert [word for word in slack.shown.split() if word[0] == "w"] == LONG.split() * 2


@pytest.mark.parametrize(
    ("status", "said", "permanent"),
    [
        (400, "invalid_payload", True),
        (403, "action_prohibited", True),
        (404, "channel_not_found", True),
        (410, "channel_is_archived", True),
        (404, "no_service", False),
        (500, "rollup_error", False),
    ],
)
def test_slacks_refusals(slack, status, said, permanent):
    slack.answers = [plain(status, said)]

    error = refusal(slack.channel("slack"))

    assert (str(error), error.permanent) == (f"HTTP {status}: {said}", permanent)


def test_slack_says_how_long_to_wait(slack):
    slack.answers = [(429, "rate_limited", {"Retry-After": "30"})]

    assert refusal(slack.channel("slack")).wait.total_seconds() == 30


def test_a_webhook_has_the_files_and_its_text_as_written(service):
    message = parcel(details="| [docs](https://x.example) |", files=[attachment(url=FILE_URL)])

    deliver(service.channel(), message)

    (body,) = service.messages
    assert body["files"] == [
        {"name": "orders.csv", "content_type": "text/csv", "size": 5, "url": FILE_URL}
    ]
    assert body["text"] == f"{message.text}\n\n- `orders.csv` (5 bytes) [Download]({FILE_URL})"


@pytest.mark.parametrize(
    "link", ["[Approve](https://x.example)", "[Approve]\n\n[Approve]: https://x.example", SHOUT]
)
@pytest.mark.parametrize("actions", [(), (APPROVE,)])
def test_a_webhooks_text_has_no_link_that_misleads(service, link, actions):
    deliver(service.channel(), parcel(details=link, actions=actions))

    text = service.messages[0]["text"].replace(f"[Approve]({APPROVE.url})", "")
    assert not any(sign in text for sign in ("[Approve](", "[Approve]:", "](!"))


@pytest.mark.parametrize("path", ["answers", "answers/findings", "answers/files"])
@pytest.mark.parametrize(
    "echo",
    [
        str,
        lambda url: url.replace("/", "\\/"),
        lambda url: quote(url, safe=""),
        lambda url: url.rpartition("/")[2],
    ],
)
def test_an_error_never_quotes_a_signed_link(service, path, echo):
    url = APPROVE.url.replace("answers", path)
    service.answers = [plain(400, f"cannot take {echo(url)} here")]

    said = str(refusal(service.channel(), parcel(files=[attachment(url=url)])))

    assert said.startswith("HTTP 400: cannot take")
    assert "c2lnbmF0" not in said


@pytest.mark.parametrize("query", ["", "?blocks=yes"])
def test_slack_through_apprise_hears_only_the_templates_mention(service, through_apprise, query):
    message = parcel(SHOUT, SHOUT, template="<!here> **{{ details }}**")

    deliver(through_apprise("slack", query), message)

    sent = json.dumps(service.messages)
    assert (sent.count("<!"), sent.count("<@")) == (1, 0)
    assert '"<!here> *&lt;!channel&gt; ' in sent
    assert "<https://medium.com/@user>*" in sent


@pytest.mark.parametrize(
    ("name", "query", "limit"),
    [("discord", "", 2000), ("telegram", "", 4096), ("telegram", "?format=html", 4096)],
)
def test_a_long_message_is_split_for_the_service(service, through_apprise, name, query, limit):
    service.limit = limit
    settings, message = through_apprise(name, query), parcel("Long.", LONG, actions=[APPROVE])

    deliver(settings, message)

    sent = [body.get("content") or body["text"] for body in service.messages]
    assert len(sent) == len(sending.parts(Channel.model_validate(settings), message)) > 1
    assert all(word in "".join(sent) for word in LONG.split())
    assert "c2lnbmF0dXJlX2hlcmU" in sent[-1]


def test_apprise_makes_no_discord_mention_of_an_address(service, through_apprise):
    message = parcel(details="a@123.example bob@hereford.example", template="<@&7> {{ details }}")

    deliver(through_apprise("discord", "?format=markdown"), message)

    (body,) = service.messages
    assert body["content"].split()[1:] == ["<@&7>"]
    assert "@here" not in json.dumps(body)


@pytest.mark.parametrize("name", ["slack", "discord", "telegram", "json"])
@pytest.mark.parametrize(("status", "permanent"), [(400, True), (410, True), (503, False)])
def test_apprise_fails_at_once_on_a_final_status(service, through_apprise, name, status, permanent):
    service.answers = [(status, {})]

    assert refusal(through_apprise(name)).permanent == permanent


def test_apprise_logs_no_signed_link(service, through_apprise, monkeypatch):
    logged = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(logged)])
    service.answers = [(400, {"description": f"bad {APPROVE.url}"})]

    said = str(refusal(through_apprise("telegram"), parcel(actions=[APPROVE])))

    assert "bad https://matins.example/answers/..." in said
    assert "c2lnbmF0" not in logged.getvalue()


def test_apprise_attaches_files_unless_they_are_refused(service, through_apprise):
    message = parcel(files=[attachment(url=FILE_URL)])
    service.answers = [(413, {})]

    deliver(through_apprise("json"), message)

    first, second = service.messages
    (file,) = first["attachments"]
    assert (file["filename"], base64.b64decode(file["base64"])) == ("orders.csv", b"id\n1\n")
    assert (second["attachments"], FILE_URL in second["message"]) == ([], True)


def test_apprise_trusts_ssl_cert_file(tmp_path, monkeypatch):
    context, certificate = certificate_for_loopback(tmp_path)
    room = Room()
    room._server.socket = context.wrap_socket(room._server.socket, server_side=True)
    settings = {"type": "apprise", "url": room.address.replace("http", "jsons")}

    with room:
        assert not refusal(settings).permanent
        with trusting(certificate, monkeypatch):
            deliver(settings, parcel())

    assert len(room.requests) == 1


def test_a_url_that_apprise_cannot_use_is_a_failed_send():
    assert "cannot use this URL" in str(refusal({"type": "apprise", "url": "nothing://x"}))
