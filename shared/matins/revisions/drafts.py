"""Changes one step, or the schedule, in a job's text. Its comments and layout are kept. Pure."""

import io
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import LiteralScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from matins.errors import MatinsError, NotFound, suggest
from matins.revisions.edits import Draft
from matins.workflow.steps import KINDS, ONLY_WITH, Kind
from matins.workspace.job import SOLE_STEP
from matins.workspace.job_files import prompt_path
from matins.workspace.triggers import ONLY_WITH as TRIGGER_KEYS

ClockKind = Literal["cron", "every", "at"]
CLOCK_KINDS: tuple[ClockKind, ...] = ("cron", "every", "at")

# Where each kind of step keeps its main text. `skill` and `rule` are nothing but that.
TEXT_KEYS = {
    "ask": "prompt",
    "agent": "goal",
    "approval": "message",
    "notify": "message",
    "external": "skill",
}


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class StepFields(_Fields):
    """In a change, null leaves a field alone, and empty text takes it back to its default."""

    kind: Kind | None = None
    text: str | None = None  # Its prompt, goal, message, rule or skill.
    model: str | None = None
    timeout: str | None = None
    position: int | None = None  # From 1.
    needs: str | None = None  # Ids with commas between, or `[]` for none.


class Clock(_Fields):
    kind: ClockKind
    value: str


class Timetable(_Fields):
    """Each clock takes the place of the job's next one. An empty value removes that."""

    timezone: str
    clocks: list[Clock]


def step_fields(draft: Draft, id: str) -> StepFields:
    job = _yaml(draft.source).load(draft.source)
    step = _step(job, id)
    kind = next(kind for kind in KINDS if step.get(kind) is not None)
    body = step[kind] if isinstance(step[kind], dict) else {}
    text = body.get(TEXT_KEYS.get(kind), step[kind])
    holder, key = _timeout_place(job, step, kind)
    needs = step.get("needs")
    return StepFields(
        kind=kind,
        text=draft.includes[prompt_path(text["file"])] if isinstance(text, dict) else str(text),
        model=str(body.get("model") or ""),
        timeout=str(holder.get(key) or ""),
        position=1 if step is job else job["steps"].index(step) + 1,
        needs=(", ".join(needs) or "[]") if isinstance(needs, list) else needs or "",
    )


def change_step(draft: Draft, id: str, wanted: StepFields) -> Draft:
    """Only what differs is touched."""
    old = step_fields(draft, id)
    new = old.model_copy(update=wanted.model_dump(exclude_none=True))
    changed = {name for name, value in new if _plain(value) != _plain(getattr(old, name))}
    if not changed:
        return draft
    yaml, includes, kind = _yaml(draft.source), dict(draft.includes), str(new.kind)
    step = _step(job := yaml.load(draft.source), id)
    if step is job and changed & {"kind", "position", "needs"}:
        raise MatinsError("this job is a single agent. To give it steps, edit its YAML.")
    if "kind" in changed:
        _change_kind(job, step, str(old.kind), kind)
        changed |= {"text", "model", "timeout"}
    if "text" in changed:
        holder, key = (_body(step, kind), TEXT_KEYS[kind]) if kind in TEXT_KEYS else (step, kind)
        if isinstance(holder.get(key), dict):
            includes[prompt_path(holder[key]["file"])] = f"{_plain(new.text)}\n"
        else:
            text = _plain(new.text)
            holder[key] = LiteralScalarString(text) if "\n" in text else text
    if "model" in changed and kind in ("ask", "agent"):
        _put(_body(step, kind), "model", _plain(new.model))
    if "timeout" in changed:
        _put(*_timeout_place(job, step, kind, make=True), _plain(new.timeout))
    if "needs" in changed:
        ids = CommentedSeq(_plain(new.needs).strip("[]").replace(",", " ").split())
        ids.fa.set_flow_style()
        _put(step, "needs", ids if _plain(new.needs) else "")
    source = _dump(yaml, job)
    if "position" in changed:
        source = _moved(source, (old.position or 0) - 1, (new.position or 0) - 1)
    return Draft(base=draft.base, source=source, includes=includes)


def timetable(draft: Draft) -> Timetable:
    job = _yaml(draft.source).load(draft.source)
    clocks = [Clock(kind=kind, value=str(each[kind])) for each, kind in _clocks(job)]
    return Timetable(timezone=job.get("timezone") or "UTC", clocks=clocks)


def change_timetable(draft: Draft, wanted: Timetable) -> Draft:
    yaml = _yaml(draft.source)
    job = yaml.load(draft.source)
    untouched = _dump(yaml, job)
    if _plain(wanted.timezone) != (job.get("timezone") or "UTC"):
        _put(job, "timezone", _plain(wanted.timezone))
    triggers, old = job.get("triggers") or CommentedSeq(), _clocks(job)
    for clock in wanted.clocks:
        trigger, kind = next(old, (None, clock.kind))
        if trigger is None:
            triggers.append(trigger := CommentedMap())
        elif (kind, str(trigger[kind])) == (clock.kind, _plain(clock.value)):
            continue
        if kind != clock.kind:
            _swap_key(trigger, kind, clock.kind, TRIGGER_KEYS)
        trigger[clock.kind] = _plain(clock.value)
    for trigger, kind in old:
        trigger[kind] = ""
    for index in reversed(range(len(triggers))):
        if any(triggers[index].get(kind) == "" for kind in CLOCK_KINDS):
            del triggers[index]
    _put(job, "triggers", triggers or "")
    source = _dump(yaml, job)
    return draft if source == untouched else draft.model_copy(update={"source": source})


def _clocks(job: Any) -> Iterator[tuple[Any, ClockKind]]:
    triggers = job.get("triggers") or ()
    return iter([(t, kind) for t in triggers for kind in CLOCK_KINDS if t.get(kind) is not None])


def _step(job: Any, id: str) -> Any:
    steps = {step["id"]: step for step in job["steps"]} if job.get("steps") else {SOLE_STEP: job}
    if id not in steps:
        raise NotFound(f"there is no step {id!r}; {suggest(id, steps)}")
    return steps[id]


def _moved(source: str, old: int, new: int) -> str:
    """By its lines, since the parser gives the comment above a step to the step before it."""
    job = (yaml := _yaml(source)).load(source)
    if not 0 <= new < len(steps := job["steps"]):
        raise MatinsError(f"position: expected 1 to {len(steps)}, got {new + 1}")
    if steps.fa.flow_style():
        steps.insert(new, steps.pop(old))
        return _dump(yaml, job)
    lines = [f"{line}\n" for line in source.removesuffix("\n").split("\n")]
    starts = [steps.lc.item(index)[0] for index in range(len(steps))]
    after = (line for line, *_ in job.lc.data.values() if line > starts[-1])
    starts.append(min(after, default=len(lines)))
    for index in range(len(starts)):
        while lines[starts[index] - 1].strip().partition("#")[:2] in (("", "#"), ("-", "")):
            starts[index] -= 1
    chunks = ["".join(lines[start:end]) for start, end in pairwise(starts)]
    bodies = [chunk.rstrip("\n") for chunk in chunks]
    gaps = [chunk.removeprefix(body) for chunk, body in zip(chunks, bodies, strict=True)]
    bodies.insert(new, bodies.pop(old))
    return "".join([*lines[: starts[0]], *map(str.__add__, bodies, gaps), *lines[starts[-1] :]])


def _change_kind(job: Any, step: Any, old: str, new: str) -> None:
    """A prompt's file, its role and its schema go along between `ask` and `agent`."""
    holder, key = _timeout_place(job, step, old)
    holder.pop(key, None)
    body, kept = _body(step, old) if old in TEXT_KEYS else {}, CommentedMap()
    if {old, new} == {"ask", "agent"}:
        kept[TEXT_KEYS[new]] = body[TEXT_KEYS[old]]
        kept.update({key: body[key] for key in ("role", "schema") if key in body})
    _swap_key(step, old, new, ONLY_WITH)
    step[new] = kept if new in TEXT_KEYS else ""


def _swap_key(section: Any, old: str, new: str, only_with: dict[str, tuple[str, ...]]) -> None:
    section.insert(list(section).index(old), new, "")
    for key in (old, *(key for key, kinds in only_with.items() if new not in kinds)):
        section.pop(key, None)


def _body(step: Any, kind: str) -> Any:
    """A copy of its own if another step shares it by an alias, and in full if it is shorthand."""
    if not isinstance(body := step[kind], CommentedMap):
        step[kind] = CommentedMap({TEXT_KEYS[kind]: body})
    elif body.anchor.value:
        step[kind] = CommentedMap(body)
    return step[kind]


def _timeout_place(job: Any, step: Any, kind: str, *, make: bool = False) -> tuple[Any, str]:
    if step is job:
        limits = job.get("limits") or CommentedMap()
        if make:
            job["limits"] = limits
        return limits, "time"
    return (_body(step, kind), "expire") if kind == "approval" else (step, "timeout")


def _put(section: Any, key: str, value: Any) -> None:
    if value == "":
        section.pop(key, None)
    elif key in section:
        section[key] = value
    else:  # Not at the end, where it would come after the blank line that ends the section.
        section.insert(min(1, len(section)), key, value)


def _plain(value: object) -> str:
    return str(value).replace("\r\n", "\n").strip()


def _yaml(source: str) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    offset = load_yaml_guess_indent(source)[2]
    offset = 2 if offset is None else offset
    yaml.indent(mapping=2, sequence=offset + 2, offset=offset)
    return yaml


def _dump(yaml: YAML, job: Any) -> str:
    yaml.dump(job, text := io.StringIO())
    return text.getvalue()
