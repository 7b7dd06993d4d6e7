"""What the tests of the pages share."""

import html
import re
from datetime import timedelta

from matins.db.system import heartbeats

PHONE = {"viewport": {"width": 360, "height": 700}}


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def alive(site, role, *lanes):
    heartbeats.renew(site.db, heartbeats.Process(role, role, [*lanes]), timedelta(hours=1))


def press(page, label):
    page.get_by_role("button", name=label, exact=True).first.click()


def update(page):
    """Have the page fetch itself now, as it does when its tab comes back, and take that in."""
    with page.expect_response(lambda response: response.request.resource_type == "fetch") as asked:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    asked.value.finished()


def centre(locator):
    box = locator.bounding_box()
    return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
