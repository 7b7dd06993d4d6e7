"""Markdown to tokens that every format can trust.

Two kinds of inline token are added to markdown-it's:

- `verbatim`: a mention or a tag that is spelled out in the source, and so is the template's own.
  One that only appears once an escape or an entity is decoded is `text`.
- `link`: an `href` with its address, or its host, as `content`. A link's label becomes plain text
  before it, so that only Matins's own links can be words to click on.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from matins.notify.text import AT, BANG, URL, defuse_url

CUT = "[Cut here. `matins show` has it all.]"

_MOST_CHARS = 100_000
_LONGEST_URL = 2000
_VERBATIM = re.compile(
    r"<(?:[!@#]|/?[A-Za-z][\w-]*(?=[\s/>])|https?://[^\s<>|]+\|)[^<>\n]{0,2000}>"
    # After a "]" it may be the rest of an address whose password was masked.
    r"|(?<![A-Za-z0-9/=\]])@(?=\S)"
)
_URL = re.compile(URL, re.IGNORECASE)
_DEFUSED_IMAGE = re.compile(rf"(?<!\S){BANG}\Z")
_HOST = re.compile(r"[\w.:-]+", re.ASCII)
_MAILBOX = re.compile(r"[A-Za-z0-9][\w.+-]*@[\w.-]+", re.ASCII)


def parse(markdown: str) -> list[Token]:
    if len(markdown) > _MOST_CHARS:
        last_line = markdown.rpartition("\n")[2][-500:]
        ending = _parse(f"{CUT}\n\n{last_line}")
        return _parse(markdown[:_MOST_CHARS]) + ending
    return _parse(markdown)


def parse_line(markdown: str) -> list[Token]:
    (line,) = _PARSER.parseInline(markdown[:_MOST_CHARS])
    return list(_spans(line.children or []))


def _parse(markdown: str) -> list[Token]:
    tokens = _PARSER.parse(markdown)
    for token in tokens:
        if token.type == "inline":
            token.children = list(_spans(token.children or []))
    return tokens


def _spans(tokens: list[Token]) -> Iterator[Token]:
    label: list[Token] | None = None
    href = ""
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.type == "text" and following and following.type == "link_open":
            token.content = _DEFUSED_IMAGE.sub("", token.content)
        if token.markup == "__":  # Far more often __init__ than bold.
            token = _text("__")
        if token.type == "link_open" and label is None:
            label, href = [], str(token.attrs["href"])
        elif token.type == "link_close" and label is not None:
            yield from _link(label, href)
            label = None
        elif token.type in ("link_open", "link_close"):  # An autolink in a label.
            continue
        elif label is not None:
            label.append(_text(token.content) if token.type == "image" else token)
        elif token.type == "image":
            source = _target(str(token.attrs["src"]))
            yield _token("image", source[1], href=source[0]) if source else _text(token.content)
        elif token.type != "text" or token.content:
            yield token


def _link(label: list[Token], href: str) -> Iterator[Token]:
    words = "".join(token.content for token in label).strip().replace(AT, "@")
    if not (target := _target(href)):
        # Most likely no link was meant, as in `rows[0](x)`.
        yield from (_text("["), *label, _text(f"]({unquote(href)})"))
        return
    url, host = target
    if not words or unquote(words) in (unquote(url), unquote(url).removeprefix("mailto:")):
        # In https://trusted.example@elsewhere.example, the eye stops too early.
        whole = url.startswith("http") and "@" not in urlsplit(url).netloc
        yield _token("link", url if whole else host, href=url)
    else:
        yield from (*label, _text(" ("), _token("link", host, href=url), _text(")"))


def _target(href: str) -> tuple[str, str] | None:
    """The address and its host, if it is one for the web or for mail."""
    href = href.replace("%EF%BC%A0", "@")  # As an earlier release stored it.
    try:
        parts = urlsplit(href)
    except ValueError:
        return None
    if len(href) > _LONGEST_URL:
        return None
    if parts.scheme in ("http", "https") and _HOST.fullmatch(host := parts.hostname or ""):
        return defuse_url(parts.scheme + href[len(parts.scheme) :]), host
    if parts.scheme == "mailto" and _MAILBOX.fullmatch(parts.path):
        return defuse_url(href), defuse_url(parts.path)
    return None


def _token(kind: str, content: str, **attrs: str) -> Token:
    return Token(kind, "", 0, attrs={**attrs}, content=content)


def _text(content: str) -> Token:
    return _token("text", content)


def _verbatim(state: StateInline, silent: bool) -> bool:
    if not (found := _VERBATIM.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("verbatim", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _bare_url(state: StateInline, silent: bool) -> bool:
    """Taken whole, before a `_` or a `*` in it can be read as emphasis."""
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = "https" if state.pending.endswith("https") else "http"
    start = state.pos - len(scheme)
    found = _URL.match(state.src, start, min(state.posMax, start + _LONGEST_URL + 100))
    if not (found and state.pending.endswith(scheme)):
        return False
    url = _without_punctuation(found[0])
    if len(url) <= len(scheme) + len("://"):
        return False
    state.pending = state.pending.removesuffix(scheme)
    href = state.md.normalizeLink(url)
    if _target(href):
        state.push("link_open", "a", 1).attrs = {"href": href}
        state.push("link_close", "a", -1)
    else:
        state.pending += url
    state.pos = start + len(url)
    return True


def _without_punctuation(url: str) -> str:
    """A sentence's last mark, or a bracket that was opened before the address."""
    depth = 0
    for position, character in enumerate(url):
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            url = url[:position]
            break
    return url.rstrip(".,:;!?*~'")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return True  # `_target` decides.


# With references on, a line such as "[error]: timeout" would vanish as a definition.
_PARSER = _Parser("js-default", {"maxNesting": 20}).disable("reference")
_PARSER.inline.ruler.before("autolink", "verbatim", _verbatim)
_PARSER.inline.ruler.after("text", "bare_url", _bare_url)
