"""Signing in through an OpenID Connect provider that runs here."""

from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from oidc_provider_mock import User, run_server_in_thread

from matins.app_context import AppContext
from matins.embedded.servers import free_port
from matins.errors import MatinsError
from matins.operations import access
from matins_console.app import create_app
from tests.console.conftest import Visitor
from tests.console.support import words

PEOPLE = {
    "ann": {"email": "ann@example.com", "groups": ["staff", "sre"]},
    "bob": {"email": "bob@example.com", "groups": "on call"},
    "cy": {"email": "cy@example.com", "groups": ["staff"]},
    "dee": {"email": "dee@example.com", "groups": ["sales"]},
    "eve": {"email": "ann@example.com", "email_verified": False, "groups": ["sre"]},
    "fay": {"groups": ["sre"]},
    "gil": {"email": "ann (by a link sent to ops)", "groups": ["sre"]},
}


@pytest.fixture(scope="module")
def issuer():
    people = [User(sub=name, claims=claims) for name, claims in PEOPLE.items()]
    with run_server_in_thread(user_claims=people, require_nonce=True) as server:
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def consoles(site, issuer):
    with ExitStack() as stack:

        def console(**changes):
            settings = site.settings.replace(
                **{
                    "console_url": "http://testserver",
                    "link_secret": "a secret of the links",
                    "oidc_issuer": issuer,
                    "oidc_client_id": "matins",
                    "oidc_client_secret": "a secret of the client",
                    "oidc_admins": "sre",
                    "oidc_approvers": "leads, on call",
                    "oidc_viewers": "staff",
                }
                | changes
            )
            app = stack.enter_context(AppContext(settings))
            return stack.enter_context(Visitor(create_app(app)))

        yield console


def way_back(console, person, onward="/", **choice):
    """Where the provider sends the browser, once this person has signed in there."""
    away = console.get("/sign-in/sso", params={"onward": onward}, follow_redirects=False)
    assert parse_qs(urlsplit(away.headers["location"]).query)["code_challenge_method"] == ["S256"]
    return httpx2.post(away.headers["location"], data={"sub": person} | choice).headers["location"]


@pytest.mark.parametrize(
    ("person", "role"), [("ann", "admin"), ("bob", "approver"), ("cy", "viewer")]
)
def test_a_person_gets_the_highest_role_of_their_groups(consoles, person, role):
    console = consoles()
    assert "/sign-in/sso?onward=%2Fruns%3Fq%3Da" in console.get("/runs?q=a").text

    page = console.get(way_back(console, person, "/runs?q=a"))

    assert (page.url.path, f"{person}@example.com · {role}" in page.text) == ("/runs", True)


@pytest.mark.parametrize(
    ("person", "why"),
    [
        ("dee", "dee@example.com is in no group that has a role here. The provider sent: sales."),
        ("eve", "has not verified ann@example.com"),
        ("fay", "did not send your `email`"),
        ("gil", "cannot be a name here"),
    ],
)
def test_anyone_else_is_told_why_not(consoles, person, why):
    console = consoles()

    page = console.get(way_back(console, person))

    assert (page.status_code, why in words(page), console.get("/").status_code) == (403, True, 401)


def test_the_name_is_what_approvers_and_the_audit_log_go_by_until_it_is_revoked(site, consoles):
    asks = {"message": "Go?", "approvers": ["Bob@example.com"]}
    site.job(steps=[{"id": "ok", "approval": asks}])
    run, ann, bob = site.run([]), consoles(), consoles()
    (question,) = site.json("show", run.id)["questions"]
    ann.get(way_back(ann, "ann")), bob.get(way_back(bob, "bob"))

    pages = [each.act(f"/runs/{run.id}", "approve", question=question["id"]) for each in (ann, bob)]

    assert [page.status_code for page in pages] == [403, 200]
    assert site.json("audit")[0]["actor"] == "bob@example.com"
    site.json("tokens", "revoke", "bob@example.com")
    assert [each.get("/").status_code for each in (ann, bob)] == [200, 401]
    token = access.create_token(site.app, "robot", "viewer", by="me")
    assert bob.post("/sign-in", data={"token": token}).status_code == 200


def test_any_console_can_finish_it_but_only_once_and_for_the_browser_that_began_it(consoles):
    first, second, stranger = consoles(), consoles(), consoles()
    back = way_back(first, "ann", onward="//example.com")
    second.cookies = first.cookies

    assert stranger.get(back).status_code == 401
    assert second.get(back, follow_redirects=False).headers["location"] == "/"
    assert first.get(back).status_code == 401


def test_a_refusal_or_an_outage_at_the_provider_leaves_the_token_form(consoles):
    console, cut_off = consoles(), consoles(oidc_issuer=f"http://127.0.0.1:{free_port()}")

    pages = [console.get(way_back(console, "ann", action="deny")), cut_off.get("/sign-in/sso")]

    assert [(p.status_code, 'name="token"' in p.text) for p in pages] == [(401, True), (502, True)]


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"console_url": None}, "set MATINS_CONSOLE_URL too"),
        (dict.fromkeys(("oidc_admins", "oidc_approvers", "oidc_viewers"), " "), "name groups"),
        ({"oidc_issuer": None}, "set MATINS_OIDC_ISSUER too"),
        ({"oidc_scopes": "openid,email"}, "have spaces between"),
        ({"console_url": "https://example.com/matins"}, "with no path"),
    ],
)
def test_a_console_does_not_start_half_set_up(consoles, changes, fix):
    with pytest.raises(MatinsError, match=fix):
        consoles(**changes)


def test_a_misspelt_setting_is_named(consoles, monkeypatch):
    monkeypatch.setenv("MATINS_OIDC_ADMIN", "sre")

    with pytest.raises(MatinsError, match="did you mean 'MATINS_OIDC_ADMINS'"):
        consoles()
