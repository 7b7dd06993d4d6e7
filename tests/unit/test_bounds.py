"""What could stall or swell a process is refused quickly. Each is tried in one that has caps."""

import json
import resource
import subprocess
import sys

from tests.support.site import BIN

EVALUATES = """
import json, sys
from matins.definitions.schemas import faults_against
from matins.definitions.templates import render
from matins.errors import OverLimit, TemplateError

names = {"input": {"n": 10**9, "items": list(range(30_000)), "text": "x" * 500_000}}
for case in json.load(sys.stdin):
    try:
        print((render("key", case, names) if isinstance(case, str) else faults_against(*case))[:99])
    except (OverLimit, TemplateError) as error:
        print(error)
"""
TIME, MEMORY, SIZE = "MATINS_MAX_EVALUATION_SECONDS", "MATINS_MAX_EVALUATION_BYTES", "16 MiB"
JOB = "owner: sre\nagent: {goal: Look.}\n"


def capped(*command, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, **options)


def test_templates_and_schemas(monkeypatch):
    monkeypatch.setenv(TIME, "0.5")
    loops = "{% for a in input.items %}{% for b in input.items %}{% endfor %}{% endfor %}"
    cases = [
        ("{{ 10 ** input.n }}", TIME),
        ("{{ 9 ** (9 ** 9) }}", TIME),
        (loops, TIME),
        ("{{ 'a' * input.n }}", MEMORY),
        ("{{ 'a' | center(input.n) }}", MEMORY),
        ("{{ '%1000000000s' % 'a' }}", MEMORY),
        ("{% for a in input.items %}{{ input.text }}{% endfor %}", SIZE),
        ([{"pattern": r"^(\w+\s?)+$"}, "The checkout service is healthy again today."], "pattern"),
        ([{"$defs": {"a": {"$ref": "#/$defs/a"}}, "$ref": "#/$defs/a"}, 1], "leads back to itself"),
        ("{{ input.items | sum }}", "449985000"),
        ([{"pattern": r"^(?!x)(a)\1$"}, "ab"], "does not match"),
    ]

    done = capped(sys.executable, "-c", EVALUATES, input=json.dumps([case for case, _ in cases]))

    assert done.returncode == 0, done.stderr
    said = zip(cases, done.stdout.splitlines(), strict=True)
    assert [(case, line) for (case, expected), line in said if expected not in line] == []


def merges():
    lines = [f"    m{n}: &m{n} {{<<: [*m{n - 1}, *m{n - 1}]}}\n" for n in range(1, 30)]
    return "memory:\n  initial:\n    m0: &m0 {a: 1}\n" + "".join(lines)


def test_job_files(tmp_path):
    aliases = f"memory: {{initial: {{a: &a {'x' * 30_000}, b: [{'*a, ' * 4900}]}}}}"
    branches = "".join(f"{{% set a{n} = 1 %}}{{% if now %}}{{% endif %}}" for n in range(2000))
    cases = {
        "aliases": (aliases, "its aliases expand to too many values"),
        "merges": (merges(), "its aliases expand to too many values"),
        "parentheses": (f"key: '{{{{ {'(' * 2000}1{')' * 2000} }}}}'", "nested too deeply"),
        "brackets": (f"memory: {{initial: {{a: {'[' * 5000}{']' * 5000}}}}}", "nested deeper"),
        "branches": (f"key: '{branches}'", "too many branches and names"),
        "constant": ("key: '{{ 9 ** (9 ** 9) }}{{ nobody }}'", "unknown name 'nobody'"),
    }
    (tmp_path / "jobs").mkdir()
    for name, (text, _) in cases.items():
        (tmp_path / f"jobs/{name}.yaml").write_text(JOB + text)

    done = capped(BIN / "matins", "check", cwd=tmp_path)

    lines = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 1, lines
    for name, (_, expected) in cases.items():
        assert any(f"jobs/{name}.yaml" in line and expected in line for line in lines), lines
