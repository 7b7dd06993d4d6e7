"""Putting a question to people, reminding them of it, and taking the first answer."""

import json
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from matins.app_context import AppContext
from matins.db.database import Sql, Transaction
from matins.db.execution import events, runs
from matins.db.execution.runs import Run
from matins.db.system import audit, outbox
from matins.db.workflow import questions
from matins.db.workflow.questions import NewQuestion, Question
from matins.definitions import ladder
from matins.definitions.ladder import Nudge
from matins.definitions.schemas import faults_against
from matins.durations import format_duration
from matins.errors import MatinsError, Outdated, one_line, suggest
from matins.notify.messages import Message, channels_for
from matins.payloads import check_payload
from matins.redaction import redact, redact_data
from matins.runs.family import wake
from matins.runs.transitions import changing

_LONGEST_COMMENT = 2000
_SHOWN_IN_A_MESSAGE = 3000


class AlreadyClosed(Outdated):
    """The question has its answer, or no longer needs one."""


class NotAnApprover(MatinsError):
    """The question is for others to answer."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    approved: bool
    by: str
    comment: str | None = None
    output: Any = None
    choice: int | None = None


def put(tx: Transaction, app: AppContext, run: Run, position: str, new: NewQuestion) -> Question:
    message, details = redact(new.message), new.details and redact(new.details)
    question = questions.add(tx, run, position, replace(new, message=message, details=details))
    at_once = ladder.reached(new.asking, timedelta())
    _announce(tx, app, question, None, at_once, also_first=True)
    _schedule(tx, question, question.asked_at)
    return question


def follow_up(app: AppContext, seen: Question) -> None:
    """Remind, escalate or expire, as is due."""
    with changing(app, runs.get(app.db, seen.run_id)) as (tx, _):
        question, now = questions.get(tx, seen.id), tx.clock()
        if question is None or question.state != "open":
            return
        asking, waited = question.asking, now - question.asked_at
        if ladder.has_lapsed(asking, waited):
            questions.close(tx, question.id, "expired")
            wake(tx, question.run_id, "Its question has expired.")
        elif nudge := ladder.nudge(asking, question.noticed_at - question.asked_at, waited):
            _nudge(tx, app, question, nudge, waited)
        _schedule(tx, question, now)


def answer_run(
    app: AppContext, run_id: str, step: str | None = None, question: str | None = None, **given: Any
) -> Run:
    """`given` are the fields of an Answer. With a `question`'s id, it cannot go to a later one."""
    answered = answer(app, _find_open(app.db, run_id, step, question).id, Answer(**given))
    return runs.get(app.db, answered.root_id)


def _find_open(sql: Sql, run_id: str, step: str | None, id: str | None) -> Question:
    """`step` is a step's id, or one item of it, such as `work[2]`."""
    run = runs.find(sql, run_id)
    asked = questions.of_run(sql, run.id)
    if id is not None and not (asked := [question for question in asked if question.id == id]):
        raise MatinsError(f"run {run.id[:8]} has no question {id!r}; its `questions` has the ids")
    if step is not None:
        names = [question.step for question in asked]
        asked = [q for q in asked if step in (q.step, q.step.partition("[")[0])]
        if names and not asked:
            raise MatinsError(
                f"run {run.id[:8]} has no question at {step!r}; {suggest(step, names)}"
            )
    waiting = [question for question in asked if question.state == "open"]
    if len(waiting) > 1:
        steps = ", ".join(question.step for question in waiting[:12])
        raise MatinsError(f"run {run.id[:8]} has several questions. Choose with --step: {steps}")
    if not (waiting or asked):
        raise MatinsError(f"run {run.id[:8]} is {run.verdict or run.state}, and has asked nothing.")
    return (waiting or asked)[-1]


def answer(app: AppContext, question_id: str, given: Answer) -> Question:
    """The first answer wins. Raises AlreadyClosed for any other."""
    if (seen := questions.get(app.db, question_id)) is None:
        raise AlreadyClosed("That question is no longer on record.")
    comment = redact(given.comment or "").strip() or None
    if len(comment or "") > _LONGEST_COMMENT:
        raise MatinsError(f"the comment is over the limit of {_LONGEST_COMMENT:,} characters")
    with changing(app, runs.get(app.db, seen.run_id)) as (tx, run):
        question = questions.get(tx, question_id) or seen
        require_open(question, tx.clock())
        allowed = ladder.approvers(question.asking, tx.now() - question.asked_at)
        if not ladder.may_answer(given.by, allowed):
            raise NotAnApprover(
                f"{given.by} may not answer this; only {', '.join(allowed or ())} may."
            )
        output = _output(app, question, given) if given.approved else None
        state: questions.State = "approved" if given.approved else "rejected"
        questions.close(tx, question.id, state, by=given.by, comment=comment, output=output)
        note = question.step + (f": {comment}" if comment else "")
        events.add(tx, run.root_id, state, given.by, note)
        for_the_record = _for_the_record(question, output, comment)
        action = "approve" if given.approved else "reject"
        audit.add(tx, given.by, action, run.job, run_id=run.root_id, note=for_the_record)
        wake(tx, run.id, "Its question has been answered.")
    return replace(question, state=state, decided_by=given.by, comment=comment, output=output)


def _for_the_record(question: Question, output: Any, comment: str | None) -> str:
    """The audit log outlasts the run, and is never pruned."""
    answer = None if output is None else json.dumps(output, ensure_ascii=False)
    parts = {question.step: question.message, "About": question.details, "Answer": answer}
    lines = (f"{label}: {one_line(text)}" for label, text in parts.items() if text)
    return "\n".join((*lines, *[f"Comment: {comment}"] * bool(comment)))


def require_open(question: Question, now: datetime) -> None:
    if question.decided_by:
        raise AlreadyClosed(f"That was already {question.state} by {question.decided_by}.")
    if question.state == "withdrawn":
        raise AlreadyClosed("That question was withdrawn: its step no longer waits for an answer.")
    if question.state == "expired" or ladder.has_lapsed(question.asking, now - question.asked_at):
        raise AlreadyClosed("That question has expired. `matins retry` puts it again.")


def _output(app: AppContext, question: Question, given: Answer) -> Any:
    output, settings = given.output, app.settings
    if question.wants is None:
        if output is not None or given.choice is not None:
            raise MatinsError("this question takes a yes or a no, and no output")
        return None
    options = question.wants.get("options", [])
    if given.choice is not None:
        if output is not None or not 1 <= given.choice <= len(options):
            raise MatinsError(f"give either an output, or one of its {len(options)} choices")
        output = options[given.choice - 1]
    try:
        check_payload(output, max_bytes=settings.max_input_bytes, max_depth=settings.max_depth)
    except ValueError as error:
        raise MatinsError(f"the output was refused: {error}") from None
    if (schema := question.wants.get("schema")) and (faults := faults_against(schema, output)):
        how = "choose an answer, or give an output" if options else "give an output"
        why = "" if output is None else f" ({faults})"
        raise MatinsError(f"{how} that fits the step's schema{why}")
    return redact_data(output)


def _schedule(tx: Transaction, question: Question, now: datetime) -> None:
    due = ladder.next_after(question.asking, now - question.asked_at)
    questions.note_notice(tx, question.id, now, None if due is None else question.asked_at + due)


def _nudge(
    tx: Transaction, app: AppContext, question: Question, nudge: Nudge, waited: timedelta
) -> None:
    age = format_duration(timedelta(seconds=round(waited.total_seconds())))
    opening = {
        "reminder": f"Still waiting after {age}",
        "escalated": f"Escalated after {age}",
        "held": f"Past its time after {age}, and on hold until someone answers",
    }[nudge.reason]
    reworded = replace(question, message=f"{opening}: {question.message}")
    _announce(tx, app, reworded, nudge.reason, nudge.channels, also_first=nudge.also_first)


def _announce(
    tx: Transaction,
    app: AppContext,
    question: Question,
    reason: str | None,
    channels: list[str],
    *,
    also_first: bool,
) -> None:
    run = runs.get(tx, question.root_id)
    job = app.versions.get(tx, run.job, run.version).job
    first = question.asking.to or channels_for(job.notify, news=False, problem=True)
    details = question.details or ""
    if len(details) > _SHOWN_IN_A_MESSAGE:
        details = f"{details[:_SHOWN_IN_A_MESSAGE]}\n[Cut here. Read the rest before you answer.]"
    extra = " --output JSON" if question.wants is not None else ""
    extra = " --choice N" if question.wants and question.wants.get("options") else extra
    how = f"Answer with `matins approve {run.id[:8]} --step '{question.step}'{extra}`, or `reject`."
    message = Message(
        event="approval",
        headline=question.message,
        details=f"{details}\n\n{how}".strip(),
        owner=job.owner,
        reason=reason,
        step=question.step,
        question=question.id,
    )
    # Each has an urgency of its own, so that no daily cap holds it back.
    letter = message.about(run).letter()
    letter = replace(letter, urgency=letter.message)
    outbox.add(tx, letter, {*channels, *(first if also_first else ())})
