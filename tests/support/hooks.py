"""Sends webhooks as their senders do. The signatures follow the specifications alone."""

import base64
import hmac
import json
import time

KEY = b"a key of thirty-two bytes or so.."
SECRET = "whsec_" + base64.b64encode(KEY).decode()
# Java's client adds these to every request over plain HTTP.
UPGRADE = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}


def standard(body, id="msg_1", age=0, key=KEY):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    stamp = str(int(time.time()) - age)
    signature = base64.b64encode(hmac.digest(key, f"{id}.{stamp}.".encode() + content, "sha256"))
    headers = {"webhook-id": id, "webhook-timestamp": stamp}
    return {"content": content, "headers": headers | {"webhook-signature": b"v1," + signature}}


def github(content, event="push", id="delivery-1", secret=SECRET):
    signature = "sha256=" + hmac.new(secret.encode(), content, "sha256").hexdigest()
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Event": event, "X-GitHub-Delivery": id}
    return {"content": content, "headers": headers}
