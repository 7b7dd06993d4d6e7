"""Each service's format: links survive, and mentions cannot."""

import html
import re
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from matins.notify.channels.base import texts
from matins.notify.formats.html import write_html
from matins.notify.formats.splitting import json_bytes
from matins.notify.formats.styles import ChatText, Discord, FencedMarkdown, Markdown, Mrkdwn, Plain
from matins.notify.formats.writer import write
from matins.notify.text import defuse
from tests.support.services import APPROVE, attachment, parcel

STYLES = [Plain(), ChatText(), Markdown(), FencedMarkdown(), Discord(), Mrkdwn()]
PIECES = [
    *"<>!@#[]()`*_\\|:/ \na",
    *("**", "```", "\n\n", "- ", "> ", "](", "![", "]: ", "\n|-|-|\n", "\uff20", "\uff1c"),
    *("&lt;", "&gt;", "&#64;", "&#33;", "&amp;", "&#91;", "&#96;"),
    *("here", "everyone", "channel", "all", "U123", "at id=all", "img src=x", "subteam^S1"),
    *("https://x.example/", "[Approve]", "(https://x.example/)", "<https://x.example/_a>"),
    *("<!here>", "@everyone", "<@U123>", "(!here)", "javascript:x", "<at id=all>", "a@b.example"),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
TABLE = "| Customer | Missing |\n|---|--:|\n| acme | 714 |\n| 北京 | 2 |"


def stored(headline, details):
    """Values that touch, and values as the default template sets them."""
    touching = parcel(headline, details, template="{{ headline }}{{ details }}.").text
    return [touching.replace("![", "! ["), parcel(headline, details).text]


@given(hostile)
@settings(max_examples=500)
def test_defusing_twice_changes_nothing(text):
    assert defuse(defuse(text)) == defuse(text)


@given(hostile, hostile)
@settings(max_examples=400)
def test_slack_gets_no_mention_and_no_link_but_an_address(headline, details):
    for text in stored(headline, details):
        for markup in re.findall(r"<([^>]*)", write(text, Mrkdwn())):
            url, _, label = html.unescape(markup).partition("|")
            assert url.startswith(("https://", "mailto:"))
            assert label in ("", urlsplit(url).hostname, urlsplit(url).path)


@given(hostile, hostile)
@settings(max_examples=400)
def test_a_bot_gets_no_mention_image_or_link_but_an_address(headline, details):
    for text in stored(headline, details):
        for style in (ChatText(), Markdown(), Discord()):
            written = write(text, style)
            assert not re.search(
                r"<[!@#]|<at\b|@(everyone|here)\b|(?<!\w)@all\b(?![.-]\w)", written
            )
            page = MarkdownIt().render(written)
            assert "<img" not in page
            for url, label in re.findall(r'<a href="([^"]*)"[^>]*>(.*?)</a>', page):
                assert label in html.unescape(url) or ":" not in url


@given(hostile, hostile)
@settings(max_examples=300)
def test_html_has_only_known_tags_and_links_that_show_their_address(headline, details):
    known = "p|h3|ul|ol|li|blockquote|table|thead|tbody|tr|th|td|hr|br|code|pre|a|strong|em|s"
    for text in stored(headline, details):
        for for_mail in (True, False):
            page = write_html(text, for_mail=for_mail)
            assert not re.search(rf"<(?!/?({known})[ >])", page)
            for url, label in re.findall(r'<a href="([^"]*)"[^>]*>(.*?)</a>', page):
                assert url.startswith(("https://", "mailto:"))
                assert label in url


segments = st.sampled_from(["@user", "a_b", "__init__.py", "~me", "a%20b", "@1.5,-2z", "v1.2", "x"])
urls = st.builds(
    lambda path, query: f"https://medium.com/{'/'.join(path)}{query}",
    st.lists(segments, min_size=1, max_size=3),
    st.sampled_from(["", "?a=1&copy=2", "?to=a@b.com", "#top"]),
)


@given(urls, st.sampled_from(["{}", "See {}.", "({})", "[docs]({})", "<{}>", "- **{}**", "见{}。"]))
def test_no_ordinary_link_is_damaged(url, around):
    text = defuse(around.format(url))

    assert url in text
    assert f'href="{html.escape(url)}"' in write_html(text, for_mail=True)
    assert re.search(f"<{re.escape(html.escape(url))}[|>]", write(text, Mrkdwn()))
    assert all(url in write(text, style) for style in (Plain(), ChatText(), Markdown()))


@pytest.mark.parametrize("style", STYLES, ids=lambda style: type(style).__name__)
@pytest.mark.parametrize(
    "text",
    ["a@b.com", "a < b", "`a < b`", "`List<T>`", "3 @ $5", "__init__.py", "[error]: timeout"],
)
def test_ordinary_text_is_left_alone(style, text):
    assert html.unescape(write(defuse(text), style)) == text


@pytest.mark.parametrize("style", [Plain(), Markdown(), Mrkdwn()])
def test_an_at_sign_in_code_is_left_alone(style):
    assert write(defuse("`@property`"), style) == "`@property`"


@pytest.mark.parametrize(
    ("style", "mention"),
    [
        (Mrkdwn(), "<!subteam^S1> <@U123> <https://wiki.example|Runbook>"),
        (FencedMarkdown(), "<at id=all></at>"),
        (Markdown(), '<@ann> <font color="warning">now</font> @13800000000'),
        (Discord(), "@everyone <@&123>"),
    ],
)
def test_a_template_can_mention_people_and_its_values_cannot(style, mention):
    text = write(parcel(mention, template=mention + " {{ headline }}").text, style)

    assert text.startswith(mention)
    assert not any(word in text.removeprefix(mention) for word in re.findall(r"[<@]\S+", mention))


def test_what_an_earlier_release_stored_is_repaired_and_defused():
    text = "https://medium.com/\uff20user <\\!channel> [x](!here)"

    assert write(text, Mrkdwn()) == "<https://medium.com/@user> &lt;!channel&gt; [x](!here)"


@pytest.mark.parametrize("text", ["<a@everyone>", "<https://u:pw@ann>", "https://u:pw@ann"])
def test_defusing_or_masking_an_address_makes_no_tag_or_mention(text):
    markdown = parcel("x", text).text

    assert "@" not in write(markdown, Mrkdwn())
    assert not re.search("<(https|a\uff20)", write_html(markdown, for_mail=False))


def test_an_address_that_hides_its_host_shows_only_the_host():
    text = write(defuse("https://matins.example@elsewhere.example/answers/x"), Mrkdwn())

    assert text.endswith("|elsewhere.example>")


@pytest.mark.parametrize("style", [Mrkdwn(), FencedMarkdown()])
def test_a_narrow_table_is_aligned(style):
    assert write(TABLE, style).splitlines() == [
        "```",
        "Customer  Missing",
        "--------  -------",
        "acme      714",
        "北京      2",
        "```",
    ]


def test_a_table_with_a_link_becomes_a_list():
    text = write(TABLE.replace("714", "https://x.example/714"), Mrkdwn())

    assert text.splitlines()[0] == "• Customer: *acme* · Missing: <https://x.example/714>"


@given(
    st.lists(
        st.sampled_from(
            ["word ", "满" * 40, "\n\n", "https://x.example/a?b=1&c=2 ", "\n```\n", "`a b` ", "\n"]
        ),
        max_size=30,
    ),
    st.integers(1, 40),
)
def test_parts_fit_and_keep_links_and_code_whole(words, times):
    files = [attachment(url=f"https://matins.example/files/{'t' * 150}")] * 10
    message = parcel("Long.", "".join(words) * times, actions=[APPROVE], files=files)

    parts = texts(message, Mrkdwn(), 1000)

    for part in parts:
        assert json_bytes(part) <= 1000
        assert part.count("<") == part.count(">")
        assert part.count("```") % 2 == part.count("`") % 2 == 0
    assert APPROVE.url in parts[-1]
    assert "".join(parts).count("|Download>") == 10


@pytest.mark.parametrize("unit", ["*a ", "> ", "- ", "**a *"])
def test_deep_nesting_is_still_written(unit):
    text = parcel("Deep.", unit * 2000 + "b" + unit[::-1] * 2000).text

    assert "Deep." in write(text, Mrkdwn())
    assert "Deep." in write_html(text, for_mail=True)


@pytest.mark.parametrize(
    ("headline", "scope", "title"),
    [
        ("Disk **full**.", None, "[nightly] Disk full."),
        ("Disk full.", "acme", "[nightly] acme: Disk full."),
        ("acme: Disk full.", "acme", "[nightly] acme: Disk full."),
        ("nightly is overdue", None, "nightly is overdue"),
        (
            "[Approve](https://x.example)",
            "@all",
            "[nightly] \uff20all: Approve (https://x.example)",
        ),
    ],
)
def test_a_title_names_the_job_and_the_scope_once(headline, scope, title):
    assert parcel(headline, scope=scope).title == title


def test_a_file_is_linked_or_else_named_with_the_command_that_gets_it():
    files = [attachment("<!here>`](x).csv", url="https://m.example/files/t"), attachment()]
    message = parcel(files=files)

    (text,) = texts(message, Mrkdwn(), 3000)
    (digest,) = texts(replace(message, body={**message.body, "run": None}), Mrkdwn(), 3000)

    assert text.splitlines()[-2:] == [
        "• `__here___(x).csv` (5 bytes) *<https://m.example/files/t|Download>*",
        "• `orders.csv` (5 bytes): `matins files 9f8e7d6c` gets it",
    ]
    assert "`matins files RUN`" in digest
