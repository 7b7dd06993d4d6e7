"""How each text format spells emphasis, links and code, and what it must keep text from being."""

import html
import re
from collections.abc import Mapping
from typing import ClassVar

from matins.notify.text import (
    AT,
    defuse,
    defuse_code,
    defuse_mentions,
    restore,
    restore_tags,
)

FENCE = "```"
# A longer span could be cut in two, and half of it would no longer be code.
LONGEST_SPAN = 200

# Look-alikes, since few services honour a backslash.
_BACKTICK, _BRACKET = "\u02cb", "\uff3d"
_LINK = re.compile(r"\](?=\(|:\s*<?(?:\w+:|//|\Z))")
_LINK_IN_CODE = re.compile(r"\](?=[(:]\s*<?(?:\w+[:&\\]|www\.|[!@#/&\\]))")
_HTML_TAG = re.compile(r"</?[A-Za-z][\w-]*(?:\s[^<>]*)?/?>")


class Plain:
    """For mail and pagers, where text is only text."""

    marks: ClassVar[Mapping[str, str]] = {}
    badges: ClassVar[Mapping[str, str]] = {}  # Before a finding's severity.
    bullet = "- "
    newline = "\n"
    rule = "---"
    fences = False  # Whether a code block is shown in a font of fixed width.
    indents_quotes = True

    def text(self, text: str) -> str:
        return restore(text)

    def code(self, code: str) -> str:
        return f"`{self.code_block(code)}`"

    def code_block(self, code: str) -> str:
        return restore(code)

    def verbatim(self, markup: str) -> str:
        return "" if _HTML_TAG.fullmatch(markup) else markup

    def link(self, url: str, shown: str) -> str:
        return url.removeprefix("mailto:")

    def image(self, url: str, shown: str) -> str:
        return self.link(url, shown)

    def own_link(self, label: str, url: str) -> str:
        return f"{self.text(label)}: {url}"

    def own_links(self, links: list[str]) -> str:
        return "\n".join(links)


class ChatText(Plain):
    """For a service that is sent plain text, and may yet find mentions or Markdown in it."""

    def text(self, text: str) -> str:
        return _LINK.sub(_BRACKET, defuse(text)).replace("`", _BACKTICK)

    def code_block(self, code: str) -> str:
        return _LINK_IN_CODE.sub(_BRACKET, defuse_code(self._in_code(code)))

    def _in_code(self, code: str) -> str:
        return defuse_mentions(restore_tags(code))

    def verbatim(self, markup: str) -> str:
        return markup


class Markdown(ChatText):
    """The part of Markdown that chat bots share."""

    marks: ClassVar[Mapping[str, str]] = {"strong": "**", "em": "*", "s": "~~"}
    newline = "  \n"

    def text(self, text: str) -> str:
        # A backslash must not escape the markup that comes next.
        return re.sub(r"\\+\Z", lambda found: found[0] * 2, super().text(text))

    def code(self, code: str) -> str:
        code = code.replace("`", _BACKTICK)
        return f"`{self.code_block(code) if len(code) <= LONGEST_SPAN else self.text(code)}`"

    def _in_code(self, code: str) -> str:
        return restore(code).replace(FENCE, _BACKTICK * 3)

    def link(self, url: str, shown: str) -> str:
        if shown == url and not re.search(r"[*(]|\W_|_\W|~~", url):
            return url
        return self._link(url.split("/")[2] if shown == url else shown, url)

    def image(self, url: str, shown: str) -> str:
        return f"!{self._link(shown, url)}"

    def own_link(self, label: str, url: str) -> str:
        return self._link(self.text(re.sub(r"[][]", "_", label)), url)

    def own_links(self, links: list[str]) -> str:
        return " · ".join(links)

    def _link(self, label: str, url: str) -> str:
        return f"[{label}]({url.replace('(', '%28').replace(')', '%29')})"


class FencedMarkdown(Markdown):
    """For Feishu and Telegram, say, which have code blocks and no tables."""

    fences = True
    newline = "\n"


class Discord(FencedMarkdown):
    """It finds these two anywhere, even at the start of a longer word."""

    _EVERYONE = re.compile(r"@(?=everyone|here)")

    def text(self, text: str) -> str:
        return self._EVERYONE.sub(AT, super().text(text))

    def code_block(self, code: str) -> str:
        return self._EVERYONE.sub(AT, super().code_block(code))

    def link(self, url: str, shown: str) -> str:
        return self._EVERYONE.sub("%40", super().link(url, shown))


class Mrkdwn(Plain):
    """Slack's. Every mention and link starts with a `<`, which has an escape."""

    marks: ClassVar[Mapping[str, str]] = {"strong": "*", "em": "_", "s": "~"}
    badges: ClassVar[Mapping[str, str]] = {"critical": "🔴 ", "warning": "🟠 ", "info": "🔵 "}
    bullet = "• "
    rule = "———"
    fences = True
    indents_quotes = False

    def text(self, text: str) -> str:
        return _entities(defuse_mentions(restore_tags(text))).replace("`", _BACKTICK)

    def code(self, code: str) -> str:
        if len(code) > LONGEST_SPAN:
            return f"`{self.text(code)}`"
        return super().code(code.replace("`", _BACKTICK))

    def code_block(self, code: str) -> str:
        code = re.sub(r"@(?=(?:here|channel|everyone)\b)", AT, restore(code), flags=re.IGNORECASE)
        return _entities(code).replace(FENCE, _BACKTICK * 3)

    def link(self, url: str, shown: str) -> str:
        return f"<{_entities(url)}>" if shown == url else f"<{_entities(url)}|{shown}>"

    def own_link(self, label: str, url: str) -> str:
        return f"*<{_entities(url)}|{self.text(label)}>*"

    def own_links(self, links: list[str]) -> str:
        return "  ·  ".join(links)


def _entities(text: str) -> str:
    return html.escape(text, quote=False)
