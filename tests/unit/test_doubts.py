"""A job file that is valid, and may not mean what its author thinks."""

import re

import pytest

from matins.settings import Settings
from matins_worker.check import check_workspace

GOOD = "owner: sre@example.com\nagent:\n  goal: Look.\n"
_ABOUT_SET_UP = re.compile("no channel|no model")


@pytest.fixture
def check(tmp_path):
    def check(extra, **files):
        for name, text in ({"jobs/a.yaml": GOOD + extra} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        found = check_workspace(Settings(workspace=tmp_path))
        about_jobs = [warning for warning in found.warnings if not _ABOUT_SET_UP.search(warning)]
        return [*map(str, found.problems)], about_jobs

    return check


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ("  role: Post in #ops but never delete.", "4: this value ends at 'Post in', since #ops"),
        ("  role: Count ${#files[@]}, then ${#}.", "4: from ${#files[@]}, then ${ to the next"),
        ("  role: Deploy to ${STAGE}.", "4: ${STAGE} stays as text"),
        ("memory:\n  initial: {alerted: no}", "5: no is read as text, which is always true"),
        ("memory:\n  initial: {zip: 01234}", "5: 01234 is read as the number 1234"),
        ("memory:\n  initial: {version: 1.10}", "5: 1.10 is read as the number 1.1"),
        ("key: \uff5b\uff5b business_date \uff5d\uff5d", "4: \uff5b\uff5b is full-width"),
        ("key: business_date", "4: `key` has no {{ }}"),
        ("triggers:\n  - cron: '*/90 * * * *'", "5: */90 does not mean every 90 minutes"),
        ("timezone: Etc/GMT+8", "4: Etc/GMT+8 is 8 hours behind UTC"),
        ("secrets: [JIRA_TOKNE]", "4: `secrets` names JIRA_TOKNE, which is not set here"),
    ],
)
def test_it_loads_with_a_warning(check, extra, warning):
    problems, warnings = check(extra)

    assert problems == []
    assert warnings[0].startswith("jobs/a.yaml:")
    assert warning in warnings[0]


def test_what_is_plainly_meant_gets_none(check):
    extra = """\
  role: "Post in #ops."  # A comment.
  context: "{% raw %}Count ${#files[@]} in ${STAGE}, then ${#}.{% endraw %}"
limits: {cost: 1.50}
triggers: [{cron: "*/15 * * * *"}]
memory: {initial: {alerted: false, zip: "01234", share: 0.5}}
"""
    assert check(extra) == ([], [])


def test_a_file_that_is_not_read_is_named(check):
    _, warnings = check("", **{"jobs/b.yaml.txt": GOOD, "jobs/team/c.yaml": GOOD})

    assert sorted(warnings) == [
        "jobs/b.yaml.txt is not read: its name must end in .yaml",
        "jobs/team/c.yaml is not read: a job's file goes in jobs/ itself",
    ]


@pytest.mark.parametrize(
    ("extra", "line", "message"),
    [
        ('  role: "Open\nlock: a\nkey: b\n', 4, 'the quote (") that opens here is not closed'),
        ('  role: "Open\nlock: a\nkey: "b"\n', 4, 'the quote (") that opens here is not closed'),
        ("lock\uff1a a\n\nkey: b\n", 4, "full-width colon (\uff1a)"),
        ("  role: Run docker ps --format '{{.Names}}'.", 4, "{% raw %}"),
        ("  role: Count ${#files[@]}.", 4, "{% raw %}"),
        ("timezone: Asia/Beijing", 4, "did you mean 'Asia/Shanghai'?"),
        ("timezone: UTC+8", 4, "did you mean 'Asia/Shanghai'?"),
        ("timezone: GMT-3", 4, "did you mean 'Etc/GMT+3'?"),
        ("timezone: PST", 4, "did you mean 'America/Los_Angeles'?"),
        ("timezone: CST", 4, "did you mean 'Asia/Shanghai' or 'America/Chicago'?"),
    ],
)
def test_a_mistake_is_found_where_it_was_made(check, extra, line, message):
    (problem,), _ = check(extra)

    assert problem.startswith(f"jobs/a.yaml:{line}: ")
    assert message in problem


def test_a_repeated_id_and_a_mistake_in_a_prompt_have_their_own_lines(check):
    steps = "owner: sre\nsteps:\n  - {id: a, rule: true}\n  - {id: b, rule: true}\n"
    files = {"jobs/b.yaml": steps + "  - {id: a, rule: true}\n", "prompts/p.md": "A\n\n{{ inptu }}"}

    problems, _ = check("  role: {file: prompts/p.md}", **files)

    assert sorted(problem.partition(" ")[0] for problem in problems) == [
        "jobs/b.yaml:5:",
        "prompts/p.md:3:",
    ]
