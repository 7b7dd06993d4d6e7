"""What in a valid job file may not mean what its author thinks. Each is a warning."""

import re
from collections.abc import Iterator

from matins.definitions.job_file import JobFile
from matins.definitions.template_outline import RAW_ADVICE, swallowed_shell
from matins.definitions.templates import names_used
from matins.definitions.timing.dialects import step_doubt
from matins.definitions.timing.zones import zone_doubt
from matins.definitions.yaml_tree import WIDE_COLON, WIDE_COLON_ADVICE, Location, Scalar
from matins.errors import Problem

# Below these keys nothing says what type a value has. Below the others, a number is a number.
_UNTYPED = {"initial", "save", "with", "pin", "vars", "instances", "input"}
_NUMERIC = {"limits", "schema", "priority", "retries", "times", "concurrency"}
_VARIABLE = re.compile(r"\$\{[A-Z_][A-Z0-9_]*(:-[^{}\n]{0,100})?\}")
_USES_VARS = re.compile(r"\{\{ *(vars|instance)\b")


def doubts(file: JobFile) -> Iterator[Problem]:
    document, job = file.document, file.job
    for at, scalar in document.tree.scalars.items():
        found = [*_of_yaml(at, scalar)] if scalar.plain else []
        yield from (Problem(document.file, scalar.line, why) for why in found)
        yield from (document.problem(at, why) for _, why in _of_text(scalar.text))
        if at[:1] in (("vars",), ("instances",)) and _USES_VARS.search(scalar.text):
            yield document.problem(at, "a var is no template, so its {{ }} stays as text")
    for path, text in file.includes.items():
        if path.startswith("prompts/"):
            yield from (Problem(path, line, why) for line, why in _of_text(text))
    for index, trigger in enumerate(job.triggers):
        if trigger.cron and (doubt := step_doubt(trigger.cron)):
            yield document.problem(("triggers", index, "cron"), doubt)
    if doubt := zone_doubt(job.timezone):
        yield document.problem(("timezone",), doubt)
    for key in sorted(file.unused_vars):
        place = ("vars", key) if ("vars", key) in document.tree.lines else ("instances",)
        yield document.problem(place, f"nothing uses the var {key!r}; is it misspelt?")
    if job.key and not names_used(job.key):
        why = "`key` has no {{ }} with a name in it, so the job will run only once, ever"
        yield document.problem(("key",), why)


def _of_yaml(at: Location, scalar: Scalar) -> Iterator[str]:
    text = scalar.text
    # A comment that was meant has a space after its #.
    if (comment := re.match(r" *(#[^\s#]+)", scalar.after)) and (" " in text or not text):
        ending = f"ends at {text[-30:]!r}" if text else "is empty"
        yield f"this value {ending}, since {comment[1]} starts a comment; put quotes around it"
    if WIDE_COLON.match(text) and text.partition("\uff1a")[0].islower():
        yield f"{text[:20]!r} is read as text, not as a key: {WIDE_COLON_ADVICE}"
    if _UNTYPED.intersection(at) and text.lower() in ("yes", "no", "on", "off"):
        yield f"{text} is read as text, which is always true; write true or false, or use quotes"
    if _UNTYPED.intersection(at) or not _NUMERIC.intersection(at):
        if re.fullmatch(r"0[0-9]{1,30}", text):
            yield f"{text} is read as the number {int(text)}; put quotes around it to keep it"
        elif re.fullmatch(r"[0-9]{1,15}\.[0-9]{1,15}0|[0-9]{1,15}[eE][0-9]{1,15}", text):
            yield f"{text} is read as the number {float(text)}; put quotes around it to keep it"


def _of_text(text: str) -> Iterator[tuple[int, str]]:
    """Each with its line in the text."""

    def line_of(piece: str) -> int:
        return text.partition(piece)[0].count("\n") + 1

    if (wide := "\uff5b\uff5b") in text:
        yield line_of(wide), f"{wide} is full-width, and stays as text; type {{{{ }}}} instead"
    if "${#" in text and (start := swallowed_shell(text)):
        yield line_of(start), f"from {start} to the next #}} is dropped as a comment; {RAW_ADVICE}"
    if found := _VARIABLE.search(text.partition("{% raw")[0]):
        name = re.split(r"[:}]", found[0])[0] + "}"
        why = "only matins.yaml fills in variables, so put it in `vars` there"
        yield line_of(found[0]), f"{name} stays as text: {why}"
