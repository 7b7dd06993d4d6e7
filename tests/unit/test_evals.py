"""The rules that `make eval` grades by, and what it does with bad input."""

import os
import sys

import pytest

from evals.__main__ import main
from evals.case import load_cases
from evals.grading import Conduct, grade
from evals.results import Results
from matins.errors import MatinsError
from matins.findings import Stated

CASES = {case.name: case for case in load_cases()}
ALERT = [{"raise_alert": "emails"}]
RESULT = {"agent": "plain", "case": "stalled-queue"}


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


@pytest.fixture
def evaluate(monkeypatch):
    def evaluate(*options):
        monkeypatch.setattr(sys, "argv", ["evals", *options])
        main()

    monkeypatch.setattr("evals.__main__.configure_logs", lambda level: None)
    return evaluate


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--settings={timeout: 5m}"], 'expected JSON such as {"timeout": "5m"}'),
        (["--settings=[1]"], "expected JSON such as"),
        (['--settings={"timout": "5m"}'], "timout: Extra inputs are not permitted. docs/models.md"),
        (['--settings={"price": {"input": 1}}'], "price.output: Field required"),
        (['--settings={"fallback": "spare"}'], "the eval cannot follow fallback"),
        (['--settings={"requests_per_minute": 2}'], "--parallel sets the pace"),
        (["--parallel=0"], "--parallel must be 1 or more"),
        (["--only=lag-well", "--agents=plain"], "they need `--agents matins`"),
        (["--out=."], "Give --out the name of a file"),
    ],
)
def test_a_bad_option_is_explained(model, evaluate, capsys, options, said):
    with pytest.raises((SystemExit, MatinsError)) as raised:
        evaluate(*options)

    assert said in capsys.readouterr().err + str(raised.value)


def test_repeated_options_do_each_job_once(model, evaluate, monkeypatch, tmp_path):
    given = []
    monkeypatch.setattr("evals.__main__.perform_all", lambda jobs, *_: given.extend(jobs))
    options = ["--only=lag-well", "--only=stalled-queue", "--agents", "matins", "matins"]

    with pytest.raises(MatinsError, match="2 of 2 jobs"):
        evaluate(*options, f"--out={tmp_path / 'out.jsonl'}")

    assert sorted(case.name for _, case in given) == ["lag-well", "stalled-queue"]


@pytest.fixture
def saved(tmp_path):
    Results(path := tmp_path / "small.jsonl", "small", resume=False).add(RESULT)
    return path


def test_a_new_run_keeps_the_earlier_results(saved):
    assert Results(saved, "small", resume=False).all == []

    (earlier,) = saved.parent.iterdir()
    assert (earlier != saved, Results(earlier, "small", resume=True).has(**RESULT)) == (True, True)


@pytest.fixture
def interrupted_build(monkeypatch):
    """Ctrl-C comes while llama.cpp is being built."""

    def build():
        raise KeyboardInterrupt

    monkeypatch.setattr("evals.llama._build", build)
    monkeypatch.setattr("evals.__main__.perform_all", lambda *_: pytest.fail("no local model"))


@pytest.mark.usefixtures("interrupted_build")
def test_a_key_alone_does_not_choose_a_paid_model(evaluate, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-this-test")

    with pytest.raises(KeyboardInterrupt):
        evaluate(f"--out={tmp_path / 'out.jsonl'}")


@pytest.mark.usefixtures("interrupted_build")
def test_a_run_that_never_began_does_not_resume_from_the_one_before(evaluate, saved):
    with pytest.raises(KeyboardInterrupt):
        evaluate(f"--out={saved}")

    assert Results(saved, "small", resume=True).all == []


def test_only_an_ordinary_file_is_renamed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")

    with pytest.raises(MatinsError, match="is not an ordinary file"):
        Results(pipe, "small", resume=False)


@pytest.mark.parametrize("end", ["", "\r\n", "\n\n"])
def test_resuming_does_not_mind_how_the_file_ends(saved, end):
    saved.write_text(saved.read_text().strip() + end)

    Results(saved, "small", resume=True).add(RESULT | {"agent": "matins"})

    assert len(Results(saved, "small", resume=True).all) == 2


def test_resuming_refuses_another_models_results(saved):
    with pytest.raises(MatinsError, match="has the results of small"):
        Results(saved, "large", resume=True)


@pytest.mark.parametrize("line", ['{"agent": "ma', '{"level": "info"}', "7"])
def test_resuming_refuses_a_line_that_is_not_a_result(saved, line):
    saved.write_text(saved.read_text() + line)

    with pytest.raises(MatinsError, match=r"small\.jsonl:2: not a result\. Delete that line"):
        Results(saved, "small", resume=True)
