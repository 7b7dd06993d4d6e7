import asyncio
import gzip
import socket
import ssl
import subprocess

import pytest

from matins import Context, SkillError
from matins.definitions.everyday import Web
from matins.testing import call
from matins_worker.skills.everyday import web
from matins_worker.skills.everyday.fetching import allowed_url
from tests.support.everyday import Pages, results

RSS = """<?xml version="1.0"?><rss version="2.0"><channel><title>News &amp; notes</title>
<item><guid isPermaLink="false">17</guid><title>Older</title><link>/older</link>
  <pubDate>Mon, 04 Jan 2027 09:00:00 +0100</pubDate>
  <description><![CDATA[<p>One &amp; t<b>w</b>o</p><p>three</p><script>x()</script>]]></description>
</item>
<item><title>Newer</title><link>https://example.com/status</link>
  <pubDate>Tue, 05 Jan 2027 09:00:00 GMT</pubDate><description>{long}</description></item>
<item><title>Oldest</title><link>https://example.com/status</link>
  <pubDate>Sun, 03 Jan 2027 09:00:00 GMT</pubDate></item>
</channel></rss>""".replace("{long}", "word " * 1000)
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><title>Releases</title>
<entry><id>tag:example.com,2027:v2</id><title>a &lt; b</title>
<updated>2027-01-04T09:00:00Z</updated><content type="html">&lt;p&gt;Out.&lt;/p&gt;</content>
</entry></feed>"""


@pytest.fixture
def pages():
    with Pages() as pages:
        yield pages


def test_a_page_is_read_as_text(site, pages):
    site.config(skills={"web": {"hosts": [pages.place]}})
    html = "<html><head><title>Café</title></head><body><p>Très bien.</p><script>x()</script>"
    page = pages.add("/", html.encode("latin-1"), "text/html; charset=iso-8859-1")
    urls = (
        pages.add("/moved", status=302, Location="/"),
        page,
        pages.add("/json", '{"up":  true}', "application/json"),
        pages.add("/image", b"\x89PNG\0", "image/png"),
        pages.add("/bomb", gzip.compress(b"zero " * 4_000_000), Content_Encoding="gzip"),
        pages.add("/endless", iter(lambda: b"more " * 100_000, None)),
    )

    moved, direct, json, image, *huge = results(site, *(call("fetch_page", url=u) for u in urls))

    assert moved == direct
    assert direct == {
        **{"url": page, "ok": True, "status": 200, "error": None, "content_type": "text/html"},
        **{"title": "Café", "text": "Très bien.", "truncated": False},
    }
    assert (json["text"], image["text"]) == ('{"up":  true}', "")
    assert [(each["truncated"], len(each["text"])) for each in huge] == [(True, 19_999)] * 2
    assert f"Allowed hosts: {pages.place}." in str(site.model.requests[0].body["tools"])


def test_a_banner_is_kept_unless_only_the_article_is_wanted(pages):
    story = "Nothing was reported on Monday, in any of the regions that we serve. " * 5
    html = (
        f"\ufeff<body><header><div>Partial outage</div></header><main><p>{story}</p></main></body>"
    )
    fetch_page, _ = web.skills([pages.place], 10)
    url = pages.add("/", html, "text/html")

    whole, article = (asyncio.run(fetch_page(url, article))["text"] for article in (False, True))

    assert (whole, article) == (f"Partial outage {story.strip()}", story.strip())


def test_a_site_that_is_down_is_a_result(site, pages):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        site.config(skills={"web": {"hosts": [pages.place, closed], "timeout": "1s"}})
        urls = (
            pages.add("/", "<h1>Back soon</h1>", "text/html", status=503),
            f"http://{closed}/",
            pages.add("/slow", pages.drip()),
            pages.add("/loop", status=302, Location="/loop"),
            pages.add("/short", "half", Content_Length="100"),
        )

        found = results(site, *(call("fetch_page", url=url) for url in urls))

    assert [(each["ok"], each["status"], each["error"], each["text"]) for each in found] == [
        (False, 503, None, "Back soon"),
        (False, None, "connection refused", ""),
        (False, None, "timed out", ""),
        (False, None, "too many redirects", ""),
        (False, None, "no complete HTTP response", ""),
    ]


def test_a_certificate_is_verified(site, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    subprocess.run(f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with Pages(tls) as pages:
        site.config(skills={"web": {"hosts": [pages.place]}})
        fetch = call("fetch_page", url=pages.add("/", "up"))
        (unknown,) = results(site, fetch)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        site.config(skills={"web": {"hosts": [pages.place], "timeout": "9s"}})  # For a new host.
        (trusted,) = results(site, fetch)

    assert unknown["error"].startswith("bad TLS certificate: self")
    assert trusted["text"] == "up"


def test_a_host_that_is_not_allowed_gets_no_request(site, pages):
    site.config(skills={"web": {"hosts": [pages.place]}})
    with Pages() as other:
        redirect = pages.add("/", status=307, Location=other.address)
        urls = (other.address, redirect, f"http://{pages.place}@{other.place}/")

        direct, redirected, disguised, feed = results(
            site, *(call("fetch_page", url=url) for url in urls), call("fetch_feed", url=redirect)
        )

    assert other.requests == []
    assert direct == f"{other.place} is not allowed. skills.web.hosts has: {pages.place}."
    why = f"its redirect was not followed. {direct}"
    assert (redirected["ok"], f"{redirected['error']}.", feed.endswith(why)) == (False, why, True)
    assert "no user name" in disguised


HOSTS = Web(hosts=["Example.com", "*.example.org", "[::1]:81", "bücher.example:443"]).hosts


@pytest.mark.parametrize(
    "url",
    [
        "https://EXAMPLE.com:443/a",
        "http://a.b.example.org",
        "http://[::1]:81",
        "https://bücher.example",
    ],
)
def test_these_are_allowed(url):
    assert allowed_url(url, HOSTS) == url


@pytest.mark.parametrize(
    "url",
    [
        *("https://example.com.", "https://example.com:8443", "http://example.com:443"),
        *("http://example.com:0", "https://www.example.com", "https://example.com.test"),
        *("https://example.org", "https://notexample.org", "https://.example.org"),
        *("https://a.example.org:81", "https://a.test\\.example.org", "http://bücher.example"),
        *("https://a.test#.example.org", "https://u@example.com", "https://ex\u0430mple.com"),
        *("ftp://example.com", "file:///example.com", "example.com", "http://[::1]", "http://["),
    ],
)
def test_look_alikes_are_refused(url):
    with pytest.raises(SkillError):
        allowed_url(url, HOSTS)


def test_a_feed_is_read_as_plain_entries_with_ids(site, pages):
    site.config(skills={"web": {"hosts": [pages.place]}})
    site.write("own.xml", ATOM)
    urls = (
        pages.add("/rss", RSS, "application/rss+xml"),
        pages.add("/atom", ATOM, "text/html"),
        pages.add("/gone", RSS, status=404),
        pages.add("/path", str(site.root / "own.xml")),
        pages.add("/torn", RSS[:70], "text/xml"),
        pages.add("/huge", RSS + " " * (5 << 20)),
    )

    rss, atom, gone, path, torn, huge = results(
        site, *(call("fetch_feed", url=url, only_new=True) for url in urls)
    )

    newer, older, oldest = rss["entries"]
    assert (rss["title"], rss["more_entries"]) == ("News & notes", False)
    assert older == {
        **{"id": f"{urls[0]}#17", "title": "Older", "link": f"{pages.address}/older"},
        **{"published": "2027-01-04T08:00:00Z", "summary": "One & two three"},
    }
    assert newer["id"] != oldest["id"]
    assert newer["summary"] == "word " * 58 + "word..."
    assert atom["entries"] == [
        {"id": "tag:example.com,2027:v2", "title": "a < b", "link": None}
        | {"published": "2027-01-04T09:00:00Z", "summary": "Out."}
    ]
    assert gone.endswith("HTTP 404.")
    assert "is not an RSS or Atom feed" in path
    assert "not well-formed" in torn
    assert "over the limit of 5 MiB" in huge


def test_only_the_entries_that_are_returned_count_as_handled(pages):
    url, handled = pages.add("/rss", RSS), set()
    _, fetch_feed = web.skills([pages.place], 10)

    def unhandled(digests, seconds, limit):
        new = set(digests) - handled
        handled.update(new)
        return list(new)

    def fetch(limit):
        feed = asyncio.run(fetch_feed(Context(_unhandled=unhandled), url, True, limit))
        return [entry["title"] for entry in feed["entries"]], feed["more_entries"]

    assert fetch(2) == (["Newer", "Older"], True)
    assert fetch(2) == ([], False)
    assert fetch(3) == (["Oldest"], False)
