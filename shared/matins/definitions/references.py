"""Checks that the skills, models, channels and lanes that a job names exist, and fit their use."""

from collections.abc import Collection, Iterator

from matins.definitions.catalogue import Catalogue, SkillSpec
from matins.definitions.config import CONFIG_FILE, Config, model_from_environment
from matins.definitions.documents import Faults
from matins.definitions.job import WRITE_BACK_FACTS, Job, WriteBack
from matins.definitions.lanes import TRIGGER_QUEUE, is_routed
from matins.definitions.prices import price_of, why_unpriced
from matins.definitions.steps import Agent, Asking, External, Polling, StepSpec
from matins.definitions.yaml_tree import Location
from matins.errors import suggest


def skill_faults(job: Job, catalogue: Catalogue) -> Faults:
    for index, name in enumerate(job.read_only):
        if lack := catalogue.lacks(name):
            yield ("read_only", index), lack
        elif not catalogue.skills[name].is_script:
            yield (
                ("read_only", index),
                f"`read_only` takes only a SKILL.md's NAME_script: not {name}",
            )
    catalogue = catalogue.with_reads(job.read_only)
    for at, step in job.placed_steps():
        if step.agent:
            yield from _agent_faults((*at, "agent"), step.agent, catalogue)
        elif step.skill:
            yield from _call_faults(at, step, catalogue)
        elif step.external:
            yield from _call_faults((*at, "external"), step.external, catalogue)
            if poll := step.external.poll:
                yield from _call_faults((*at, "external", "poll"), poll, catalogue)
    if job.write_back:
        yield from _call_faults(
            ("write_back",), job.write_back, catalogue, supplied=WRITE_BACK_FACTS
        )


def _call_faults(
    at: Location,
    call: StepSpec | External | Polling | WriteBack,
    catalogue: Catalogue,
    supplied: Collection[str] = (),
) -> Faults:
    if lack := catalogue.lacks(name := str(call.skill)):
        yield (*at, "skill"), lack
        return
    skill = catalogue.skills[name]
    yield from _argument_faults((*at, "with"), skill, list(call.arguments))
    for missing in set(skill.parameters.get("required", [])) - {*call.arguments, *supplied}:
        yield at, f"{name} needs {missing!r} in `with`"
    if isinstance(call, External) and skill.kind != "write":
        yield (*at, "skill"), f"{name} starts something, so it must be a @skill.write"
    if isinstance(call, Polling) and skill.kind != "read":
        yield (*at, "skill"), f"{name} is called again and again, so it must be a @skill.read"
    if isinstance(call, WriteBack) and (skill.kind, skill.policy) != ("write", "resend"):
        yield at, f"{name} may be called twice, so it must be a @skill.write(idempotent=True)"


def _agent_faults(at: Location, agent: Agent, catalogue: Catalogue) -> Faults:
    if agent.function and (lack := catalogue.lacks_function(agent.function)):
        yield (*at, "function"), lack
    for index, pattern in enumerate(agent.skills):
        if lack := catalogue.lacks(pattern):
            yield (*at, "skills", index), lack
    allowed = catalogue.allowed(agent.skills)
    gated = agent.approval.skills if agent.approval else []
    named: list[tuple[str, str | int, str]] = [("pin", name, name) for name in agent.pin]
    named += [("requires", index, name) for index, name in enumerate(agent.requires)]
    named += [("approval", "skills", name) for name in gated]
    for key, place, name in named:
        if name not in allowed and not (name in agent.skills and catalogue.lacks(name)):
            message = f"`{key}` takes names of the job's own `skills`, and {name!r} is not one"
            yield (*at, key, place), message
    for name in agent.pin.keys() & allowed.keys():
        yield from _argument_faults((*at, "pin", name), allowed[name], list(agent.pin[name]))


def _argument_faults(at: Location, skill: SkillSpec, given: list[str]) -> Faults:
    known = skill.parameters["properties"]
    for name in given:
        if name not in known:
            yield (*at, name), f"{skill.name} has no parameter {name!r}; {suggest(name, known)}"


def config_faults(job: Job, config: Config) -> Faults:
    yield from _model_faults(job, config)
    yield from _channel_faults(job, config)
    for at, lane in job.placed_lanes():
        if not (is_routed(lane) or lane in config.lanes):
            yield at, f"{CONFIG_FILE} has no lane {lane!r}; {suggest(lane, config.lanes)}"
    for index, trigger in enumerate(job.triggers):
        if trigger.queue and (name := trigger.queue.name) in (*config.lanes, TRIGGER_QUEUE):
            why = f"Matins uses the queue {name!r} itself; choose another name"
            yield ("triggers", index, "queue"), why


def _model_faults(job: Job, config: Config) -> Faults:
    limits = (job.limits.cost, job.limits.daily_cost, config.limits.daily_cost)
    for at, step in job.placed_steps():
        for name in step.models:
            if name not in config.models and name != "default":
                known = suggest(name, {*config.models, "default"})
                place = (
                    ("vote", "models") if step.vote and step.vote.models else (step.kind, "model")
                )
                yield (*at, *place), f"{CONFIG_FILE} has no model {name!r}; {known}"
            elif any(limit is not None for limit in (*limits, step.limits.cost)):
                for why in _unpriced(config, name):
                    yield (*(at if step.limits.cost is not None else ()), "limits"), why


def _unpriced(config: Config, name: str) -> Iterator[str]:
    # With no model set up here, the workers' environment decides which it is.
    for model in config.chain(name) if name in config.models or model_from_environment() else ():
        if not price_of(config, model):
            need = f"a cost limit needs a `price` for {model.name!r} in {CONFIG_FILE}"
            yield f"{need}: {why_unpriced(config, model)}"


def questions_in(job: Job) -> Iterator[tuple[Location, Asking]]:
    for at, step in job.placed_steps():
        places: dict[Location, Asking | None] = {
            ("approval",): step.approval,
            ("vote",): step.vote,
            ("agent", "approval"): step.agent.approval if step.agent else None,
            ("on_fail",): step.on_fail if step.on_fail.then == "person" else None,
        }
        yield from (((*at, *place), asking) for place, asking in places.items() if asking)


def _channel_faults(job: Job, config: Config) -> Faults:
    yield from config.unknown_channels(job.notify)
    named = {(*at, "notify", "to"): s.notify.to for at, s in job.placed_steps() if s.notify}
    named |= {("notify", "escalate", n, "to"): r.to for n, r in enumerate(job.notify.escalate)}
    for at, asking in questions_in(job):
        named[*at, "to"] = asking.to
        named |= {(*at, "escalate", n, "to"): rung.to for n, rung in enumerate(asking.escalate)}
    for at, names in named.items():
        yield from config.channel_faults(at, names)
