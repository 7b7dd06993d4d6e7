"""`fetch_page` and `fetch_feed`."""

import codecs
import re
import warnings
from typing import Annotated, Any

from pydantic import Field

from matins import Context, SkillError, skill
from matins.payloads import format_bytes
from matins.skills import SkillFunction
from matins_worker.skills.everyday.excerpts import excerpt
from matins_worker.skills.everyday.fetching import MOST_BYTES, Download, NoAnswer, download
from matins_worker.skills.everyday.loading import described

_PARSING_SECONDS = 30
_TITLE_CHARS = 300
_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(r"|text/.*|.*[/+-](json|ndjson|xml|yaml|javascript)")


def skills(hosts: list[str], seconds: float) -> list[SkillFunction[..., Any]]:
    allowed = f"Allowed hosts: {', '.join(hosts)}."
    read = skill.read(timeout=f"{seconds + _PARSING_SECONDS:.3f}s")

    @read
    @described(f"Get a URL's HTTP status and its text. If it is down, `ok` is false. {allowed}")
    async def fetch_page(
        url: str,
        article: Annotated[bool, Field(description="Leave out menus and banners.")] = False,
        max_chars: Annotated[int, Field(ge=0, le=1_000_000)] = 20_000,
    ) -> dict[str, Any]:
        try:
            page = await download(url, hosts, seconds)
        except NoAnswer as cause:
            nothing = {"content_type": None, "title": None, "text": "", "truncated": False}
            return {"url": url, "ok": False, "status": None, "error": str(cause), **nothing}
        kind = page.response.headers.get("content-type", "").partition(";")[0].strip().lower()
        title, text = _title_and_text(page, kind, article) if max_chars else (None, "")
        return {
            "url": page.url,
            "ok": page.response.is_success,
            "status": page.response.status_code,
            "error": None,
            "content_type": kind or None,
            "title": title,
            "text": excerpt(text, max_chars),
            "truncated": bool(max_chars) and (page.cut or len(text) > max_chars),
        }

    @read
    @described(f"Read the newest entries of an RSS or Atom feed. {allowed}")
    async def fetch_feed(
        ctx: Context,
        url: str,
        only_new: Annotated[bool, Field(description="Leave out what earlier runs saw.")] = False,
        limit: Annotated[int, Field(ge=1, le=1000)] = 50,
    ) -> dict[str, Any]:
        from matins_worker.skills.everyday.feeds import read_feed  # A monitor never needs it.

        try:
            page = await download(url, hosts, seconds)
        except NoAnswer as cause:
            raise SkillError(f"Cannot read the feed {url}: {cause}.") from None
        if not page.response.is_success:
            raise SkillError(f"Cannot read the feed {url}: HTTP {page.response.status_code}.")
        if page.cut:
            raise SkillError(f"The feed {url} is over the limit of {format_bytes(MOST_BYTES)}.")
        title, every = read_feed(url, page)
        # Cut first: whatever `only_new` lets through counts as handled, so it must be returned.
        entries, more = every[:limit], len(every) > limit
        if only_new:
            entries = ctx.only_new(entries, id="id")
            more = more and every[limit - 1] in entries
        return {"title": title, "entries": entries, "more_entries": more}

    return [fetch_page, fetch_feed]


def _title_and_text(page: Download, kind: str, article: bool) -> tuple[str | None, str]:
    body = page.body.removeprefix(codecs.BOM_UTF8)
    text = body.decode(page.response.encoding or "utf-8", errors="replace")
    if kind not in _HTML:
        return None, text if _TEXT.fullmatch(kind) else ""
    with warnings.catch_warnings(action="ignore"):  # About SOCKS, in a client that is not used.
        import trafilatura  # Slow to import, and only HTML needs it.
    # It refuses a bare fragment, which many error pages are. Given bytes, it finds the charset.
    declared = page.response.charset_encoding
    tree = trafilatura.load_html(f"<html>{text}" if declared else b"<html>" + body)
    if tree is None:
        return None, ""
    title = excerpt(" ".join((tree.findtext("head/title") or "").split()), _TITLE_CHARS)
    # Not the main text by default: on a status page, the banner is the news.
    found = trafilatura.extract(tree, fast=True) if article else trafilatura.html2txt(tree)
    return title or None, found or ""
