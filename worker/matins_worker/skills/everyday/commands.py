"""`run_NAME`, for one allowed command."""

import inspect
import re
import shutil
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field

from matins import Context, SkillError
from matins.skills import Skill, SkillFunction
from matins_worker.skills.everyday.loading import described
from matins_worker.skills.hosted.results import ScriptFailed
from matins_worker.skills.hosted.scripts import run_script

_LONGEST_VALUE = 1000


class Parameter(TypedDict):
    choices: list[str]
    pattern: str | None
    default: str | None
    description: str | None


def skills(
    name: str,
    run: list[str],
    description: str,
    parameters: dict[str, Parameter],
    timeout: str,
    read_only: bool,
    refusal: str | None,
) -> list[SkillFunction[..., Any]]:
    @described(description)
    def command(ctx: Context, **values: str) -> dict[str, Any]:
        if refusal:
            raise SkillError(refusal)
        # In one pass, so that a value is never read as a placeholder. Other braces are kept.
        program, *arguments = (
            re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word) for word in run
        )
        path = _find(program)
        try:
            return run_script(path, arguments, path.parent, Path.cwd(), ctx.traceparent)
        except ScriptFailed as failure:
            if read_only:  # Its status is the answer, as with `systemctl is-active`.
                return failure.result
            raise

    command.__name__ = f"run_{name}"
    offered = [_parameter(*each) for each in parameters.items()]
    ctx = inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
    vars(command)["__signature__"] = inspect.Signature([ctx, *offered])
    return [Skill(command, "read" if read_only else "write", timeout).as_function()]


def _find(program: str) -> Path:
    """A path is taken from the workspace, and a bare name from the PATH."""
    found = Path(program).expanduser() if "/" in program else shutil.which(program)
    if not (found and Path(found).is_file()):
        raise SkillError(f"The program {program} is not on this worker. Install it, or fix `run`.")
    return Path(found).absolute()


def _parameter(name: str, rule: Parameter) -> inspect.Parameter:
    def check(value: str) -> str:
        if not value or value.startswith("-"):
            raise ValueError("it must not be empty, or start with a dash as an option does")
        if not (value.isprintable() and re.fullmatch(rule["pattern"] or "", value)):
            raise ValueError(f"it must be one line that matches {rule['pattern']}")
        return value

    about = rule["description"]
    hint: Any
    if rule["choices"]:
        hint = Literal[tuple(rule["choices"])]
    else:
        # In words: providers refuse a schema whose `pattern` is not in their own dialect.
        about = f"{about or ''} Must match {rule['pattern']}".strip()
        hint = Annotated[str, Field(max_length=_LONGEST_VALUE), AfterValidator(check)]
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=rule["default"] or inspect.Parameter.empty,
        annotation=Annotated[hint, BeforeValidator(_number_as_text), Field(description=about)],
    )


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value
