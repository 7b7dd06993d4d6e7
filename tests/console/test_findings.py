"""Findings and files through a message's links, the API and the metrics."""

import re

import pytest

from matins.operations import access
from matins.testing import call, finish
from tests.support.findings import found, id_of, states, stating, told

TWO = stating(found("<b>db</b>", "critical"), "api")


@pytest.fixture
def settings(settings):
    return settings.replace(console_url="http://testserver", link_secret="sixteen letters or more")


@pytest.fixture
def message(site, room):
    site.job()
    told(site, room, TWO)
    return room.messages[0]


def ticked(page):
    return dict.fromkeys(re.findall(r'type="\w+" name="([\w-]+)" checked', page.text), "on")


def test_opening_a_link_changes_nothing_and_posting_acknowledges(site, visitor, message):
    client, url = visitor(), message["acknowledge_url"]

    page = client.get(url)
    assert ("&lt;b&gt;db" in page.text, "<b>" in page.text) == (True, False)
    assert set(states(site).values()) == {"open"}
    assert client.post(url, data={"name": "Ann"}).status_code == 400
    client.post(url, data={id_of(site, "api"): "on", "name": "Ann"})

    assert states(site) == {"<b>db</b>": "open", "api": "acknowledged"}
    assert site.json("audit")[0]["actor"] == "Ann (by a link sent to ops)"
    client.post(url, data=ticked(client.get(url)))
    assert client.get(url).status_code == 409
    assert url.rpartition("/")[2] not in str(site.db.values("SELECT t::text FROM outbox t"))


def test_a_link_mutes_only_its_own_findings_and_not_for_ever(site, room, visitor, message):
    told(site, room, stating(found("<b>db</b>", "critical"), "api", "other"))
    client, url = visitor(), message["mute_url"]
    form = ticked(client.get(url)) | {id_of(site, "other"): "on"}

    assert client.post(url, data=form | {"for": "3650d"}).status_code == 400
    assert "Muted for 8 hours" in client.post(url, data=form | {"for": "8h"}).text

    assert states(site) == {"<b>db</b>": "muted", "api": "muted", "other": "open"}


def test_a_link_is_good_for_one_purpose_and_for_a_week(site, visitor, clock, message):
    client, url = visitor(), message["mute_url"]

    assert client.get(url[:-2]).status_code == 404
    assert client.get(url.replace("/findings/", "/files/")).status_code == 404
    assert client.get(url.replace("/findings/", "/")).status_code == 404
    clock.advance("8d")
    assert client.get(url).status_code == 410


def test_a_resolution_has_no_links(site, room, message):
    told(site, room, stating())

    assert "mute_url" not in room.messages[1]


def test_a_file_is_downloaded_and_never_shown(site, room, visitor):
    site.write(
        "skills/pages.py",
        """
        from matins import File, skill

        @skill.read
        def page():
            return File('é "x".html', "<script>1</script>")
        """,
    )
    site.job(notify={"when": "always"})
    told(site, room, [call("page"), finish("no-op")])
    client, (file,) = visitor(), room.messages[0]["files"]
    token = {"Authorization": f"Bearer {access.create_token(site.app, 'v', 'viewer', by='me')}"}
    by_api = f"/api/runs/{site.runs()[0].id}/files/{file['name']}"

    for response in (client.get(file["url"]), client.get(by_api, headers=token)):
        assert response.text == "<script>1</script>"
        assert (
            response.headers["content-disposition"]
            == "attachment; filename*=utf-8''%C3%A9%20%22x%22.html"
        )
        assert "sandbox" in response.headers["content-security-policy"]
    assert client.get(by_api).status_code == 401


def test_the_api_and_the_metrics(site, visitor, message):
    client, id = visitor(), id_of(site, "api")
    client.headers["Authorization"] = (
        f"Bearer {access.create_token(site.app, 'ann', 'admin', by='me')}"
    )

    assert client.get("/api/findings?job=job").json() == site.json("findings")
    assert client.post(f"/api/findings/{id}/ack").json()["handled_by"] == "ann"
    metrics = client.get("/metrics").text
    assert 'matins_findings{job="job",severity="critical",state="open"} 1.0' in metrics
    assert 'matins_findings{job="job",severity="warning",state="acknowledged"} 1.0' in metrics

    for path in (f"findings/{id}", "jobs/job"):
        assert client.post(f"/api/{path}/mute", json={"for": "1h"}).json()["muted_until"]
        assert states(site)["api"] == "muted"
        assert client.post(f"/api/{path}/unmute").json()["muted_until"] is None
    assert client.post("/api/jobs/job/pause", json={"for": "1h"}).json()["switches"][0]["until"]
    client.post(f"/api/findings/{id}/ack", json={"resolve": True})
    assert client.post(f"/api/findings/{id}/ack").status_code == 409
    assert [len(client.get(f"/api/findings?all={all}").json()) for all in (0, 1)] == [1, 2]
