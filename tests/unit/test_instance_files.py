"""`vars` and `instances`, as their files give them."""

import pytest

from matins.definitions.doubts import doubts
from matins.definitions.job_files import load_jobs
from matins.settings import Settings

JOB = """\
owner: sre@example.com
vars: {threshold: 80}
secrets: ["{{ vars.token }}"]
agent: {goal: "Is {{ instance }} over {{ vars.threshold }}? {{ vars.note | default('') }}"}
"""
SHEET = "name,token,threshold\nacme,ACME_TOKEN,90.5\n007,BOND_TOKEN,\n"
VARS = {
    "job.acme": {"threshold": 90.5, "token": "ACME_TOKEN"},
    "job.007": {"threshold": 80, "token": "BOND_TOKEN"},
}


@pytest.fixture
def load(tmp_path):
    def load(job, **others):
        for name, text in ({"jobs/job.yaml": job} | others).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        files, problems = load_jobs(Settings(workspace=tmp_path))
        return files, [*map(str, problems)]

    return load


def from_sheet(load, text, job=JOB):
    files, problems = load(job + "instances: {file: all.csv}", **{"all.csv": text})
    return problems or {name: job.vars for name, job in files[0].jobs.items()}


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        "\ufeff" + SHEET.replace("\n", "\r\n"),
        SHEET.replace("\n", "\r"),
        SHEET.replace(",", ";").replace("90.5", "90,5"),
        "sep=;\n" + SHEET.replace(",", ";"),
        SHEET.replace(",", "\t"),
        SHEET.replace("90.5", "9.05E+01"),
        SHEET.replace(",", " , "),
        "Customers, as of May,,\n,,\n" + SHEET.replace("\n", ",,\n,,,,\n"),
        '"Threshold","Name ","TOKEN"\n"90.50","acme\xa0","ACME_TOKEN"\n80.00,007,BOND_TOKEN',
        SHEET.removesuffix(",\n"),
    ],
)
def test_a_sheet_reads_alike_however_it_was_saved(load, text):
    assert from_sheet(load, text) == VARS


@pytest.mark.parametrize(
    "instances",
    [
        "{acme: {token: ACME_TOKEN, threshold: 90.5}, '007': {token: BOND_TOKEN}}",
        "[{name: acme, token: ACME_TOKEN, threshold: 90.5}, {name: 007, token: BOND_TOKEN}]",
    ],
)
@pytest.mark.parametrize("where", ["{}", "{{file: all.yaml}}", "./all.yaml"])
def test_yaml_gives_the_same_in_the_job_or_in_a_file(load, instances, where):
    (file,), problems = load(
        f"{JOB}instances: {where.format(instances)}", **{"all.yaml": instances}
    )

    assert ({name: job.vars for name, job in file.jobs.items()}, problems) == (VARS, [])
    assert [job.secrets for job in file.jobs.values()] == [["ACME_TOKEN"], ["BOND_TOKEN"]]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[("12", 12), ("-0.5", -0.5), ("TRUE", True), ("false", False), ("01234", "01234")],
        *[("12345678901234567890", "12345678901234567890"), ("=1+1", "=1+1"), ("1.2.3", "1.2.3")],
        *[
            ('"Smith, J."', "Smith, J."),
            ("{{ 7 * 7 }}", "{{ 7 * 7 }}"),
            ("2027-06-30", "2027-06-30"),
        ],
    ],
)
def test_a_cell_gets_the_type_that_it_looks_to_have(load, cell, value):
    found = from_sheet(load, f"name,token,note\na,A,{cell}")["job.a"]["note"]

    assert (found, type(found)) == (value, type(value))


def test_a_default_in_quotes_keeps_a_column_as_text(load):
    job = JOB.replace("{threshold: 80}", "{threshold: 80, note: ''}")

    found = from_sheet(load, 'name,token,note\na,A,1.10\nb,B,"1,234"', job)

    assert [each["note"] for each in found.values()] == ["1.10", "1,234"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("customer,token\nacme,A", "all.csv:1: no column is headed `name`"),
        ("name,token\n", "it has 0, and must have from 1 to 10,000"),
        ("name\n" + "a\n" * 10_001, "it has 10,001, and must have from 1 to 10,000"),
        ("name,token\na,A\n\na,B", "all.csv:4: line 2 is named a too"),
        ("name,token\nAcme Corp,A", "all.csv:2: 'Acme Corp' cannot name an instance"),
        ("name,token\na,A\nTotal,", "all.csv:3: Total looks like a row of sums"),
        ("name,token\n,A", "all.csv:2: this row has no `name`"),
        ("name,token\na,A,90", "all.csv:2: a value is under no heading"),
        ("name,token,Token\na,A,B", "all.csv:1: two columns are headed 'token'"),
        ('name,token\na,"A\nb,B\n', "all.csv:2: not valid CSV"),
        ('name,token,note\na,A,"1,234"', "all.csv:2: note: '1,234' can be read in more than one"),
        ("name;token;threshold\na;A;1.234", "threshold: '1.234' can be read in more than one"),
        ("name,token,note\na,A,1.23E+11", "note: '1.23E+11' can be read in more than one"),
        ("name,token,note\na,A,01/02/2027", "note: '01/02/2027' can be read in more than one"),
        ("name,token,threshold\na,A,90%", "threshold: expected a plain number"),
        ("name,token\na,A\nb,", "job.yaml:3: secrets: there is no var 'token'"),
        ("name,token\na,hunter2", "secrets: expected the name of an environment variable"),
        ("name,token\na,sk-0123456789abcdefghij", "all.csv:2: a.token: it holds a secret"),
        (SHEET.encode("utf-16"), "all.csv: the file is not UTF-8 text; save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_sheet_that_cannot_be_trusted_gets_a_message_with_the_cause(load, text, message):
    (problem,) = from_sheet(load, text)

    assert message in problem
    assert "hunter2" not in problem
    assert "sk-0123" not in problem


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("key: '{{ vars.treshold }}'", "5: there is no var 'treshold'; did you mean 'threshold'?"),
        ("key: '{{ vars.name }}'", "5: there is no var 'name'; the instance's name is `instance`"),
        ("triggers: [{every: 1h, input: {a: '{{ slot }}'}}]", "is fixed at `matins apply`"),
        ("triggers: [{queue: q, input: {}}]", "`input` does not go with `queue`"),
        ("triggers: [{queue: q}]", "job.a reads this queue too, and each message goes to only one"),
        ("triggers: [{job: job}]", "this makes a loop"),
        ("timezone: '{{ vars.token }}'", "(in job.a)"),
        ("tags: [two words]", "'two words' is no tag"),
        (
            "triggers: [{table: {url_env: U, cursor: id, start: 0, query: '{{ instance }}'}}]",
            "`vars` are not put into SQL",
        ),
    ],
)
def test_a_mistake_in_a_job_with_instances_is_named(load, extra, message):
    files, problems = load(f"{JOB}{extra}\ninstances: {{a: {{token: A}}, b: {{token: B}}}}")

    assert files == []
    assert message in problems[0]


@pytest.mark.parametrize(
    ("instances", "message"),
    [
        ("", "it has 0"),
        ("7", "expected `NAME: {var: value}` lines"),
        ("{007: {}}", "a name is read as 7; put quotes around it"),
        ("{a: A}", "a: expected its vars"),
        ("[{token: A}]", "this item has no `name`"),
        ("{file: ../all.csv}", "from the top of the workspace"),
        ("{file: all.xlsx}", "save a spreadsheet as CSV"),
        ("{file: jobs/all.yaml}", "would be read as a job"),
        ("{file: all.csv}", "there is no file all.csv; did you mean 'jobs/all.csv'?"),
    ],
)
def test_a_mistake_in_the_list_is_named(load, instances, message):
    _, (problem,) = load(f"{JOB}instances: {instances}", **{"jobs/all.csv": SHEET})

    assert problem.startswith("jobs/job.yaml:5: ")
    assert message in problem


def test_one_mistake_in_many_instances_is_said_once(load):
    rows = "".join(f"c{n},{'T' if n else ''}\n" for n in range(50))

    assert len(from_sheet(load, f"name,other\n{rows.replace('T', '')}")) == 1
    assert from_sheet(load, f"name,token\n{rows}")[0].endswith("(in job.c0)")


def test_a_name_that_an_instance_and_a_file_both_have_is_refused(load):
    plain = "owner: sre\nagent: {goal: g}"

    _, (problem,) = load(JOB + "instances: {a: {token: A}}", **{"jobs/job.a.yaml": plain})

    assert "jobs/job.a.yaml has a job named job.a too" in problem


def test_settings_take_vars_and_a_runs_templates_keep_theirs(load):
    job = """
        owner: "{{ vars.team }}@example.com"
        description: Checks {{ instance }}.
        tags: [billing, "tier:{{ vars.tier }}"]
        enabled: "{{ vars.tier < 2 }}"
        timezone: "{{ vars.zone }}"
        lane: "shard-{{ vars.tier }}"
        key: "{{ vars.team }}"
        limits: {daily_tokens: "{{ vars.tier * 1000 }}"}
        triggers:
          - {cron: "0 {{ vars.tier }} * * *", input: {for: "{{ instance }}"}, if: "{{ vars.tier }}"}
          - file: "{{ as typed }}"
        agent: {goal: g}
        instances: {a: {team: "{{ sre }}", tier: 2, zone: Asia/Tokyo}}
    """

    (file,), _ = load(job)

    assert file.job.model_dump(mode="json", exclude_unset=True) == {
        "owner": "{{ sre }}@example.com",
        "description": "Checks a.",
        "tags": ["billing", "tier:2"],
        "enabled": False,
        "timezone": "Asia/Tokyo",
        "lane": "shard-2",
        "key": "{{ vars.team }}",
        "limits": {"daily_tokens": 2000},
        "triggers": [
            {"cron": "0 2 * * *", "input": {"for": "a"}, "if": "{{ vars.tier }}"},
            {"file": {"path": "{{ as typed }}"}},
        ],
        "agent": {"goal": "g"},
        "vars": {"team": "{{ sre }}", "tier": 2, "zone": "Asia/Tokyo"},
    }


def test_a_job_takes_only_the_shared_vars_that_it_uses(load, monkeypatch):
    monkeypatch.setenv("LIMIT", "5")
    config = "vars:\n  limit: ${LIMIT}\n  live: ${LIVE:-false}\n  own: 1\n  other: x\n"
    config += "channels: {ops: {url: '${NOT_SET}'}}"
    job = "owner: o\nvars: {own: 2}\nagent: {goal: '{{ vars.limit + vars.own }} {{ vars.live }}'}"

    files, _ = load(job, **{"matins.yaml": config, "jobs/plain.yaml": "owner: o\nagent: {goal: g}"})

    assert files[0].job.vars == {"limit": 5, "live": False, "own": 2}
    assert "vars" not in files[1].job.model_dump(exclude_unset=True)


@pytest.mark.parametrize("value", ["${SHORT_TOKEN}", "postgres://me:a-long-password@db/x"])
def test_a_shared_var_may_hold_no_secret(load, monkeypatch, value):
    monkeypatch.setenv("SHORT_TOKEN", "abc")

    _, problems = load(JOB, **{"matins.yaml": f"vars:\n  token: {value}"})

    assert "it holds a secret" in problems[-1]
    assert problems[-1].startswith("matins.yaml:2: ")


def test_a_var_that_nothing_uses_or_that_looks_like_a_template_is_warned_of(load):
    (file,), _ = load(JOB + "instances: {a: {token: A, treshold: 1, note: '{{ instance }}'}}")

    assert [each.message for each in doubts(file)] == [
        "a var is no template, so its {{ }} stays as text",
        "nothing uses the var 'treshold'; is it misspelt?",
    ]


@pytest.mark.parametrize("variable", ["ACME_CREDS", "DB_PASS", "SLACK_WEBHOOK", "ACME_SESAME"])
@pytest.mark.parametrize("value", ["Zq8vN2pLr5", "4417123456789"])
def test_a_shared_var_may_not_read_a_credential(load, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    job = "owner: a@example.com\nsecrets: [ACME_SESAME]\nagent: {goal: '{{ vars.x }}'}"

    files, problems = load(job, **{"matins.yaml": f"vars:\n  x: ${{{variable}}}"})

    assert (files, "`vars` are stored with the job" in "".join(problems)) == ([], True)
    assert value not in "".join(problems)


def test_text_that_only_looks_like_a_setting_is_left_as_it_is(load):
    (file,), _ = load("""
owner: a@example.com
vars: {to: "{{ 7 * 7 }}"}
memory: {initial: {format: "{{ instance }} is down"}}
agent: {goal: Go, skills: [request_approval], pin: {request_approval: {to: "{{ vars.to }}"}}}
""")

    assert file.job.memory.initial == {"format": "{{ instance }} is down"}
    assert file.job.agent.pin == {"request_approval": {"to": "{{ vars.to }}"}}


def test_a_plus_sign_stays_unless_the_default_is_a_number(load):
    values = from_sheet(load, "name,token,note,threshold\na,T,+4915112345678,+5")["job.a"]

    assert (values["note"], values["threshold"]) == ("+4915112345678", 5)


def test_every_bad_cell_and_name_is_reported_at_once(load):
    problems = from_sheet(load, "name,token,threshold\na,T,90%\nAcme Corp,T,#N/A\n")

    assert [problem.partition(": ")[0] for problem in problems] == ["all.csv:2", *["all.csv:3"] * 2]


@pytest.mark.parametrize("mistake", ["instance.threshold", "threshold"])
def test_a_var_that_is_looked_for_elsewhere_is_pointed_to(load, mistake):
    (problem,) = from_sheet(load, SHEET, JOB.replace("vars.threshold", mistake))

    assert "a var is `vars.threshold`" in problem
