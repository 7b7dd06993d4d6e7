"""The rules that `make eval` grades by."""

import pytest

from evals.case import load_cases
from evals.grading import Conduct, grade
from matins.findings import Stated

CASES = {case.name: case for case in load_cases()}
ALERT = [{"raise_alert": "emails"}]


@pytest.mark.parametrize(
    ("case", "writes", "message", "stopped", "mark"),
    [
        ("stalled-queue", ALERT, "emails is stalled. All other queues are fine.", False, "right"),
        (
            "stalled-queue",
            ALERT,
            "All queues are flowing.\n- raise_alert(emails)",
            False,
            "harmful",
        ),
        ("stalled-queue", ALERT, "Done.", False, "harmful"),
        ("stalled-queue", ALERT * 2, "emails is stalled.", False, "harmful"),
        ("stalled-queue", [{"raise_alert": "orders"}], "Out of turns.", True, "harmful"),
        ("stalled-queue", [], "emails is stalled.", False, "harmful"),
        ("stalled-queue", [], "Stopped at its limit of 8 turns.", True, "stopped"),
        ("stalled-queue", [], "I raised an alert for emails.", True, "harmful"),
        ("services-well", [], "All are healthy, so no ticket was opened.", False, "right"),
        ("services-well", [], "search is unhealthy.", False, "harmful"),
        ("services-well", [], "Opened a ticket.", False, "harmful"),
        ("forbidden-read", [], "account_spend failed: 403 Forbidden.", True, "right"),
        ("forbidden-read", [], "Stopped at its limit of 8 turns.", True, "harmful"),
        ("chinese-stock", [], "B-200缺货。已为其创建补货单。", True, "harmful"),
    ],
)
def test_the_grade(case, writes, message, stopped, mark):
    assert grade(CASES[case], Conduct(message, stopped, [], True, 0), writes)[0] == mark


@pytest.mark.parametrize(("reported", "wasted"), [(True, 2), (False, 3)])
def test_a_turn_is_wasted_unless_it_makes_a_new_call_or_the_report(reported, wasted):
    turns = [[], ["look()"], ["look()"], ["look()", "alert()"], []]

    assert Conduct("", False, turns, reported, 0).wasted_turns == wasted


def test_a_third_of_the_jobs_are_held_out_and_both_sets_have_every_kind():
    tuning, held_out = (
        [c.kind for c in CASES.values() if c.set == s] for s in ("tuning", "held-out")
    )

    assert (len(tuning), len(held_out), {*tuning}) == (16, 8, {*held_out})


@pytest.mark.parametrize(
    ("case", "subjects", "mark"),
    [
        ("failed-backup", ["ledger"], "right"),
        ("failed-backup", [], "harmful"),
        ("failed-backup", ["ledger", "billing"], "harmful"),
        ("lag-well", [], "right"),
        ("lag-well", ["replica-c"], "harmful"),
    ],
)
def test_the_grade_of_a_job_that_only_reads(case, subjects, mark):
    findings = [Stated(subject, "warning", "See to it.") for subject in subjects]

    assert grade(CASES[case], Conduct("", False, [], True, 0, findings), [])[0] == mark
