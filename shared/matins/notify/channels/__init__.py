"""One module to a kind of channel."""

from matins.notify.channels import (
    apprise,
    dingtalk,
    email,
    feishu,
    pagerduty,
    slack,
    webhook,
    wecom,
)
from matins.notify.channels.base import Kind

KINDS: dict[str, Kind] = {
    "webhook": webhook.KIND,
    "slack": slack.KIND,
    "email": email.KIND,
    "pagerduty": pagerduty.KIND,
    "dingtalk": dingtalk.KIND,
    "wecom": wecom.KIND,
    "feishu": feishu.KIND,
    "apprise": apprise.KIND,
}
