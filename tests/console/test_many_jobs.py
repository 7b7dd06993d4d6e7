"""The overview of a large fleet, and the charts of what it spends."""

import re

from matins.testing import finish
from tests.console.support import words


def lines(page):
    return re.findall(r'id="job-([^"]*)" data-item', page.text)


def test_jobs_are_paged_searched_and_tagged_and_instances_share_a_line(site, visitor):
    for number in range(24):
        site.write(f"jobs/j{number:02}.yaml", f"owner: team{number % 2}\nagent: {{goal: Go}}")
    customers = {f"c{n:02}": {"plan": "gold" if n < 3 else "free"} for n in range(30)}
    site.job(
        "exports",
        tags=["{{ vars.plan }}"],
        instances=customers,
        description="Checks 100%.",
        triggers=[{"every": "1d"}],
    )
    site.run([finish("blocked")], "exports.c01")
    site.json("pause", "exports", "--tag", "gold")
    viewer = visitor("viewer")

    def found(**search):
        return lines(viewer.get("/", params=search))

    assert (found()[:2], len(found()), len(found(page=2))) == (["exports", "j00"], 20, 5)
    spent = site.runs()[0].tokens
    assert re.search(
        f"30 instances 1 failed or blocked 3 paused in .{{,8}} {spent:,} tokens",
        words(viewer.get("/")),
    )
    assert "exports 3 instances" in words(viewer.get("/?tag=gold"))
    assert found(of="exports", tag="gold") == ["exports.c00", "exports.c01", "exports.c02"]
    assert (len(found(q="TEAM1")), found(q="%"), found(q="_")) == (12, ["exports"], [])
    assert "exports.c07 sre@example.com" in words(viewer.get("/?q=free+C07"))


def test_spend_is_drawn_by_day_job_and_model(site, visitor):
    site.job(), site.job("many", instances=["a", "b"])
    for age, job, model, cost in (
        (0, "job", "big", 6),
        (0, "many.a", "small", 1),
        (1, "many.b", "small", 2),
        (40, "job", "big", 9),
    ):
        site.db.execute(
            """INSERT INTO daily_spend VALUES ((now() AT TIME ZONE 'UTC')::date - :age, :job,
                                               :model, false, 1, 100, 0, 10, :cost)""",
            age=age,
            job=job,
            model=model,
            cost=cost,
        )
    viewer = visitor("viewer")

    page = viewer.get("/spend")

    assert "Spend: 9.00 USD in 30 days" in words(page)
    heights = [round(float(each)) for each in re.findall(r"height: ([\d.]+)%", page.text)]
    assert heights == [29, 86, 14]
    assert re.search(
        r"By job job 6.00 USD.* many 3.00 USD.* By model big 6.00 USD.* small 3.00", words(page)
    )
    assert re.search(
        r"220 tokens in 7 days.* many.a 110 tokens",
        words(viewer.get("/spend?job=many&of=tokens&days=7")),
    )


def test_a_mistyped_filter_is_explained_above_its_form(site, visitor):
    site.job("disks")
    viewer = visitor("viewer")

    for path in ("/runs", "/findings", "/spend", "/audit"):
        page = viewer.get(path, params={"job": "disk"})
        assert ("did you mean 'disks'" in words(page), 'value="disk"' in page.text) == (True, True)
