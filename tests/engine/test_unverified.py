"""A finding comes with its evidence, and what nothing supports is marked."""

import pytest

from matins.testing import HttpError, call, finish
from tests.support.findings import fire_without_digits, found, told
from tests.support.flows import look

LOOK = call("look", at="db-7 has 714 bad rows")


def says(summary):
    return finish("no-op", findings=[found("db-7", summary=summary)])


WRONG, RIGHT = says("741 rows on db-9 are bad."), says("714 rows are bad.")


@pytest.fixture(autouse=True)
def _no_chance_support(site):
    fire_without_digits(site)


def marks(run):
    return [each.unverified for each in run.findings]


def test_the_message_shows_the_piece_of_a_result_that_has_the_subject(site, room):
    site.job()

    told(site, room, [LOOK, RIGHT])

    assert '\n  > `{"saw": "db-7 has 714 bad rows"' in room.messages[0]["text"]
    assert len(site.model.requests) == 2


def test_a_job_can_keep_evidence_out(site, room):
    site.job(notify={"evidence": False})

    told(site, room, [LOOK, RIGHT])

    assert "bad rows" not in str([room.messages, site.json("findings")])


def test_the_model_is_told_once_and_may_correct_it(site):
    site.job()

    run = site.run([LOOK, WRONG, RIGHT])

    assert "run: 741, db-9." in site.model.requests[-1].results("finish")[0]["error"]
    assert marks(run) == [[]]


@pytest.mark.parametrize(
    ("then", "turns"),
    [
        ([WRONG], 20),
        ([], 2),
        ([finish("no-op")], 20),
        ([finish("no-op", findings=[])], 20),
        ([HttpError(400)], 20),
        (["Prose."] * 3, 20),
        ([LOOK], 3),
    ],
    ids=[
        "insists",
        "has no turn left",
        "leaves them out",
        "drops it",
        "fails",
        "rambles",
        "runs out of turns",
    ],
)
def test_it_is_marked_and_never_held_back(site, room, then, turns):
    site.job(limits={"turns": turns})

    assert told(site, room, [LOOK, WRONG, *then]) == ["+db-7"]

    assert "741 rows on db-9 are bad. *(unverified: 741, db-9)*" in room.messages[0]["text"]
    assert room.said("verdict") == ["no-op"]


def test_a_result_supports_a_number_that_it_has_only_inside_an_id(site):
    """A limit that docs/findings.md states."""
    site.job()
    traced = "00-503e39b9b5d8c344f17c24819a7d741d-bbbbbbbbbbbbbbbb-00"

    assert marks(site.run([LOOK, WRONG, WRONG], traceparent=traced)) == [["db-9"]]


def test_it_is_not_told_again_after_a_crash(site):
    site.job()
    site.model.script = [LOOK, WRONG, WRONG]

    run = site.work(site.claim(site.fire(), after="agent/2.1"))

    assert (marks(run), len(site.model.requests)) == ([["741", "db-9"]], 3)


def test_the_input_and_the_prompt_count_and_memory_and_earlier_findings_do_not(site):
    agent = {"goal": "Over 500 is bad. Was {{ memory.last }}.", "skills": ["look", "read_memory"]}
    site.job(agent=agent, memory={"initial": {"last": 321}}, limits={"turns": 3})
    site.run([call("look"), finish("no-op", findings=[found("host-88")])])
    claim = says("Over 500 in eu-2, up from 321 on host-88.")

    run = site.run([LOOK, call("read_memory"), claim], input={"region": "eu-2"})

    assert marks(run) == [["321", "host-88"]]


def test_an_earlier_steps_result_is_evidence_for_an_agent(site):
    check = look("check") | {"with": LOOK.arguments}
    site.job(steps=[check, {"id": "judge", "agent": {"goal": "Judge."}}])

    (finding,) = site.run([RIGHT]).findings

    assert (finding.unverified, "714 bad rows" in finding.evidence) == ([], True)
