"""Delivery: each kind of channel, and each way that a send goes wrong."""

import base64
import hashlib
import hmac
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standardwebhooks.webhooks import Webhook

from matins.db.system import outbox
from matins.embedded.servers import free_port
from matins.maintenance.outbox_dispatcher import OutboxDispatcher
from matins.notify.formats.splitting import split
from matins.notify.messages import Message, post
from matins.payloads import encode_json
from matins.testing import finish
from tests.support.services import PASSWORD, ROUTING_KEY, Mailbox, PagerDuty
from tests.support.waiting import wait_for

SECRET = "SEC-a-made-up-secret"


def use(site, channel):
    site.config(channels={"ops": channel}, notify={"to": ["ops"]})


def block(site, headline="Disk full.", details=None):
    site.job(limits={"tokens": 10**6})
    run = site.run([finish("blocked", headline, details)])
    site.deliver()
    return run


def delivery(site, run):
    (only,) = outbox.of_run(site.db, run.id)
    return only


def deliver_again(site):
    site.db.execute("UPDATE outbox SET due_at = now()")
    site.deliver()


def signature(key, message):
    return base64.b64encode(
        hmac.new(key.encode(), message.encode(), hashlib.sha256).digest()
    ).decode()


@pytest.mark.parametrize("secret", [SECRET, "whsec_" + base64.b64encode(SECRET.encode()).decode()])
def test_a_webhook_is_signed(site, room, secret):
    use(site, room.channel(secret=secret))

    block(site, "Disque plein: 磁盘已满")

    (request,) = room.requests
    assert (
        Webhook(SECRET.encode()).verify(request.body, request.headers)["id"]
        == request.headers["webhook-id"]
    )


def test_the_send_is_retried_in_order_and_never_the_agent(site, room):
    room.answers = [(502, "Bad gateway")] * 2
    run = block(site)
    site.run([finish("no-op")])
    site.deliver()

    waiting = delivery(site, run)
    assert (site.get(run).state, waiting.state, waiting.error) == (
        "done",
        "pending",
        'HTTP 502: "Bad gateway"',
    )
    assert len(room.requests) == 1
    assert (
        "verdict to ops: pending after 1 tries: HTTP 502"
        in site.command("matins", "show", run.id).stdout
    )
    deliver_again(site)
    deliver_again(site)
    assert room.said("verdict") == ["blocked"] * 3 + ["no-op"]
    assert (delivery(site, run).state, len(site.model.requests)) == ("sent", 2)


def test_an_answer_that_comes_too_late_means_a_copy_with_the_same_id(site, room):
    use(site, room.channel(timeout="200ms"))
    site.world.hold("channel")
    room.answers = [lambda: (200, site.world.reach("channel"))]

    run = block(site)
    deliver_again(site)

    assert room.said("id") == [delivery(site, run).id] * 2


def test_a_channel_that_stays_down_is_given_up_after_a_day(site, room):
    room.answers = [(503, "")] * 2
    run = block(site)
    site.db.execute("UPDATE outbox SET created_at = now() - interval '25 hours'")

    deliver_again(site)

    assert delivery(site, run).state == "failed"


def test_a_slow_channel_delays_no_other(site, room):
    channels = {"a": room.channel(path="/a", timeout="1m"), "b": room.channel(path="/b")}
    site.config(channels=channels)
    site.job("slow", notify={"to": ["a"]})
    site.job("quick", notify={"to": ["b"]})
    gate = site.world.hold("channel")
    room.answers = [lambda: (200, site.world.reach("channel"))]
    dispatcher = OutboxDispatcher(site.app)
    site.run([finish("blocked")], "slow")
    dispatcher.dispatch()
    gate.wait_until_reached()

    run = site.run([finish("blocked")], "quick")
    sending = dispatcher.dispatch()

    wait_for(lambda: delivery(site, run).state == "sent")
    gate.open()
    wait_for(lambda: all(future.done() for future in sending))
    assert room.said("job") == ["slow", "quick"]


def test_dingtalk_signs_in_the_query(site, room):
    use(site, room.channel("dingtalk", "/robot/send?access_token=abc", secret=SECRET))

    block(site, "@all Disk full.")

    (request,) = room.requests
    stamp = request.query["timestamp"]
    assert request.query == {
        "access_token": "abc",
        "timestamp": stamp,
        "sign": signature(SECRET, f"{stamp}\n{SECRET}"),
    }
    assert abs(int(stamp) / 1000 - time.time()) < 600
    assert request.json()["msgtype"] == "markdown"
    assert "Disk full." in request.json()["markdown"]["title"]
    assert b"@all" not in request.body


def test_feishu_signs_in_the_body(site, room):
    use(site, room.channel("feishu", secret=SECRET))

    block(site)

    (body,) = room.messages
    assert body["sign"] == signature(f"{body['timestamp']}\n{SECRET}", "")
    assert abs(int(body["timestamp"]) - time.time()) < 600
    assert body["card"]["elements"][0]["content"].startswith("**Disk full.**")


@pytest.mark.parametrize(
    ("kind", "answer", "state"),
    [
        ("dingtalk", {"errcode": 310000, "errmsg": "sign not match"}, "failed"),
        ("dingtalk", {"errcode": 410100, "errmsg": "too fast"}, "pending"),
        ("dingtalk", {"errcode": 660026, "errmsg": "too many messages per minute"}, "pending"),
        ("wecom", {"errcode": 93000, "errmsg": "invalid webhook url"}, "failed"),
        ("wecom", {"errcode": 45009, "errmsg": "api freq out of limit"}, "pending"),
        ("feishu", {"code": 19021, "msg": "sign match fail"}, "failed"),
        ("feishu", {"code": 11232, "msg": "frequency limited"}, "pending"),
        ("feishu", {"from": "some proxy"}, "pending"),
    ],
)
def test_a_refusal_inside_http_200_is_no_delivery(site, room, kind, answer, state):
    use(site, room.channel(kind))
    room.answers = [(200, answer)]

    refused = delivery(site, block(site))

    assert refused.state == state
    assert list(answer.values())[-1] in refused.error


@pytest.mark.parametrize(("code", "state"), [(9499, "pending"), (19002, "failed")])
def test_feishus_http_400_is_final_unless_it_is_a_rate_limit(site, room, code, state):
    use(site, room.channel("feishu"))
    room.answers = [(400, {"code": code, "msg": "refused"})]

    assert delivery(site, block(site)).state == state


def test_a_block_pages_and_its_recovery_resolves_the_incident(site):
    with PagerDuty() as pager:
        use(site, pager.channel())
        pager.answers = [(429, f"slow down, {ROUTING_KEY}")]
        run = block(site)
        assert delivery(site, run).error == 'HTTP 429: "slow down, [masked secret]"'
        deliver_again(site)
        assert pager.incidents == {f"matins/{run.job}/run": "triggered"}

        site.run([finish("no-op")])
        site.deliver()

    assert pager.incidents == {}


def test_check_says_what_is_wrong_with_a_channel(site, room):
    mail = {"type": "email", "url": f"smtp://me:{PASSWORD}@127.0.0.1", "to": "a@example.com"}
    said = []
    for channel in (mail, room.channel("pagerduty", secret="a-key-for-the-rest-api")):
        use(site, channel)
        result = site.command("matins", "check", check=False)
        said.append(" ".join((result.stdout + result.stderr).split()))

    assert "give it as `secret` instead" in said[0]
    assert PASSWORD not in said[0]
    assert "an integration key has 32" in said[1]


def test_a_long_result_is_split_by_bytes_and_no_part_is_sent_twice(site, room):
    use(site, room.channel("wecom"))
    room.answers = [(200, {"errcode": 0}), (502, "")]

    run = block(site, details="满" * 5000)
    deliver_again(site)

    parts = [body["markdown"]["content"] for body in room.messages]
    del parts[1]  # The one that got a 502.
    assert all(len(part.encode()) <= 4096 for part in parts)
    assert "".join(parts).count("满") == 5000
    assert run.trace_id in parts[-1]


@pytest.mark.parametrize(
    ("kind", "limit"), [("dingtalk", 20_000), ("feishu", 20_000), ("wecom", 4200)]
)
def test_a_huge_result_is_shortened_and_says_so(site, room, kind, limit):
    use(site, room.channel(kind, secret=SECRET if kind != "wecom" else ""))

    run = block(site, "满" * 300, '"\n\x01满' * 40_000)

    assert len(room.requests) == 5
    assert all(len(request.body) <= limit for request in room.requests)
    assert b"`matins show` has it all" in room.requests[-1].body
    assert run.trace_id.encode() in room.requests[-1].body


@given(st.text(st.characters(codec="utf-8"), min_size=1), st.integers(1, 60))
def test_every_part_fits(text, times):
    assert all(len(encode_json(part)) <= 400 for part in split(text * times, 400))


def test_a_bots_rate_is_shared_by_every_process_and_channel(site, room):
    site.config(
        channels={"a": room.channel("wecom"), "b": room.channel("wecom")}, notify={"to": ["a", "b"]}
    )
    for number in range(15):
        post(site.db, Message(event="message", headline=str(number)), None, news=True)

    with ThreadPoolExecutor(3) as processes:
        list(processes.map(lambda _: site.deliver(), range(3)))
    assert len(room.requests) == 20

    site.db.execute("UPDATE sends SET at = at - interval '62 seconds'")
    deliver_again(site)
    assert len(room.requests) == 30


def test_mail_goes_through_a_real_smtp_server_once_it_is_up(site):
    port, mailbox = free_port(), Mailbox()
    url = f"mailto://127.0.0.1:{port}?from=matins@example.com&to=oncall@example.com"
    use(site, {"type": "apprise", "url": url})
    run = block(site, "Disk full.\r\nBcc: thief@example.com", "<script>x</script> 磁盘")
    assert delivery(site, run).state == "pending"

    with mailbox.serving(port):
        deliver_again(site)

    ((recipients, mail),) = mailbox.mail
    html = mail.get_body().get_content()
    assert (recipients, mail["Subject"]) == (
        ["oncall@example.com"],
        f"[{run.job}] Disk full. Bcc: thief@example.com",
    )
    assert "<strong>Disk full." in html
    assert ("磁盘" in html, run.trace_id in html, "<script" in html) == (True, True, False)
    assert delivery(site, run).state == "sent"


def test_a_channels_url_and_secret_reach_no_row(site, room):
    token = "0123456789abcdef0123456789abcdef"
    use(site, room.channel("dingtalk", f"/send?access_token={token}", secret=SECRET))
    room.answers = [(200, {"errcode": 1, "errmsg": f"bad token {token} or {SECRET}"})]
    room.answers.append((404, "x" * 280 + token))  # The excerpt would end inside the token.

    block(site)
    block(site)

    rows = str(site.db.values("SELECT o::text FROM outbox o UNION ALL SELECT s::text FROM sends s"))
    assert "bad token [masked secret] or [masked secret]" in rows
    assert token[:16] not in rows


def test_channels_test_reports_the_services_own_answer(site, room):
    use(site, room.channel("wecom"))
    room.answers = [(200, {"errcode": 93000, "errmsg": "invalid webhook url"})]

    refused, taken = (site.command("matins", "channels", "test", "ops", check=False) for _ in "12")

    assert (refused.returncode, taken.returncode) == (1, 0)
    assert "errcode 93000: invalid webhook url" in refused.stderr
    assert "This is a test" in room.messages[1]["markdown"]["content"]


def test_the_ca_bundle_is_not_loaded_for_each_message(site, room, monkeypatch):
    use(site, room.channel())
    block(site)
    monkeypatch.setenv("SSL_CERT_FILE", str(site.root / "gone.pem"))

    assert delivery(site, block(site, "Another disk is full.")).state == "sent"
