"""Turns an RSS or Atom document into entries of plain text, each with an id."""

import hashlib
import io
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin
from xml.sax import SAXException

import feedparser
from markupsafe import Markup

from matins import SkillError
from matins_worker.skills.everyday.excerpts import excerpt
from matins_worker.skills.everyday.fetching import Download

_TEXT_CHARS = 300
_BLOCK = re.compile(r"(?=</?(?:p|br|div|li|h[1-6]|t[dh]|pre|blockquote)\b)", re.I)
_GLOBAL_ID = re.compile(r"https?://|urn:|tag:", re.I)


def read_feed(url: str, page: Download) -> tuple[str, list[dict[str, Any]]]:
    """Its title, and its entries with the newest first. Raises SkillError."""
    headers = {"content-type": page.response.headers.get("content-type", "application/xml")}
    # As a stream: feedparser would try to open plain bytes as a path.
    parsed = feedparser.parse(io.BytesIO(page.body), response_headers=headers)
    if not parsed.get("version"):
        raise SkillError(f"{url} is not an RSS or Atom feed. For a web page, use fetch_page.")
    if not parsed.entries and isinstance(parsed.get("bozo_exception"), SAXException):
        raise SkillError(f"Cannot read the feed {url}: it is not well-formed XML.")
    entries = [_entry(each, url, page.url) for each in parsed.entries]
    if all(entry["published"] for entry in entries):
        entries.sort(key=lambda entry: entry["published"], reverse=True)
    return _plain(parsed.feed.get("title_detail")), entries


def _entry(entry: Any, feed_url: str, base_url: str) -> dict[str, Any]:
    title, link = _plain(entry.get("title_detail")), None
    summary = _plain(entry.get("summary_detail") or next(iter(entry.get("content", ())), None))
    # Without a link, feedparser offers the id as one, whatever it looks like.
    if (given := entry.get("link")) and (not entry.get("guidislink") or "/" in given):
        with suppress(ValueError):
            link = urljoin(base_url, given)
    # An entry's link is often shared, as on a status page, so it is no id by itself.
    parts = repr((given, title or summary, entry.get("published")))
    id = entry.get("id") or hashlib.sha256(parts.encode()).hexdigest()[:16]
    when = entry.get("published_parsed") or dict(entry).get("updated_parsed")
    return {
        # A job keeps the ids of all its feeds together, and two feeds may both have an entry 17.
        "id": id if _GLOBAL_ID.match(id) else f"{feed_url}#{id}",
        "title": title,
        "link": link if link and link.lower().startswith(("http://", "https://")) else None,
        "published": time.strftime("%Y-%m-%dT%H:%M:%SZ", when) if when else None,
        "summary": summary,
    }


def _plain(detail: Any) -> str:
    text = detail["value"] if detail else ""
    if detail and "html" in detail["type"]:
        text = Markup(_BLOCK.sub(" ", text)).striptags()
    text = " ".join(text.split())
    return text if len(text) <= _TEXT_CHARS else f"{excerpt(text, _TEXT_CHARS - 3)}..."
