"""No write on a guess, no block without its cause, and no message without its writes."""

import pytest

from matins.testing import call, finish
from matins_worker.agent import toolbox
from matins_worker.check import check_workspace

NOTHING = finish("no-op", "All is well.")
FORBIDDEN = """
from matins import SkillError, skill

@skill.read
def audit(at: str = ""):
    raise SkillError("403 Forbidden")
"""


@pytest.mark.parametrize("before", [[], [call("look", at="elsewhere")]])
def test_a_write_beside_a_required_read_waits_until_its_result_is_seen(site, before):
    site.job(agent={"requires": ["look"]})
    guess = [call("look"), call("ask", text="a guess")]

    run = site.run([*before, guess, call("ask", text="informed"), finish("acted")])

    assert "not yet seen the result of look" in site.model.requests[-1].results("ask")[0]["error"]
    assert [s.arguments["text"] for s in site.steps(run) if s.kind == "write"] == ["informed"]


def test_a_write_that_was_begun_under_looser_rules_is_still_settled(site, monkeypatch):
    site.job(agent={"requires": ["look"]})
    site.model.script = [[call("look"), call("reconcile")], finish("acted")]
    with monkeypatch.context() as released:
        released.setattr(toolbox, "why_no_write", lambda *_: None)
        run = site.claim(site.fire(), during="reconcile")

    assert (site.work(run).verdict, len(site.world.effects)) == ("acted", 1)


@pytest.mark.parametrize(
    ("requires", "then", "reason", "turns"),
    [
        (["audit"], lambda turn: call("audit", at=str(turn)), "missing_evidence", 2),
        (["audit"], lambda turn: NOTHING, "missing_evidence", 2),
        (["audit"], lambda turn: "Let me think.", "bad_output", 4),
        ([], lambda turn: NOTHING, "missing_evidence", 2),
        ([], lambda turn: call("audit", at=str(turn)), "turn_limit", 5),
        ([], lambda turn: finish("blocked", "I am stuck."), "agent", 2),
    ],
)
def test_a_block_begins_with_the_first_real_cause(site, requires, then, reason, turns):
    site.write("skills/forbidden.py", FORBIDDEN)
    site.job(agent={"requires": requires}, limits={"turns": 5})

    run = site.run(lambda request: then(request.turn) if request.turn else call("audit"))

    assert (run.reason, len(site.model.requests)) == (reason, turns)
    assert run.headline.startswith("audit failed: 403 Forbidden. ")
    assert "All is well" not in run.headline


def test_a_failure_that_was_made_good_is_no_cause(site):
    site.job(agent={"requires": ["look"]})
    site.world.faults["look"] = ["raise", None, "raise", None]

    run = site.run([*(call("look", at=str(n)) for n in range(4)), finish("blocked", "Unsure.")])

    assert run.headline == "Unsure."


def test_a_message_lists_the_writes_whatever_the_model_says(site, room):
    site.job()
    text = "`@all` <!here>\n" + "x" * 200

    site.run([call("ask", text="emails"), call("ask", text=text), NOTHING])

    site.deliver()
    (message,) = room.messages
    first, second = (line for line in message["text"].splitlines() if line.startswith("- "))
    assert (first, message["writes"][0]) == ('- `ask(text="emails")`', '`ask(text="emails")`')
    assert (second.count("`"), "@all" in second, "<!" in second) == (2, False, False)
    assert len(second) < 130


def test_an_agents_own_report_lists_them_too(site, room):
    site.job(agent={"skills": ["ask", "notify"]})

    site.run([call("ask", text="a"), call("notify", headline="All is well."), finish("acted")])

    site.deliver()
    assert room.said("headline", "writes") == [("All is well.", ['`ask(text="a")`'])]


def test_the_writes_of_many_items_are_counted(site, room):
    each = {"id": "each", "for_each": str([*range(12)]), "skill": "ask"}
    site.job(steps=[each | {"with": {"text": "item {{ item }}"}}], limits={"writes": 12})

    site.run([])

    site.deliver()
    (writes,) = room.said("writes")
    assert (len(writes), writes[-1]) == (11, "and 2 more")


@pytest.mark.parametrize(("count", "warns"), [(127, False), (128, True)])
def test_check_warns_of_more_tools_than_openai_takes(site, count, warns):
    skills = "".join(f"@skill.read\ndef many{n}(): pass\n" for n in range(count))
    site.write("skills/many.py", f"from matins import skill\n{skills}")
    site.job(agent={"skills": ["many*"]})

    assert any("OpenAI takes 128" in w for w in check_workspace(site.settings).warnings) == warns


def test_an_argument_that_is_named_like_a_secret_is_not_listed(site, room):
    source = "from matins import skill\n@skill.write\ndef enrol(user: str, password: str): pass"
    site.write("skills/users.py", source)
    site.job()

    site.run([call("enrol", user="ann", password="hunter2"), finish("acted")])

    site.deliver()
    assert room.said("writes") == [['`enrol(user="ann", password=[masked secret])`']]


def test_its_own_notes_are_no_evidence(site):
    site.write("skills/forbidden.py", FORBIDDEN)
    site.job(agent={"skills": ["audit", "read_memory"]})

    assert site.run([[call("audit"), call("read_memory")], NOTHING]).reason == "missing_evidence"


def test_a_write_that_was_approved_under_looser_rules_is_still_made(site, monkeypatch):
    site.job(agent={"requires": ["look"], "approval": {"skills": ["ask"]}})
    with monkeypatch.context() as released:
        released.setattr(toolbox, "why_no_write", lambda *_: None)
        run = site.run([[call("look"), call("ask")], finish("acted")])

    site.command("matins", "approve", run.id)

    assert (site.work(run).verdict, len(site.world.effects)) == ("acted", 1)
