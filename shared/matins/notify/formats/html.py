"""Writes parsed Markdown as HTML. Styles are inline, since many mail clients drop a style sheet."""

from collections.abc import Iterator
from html import escape

from markdown_it.token import Token

from matins.notify.formats.links import own_links
from matins.notify.formats.parsing import parse
from matins.notify.formats.styles import Plain
from matins.notify.parcel import Parcel
from matins.notify.text import defuse_mentions, restore, restore_tags

_MONOSPACE = "font:13px/1.45 ui-monospace,Menlo,Consolas,monospace;background:#f3f4f6"
_CELL = "padding:6px 12px;border:1px solid #d8dce1;vertical-align:top;overflow-wrap:break-word"
_STYLES = {
    "p": "margin:0 0 12px",
    "h3": "margin:20px 0 8px;font-size:16px",
    "ul": "margin:0 0 14px;padding-left:22px",
    "ol": "margin:0 0 14px;padding-left:26px",
    "li": "margin:0 0 6px",
    "blockquote": "margin:6px 0 10px;padding-left:12px;border-left:3px solid #d8dce1;color:#57606a",
    "table": "margin:0 0 14px;border-collapse:collapse;font-size:14px",
    "th": f"{_CELL};background:#f3f4f6;text-align:left",
    "td": _CELL,
    "hr": "margin:16px 0;border:0;border-top:1px solid #d8dce1",
    "code": f"{_MONOSPACE};padding:1px 4px;border-radius:4px",
    "pre": f"{_MONOSPACE};margin:0 0 14px;padding:10px 12px;border-radius:6px;white-space:pre-wrap",
    "a": "color:#0b5cad",
}
_BADGE = "padding:1px 7px;border-radius:9px;font-size:12px"
_BADGE_COLOURS = {
    "critical": "background:#fde7e7;color:#a40e26",
    "warning": "background:#fff1cc;color:#7a4b00",
    "info": "background:#e1eefb;color:#0b5cad",
}


def write_html(markdown: str, *, for_mail: bool) -> str:
    """Elsewhere than in Matins's own mail, text stays defused and a template's tags are kept."""
    return "".join(_blocks(parse(markdown), for_mail))


def links_html(parcel: Parcel) -> str:
    links = own_links(parcel, _Links()).replace("\n", "<br>")
    return links and f"<hr>\n<p>{links}</p>"


class _Links(Plain):
    def code(self, code: str) -> str:
        return f"<code>{escape(code)}</code>"

    def own_link(self, label: str, url: str) -> str:
        return f"<strong>{_link(label, url)}</strong>"

    def own_links(self, links: list[str]) -> str:
        return " · ".join(links)


def _blocks(tokens: list[Token], for_mail: bool) -> Iterator[str]:
    for position, token in enumerate(tokens):
        # No heading in the text outranks the headline.
        tag = "h3" if token.type.startswith("heading") else token.tag
        if token.type == "inline":
            yield from _spans(token.children or [], for_mail)
        elif token.type in ("fence", "code_block"):
            yield f"{_open('pre')}{_text(token.content.rstrip(), for_mail)}</pre>\n"
        elif position == 0 and tag == "p" and for_mail and _is_bold(tokens[1].children or []):
            yield _open(tag, "font-size:19px;line-height:1.35")
        elif token.nesting < 0 and not token.hidden:
            yield f"</{tag}>\n"
        elif not token.hidden:
            start = f' start="{token.attrs["start"]}"' if "start" in token.attrs else ""
            yield _open(tag, str(token.attrs.get("style", "")), start)


def _is_bold(spans: list[Token]) -> bool:
    return bool(spans) and spans[0].tag == spans[-1].tag == "strong"


def _spans(spans: list[Token], for_mail: bool) -> Iterator[str]:
    for span, following in zip(spans, [*spans[1:], None], strict=False):
        if span.type == "text":
            yield _text(span.content, for_mail)
        elif span.type == "code_inline":
            yield f"{_open('code')}{_text(span.content, for_mail)}</code>"
        elif span.type == "verbatim":
            yield escape(Plain().verbatim(span.content)) if for_mail else span.content
        elif span.type == "image" and not for_mail:
            yield f'<img src="{escape(str(span.attrs["href"]))}" alt="">'
        elif span.type in ("link", "image"):
            yield _link(span.content, str(span.attrs["href"]))
        elif span.nesting < 0:
            yield f"</{span.tag}>"
        elif span.tag == "strong" and span is spans[0] and following:
            colours = _BADGE_COLOURS.get(following.content)
            yield _open("strong", f"{_BADGE};{colours}" if colours else "")
        else:
            yield _open(span.tag)


def _link(label: str, url: str) -> str:
    href = f' href="{escape(url)}"'
    return f"{_open('a', more=href)}{escape(label)}</a>"


def _text(text: str, for_mail: bool) -> str:
    return escape(restore(text) if for_mail else defuse_mentions(restore_tags(text)), quote=False)


def _open(tag: str, style: str = "", more: str = "") -> str:
    style = ";".join(filter(None, (_STYLES.get(tag), style)))
    return f'<{tag}{more} style="{style}">' if style else f"<{tag}{more}>"
