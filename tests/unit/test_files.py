"""Job files and matins.yaml, as people type them."""

import textwrap

import pytest

from matins.definitions.config import LiveConfig, load_config
from matins.definitions.job_files import load_jobs
from matins.errors import InvalidWorkspace, MatinsError
from matins.settings import Settings

GOOD = "owner: sre@example.com\nagent:\n  goal: Look at the café.\n"


@pytest.fixture
def load(tmp_path):
    def load(content, name="job.yaml"):
        (tmp_path / "jobs").mkdir(exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "jobs" / name).write_bytes(data)
        files, problems = load_jobs(Settings(workspace=tmp_path))
        return [file.job for file in files], [str(problem) for problem in problems]

    return load


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + GOOD,
        GOOD.replace("\n", "\r\n"),
        "---\n# A comment.\n" + GOOD + "...\n",
        GOOD.rstrip(),
        GOOD + "triggers:\nlimits:\n",
        GOOD.replace("  goal: ", "    goal: |\n      "),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(load, variant):
    clean, _ = load(GOOD)

    assert load(variant) == (clean, [])
    assert clean[0].agent.goal == "Look at the café."


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("  skils: [a]", "4: unknown key 'agent.skils'; did you mean 'skills'?"),
        ("triggers:\n  - evry: 5m", "5: unknown key 'triggers.evry'; did you mean 'every'?"),
        ("limits: {turn: 3}", "4: unknown key 'limits.turn'; did you mean 'turns'?"),
        ("triggers:\n  - every: 15", "5: triggers.every: expected a duration such as"),
        ("triggers:\n  - every: 0s", "5: triggers.every: must be more than zero"),
        ("triggers:\n  - cron: */5 * * * *", "put quotes around the value"),
        (
            "triggers:\n  - cron: 61 * * * *",
            "5: triggers.cron: '61 * * * *' is not valid cron: bad minute",
        ),
        ("triggers:\n  - cron: 0 0 30 2 *", "5: triggers.cron: '0 0 30 2 *' is not valid cron"),
        ("triggers:\n  - {every: 1m, cron: '* * * * *'}", "5: triggers: give each trigger"),
        ("triggers: {every: 1m}", "4: triggers: expected a list"),
        (
            "timezone: Asia/Shangai",
            "4: timezone: unknown time zone 'Asia/Shangai'; did you mean 'Asia/Shanghai'?",
        ),
        ("timezone: ../etc", "4: timezone: unknown time zone"),
        ("steps: [{id: a, skill: b}]", "1: give the job either `agent` or `steps`"),
        (
            "steps: [{id: a, skill: b, wiht: {}}]",
            "4: unknown key 'steps.wiht'; did you mean 'with'?",
        ),
        ("  pin: {send: {to: '{{ inptu }}'}}", "4: agent.pin.send: unknown name 'inptu'"),
        (
            "notify: {when: often}",
            "4: notify.when: expected 'change', 'acted', 'always' or 'never'",
        ),
        ("  schema: {type: objet}", "4: agent.schema: not a valid JSON Schema at $.type"),
        ("  schema: {$ref: 'http://127.0.0.1/s'}", "4: agent.schema: cannot follow $ref"),
        ("triggers: [{cron: '0 0 9 ? * 2'}]", "4: triggers.cron: '0 0 9 ? * 2' needs a `dialect`"),
        ("triggers: [{every: 1h, dialect: unix}]", "`dialect` does not go with `every`"),
        ("triggers: [{at: tomorrow}]", "4: triggers.at: expected an ISO time"),
        ("triggers: [{every: 1h, if: inptu.x}]", "4: triggers.if: unknown name 'inptu'"),
        ("triggers: [{every: 1h, if: '{{ input.n }} > 1'}]", "write it without {{ }}"),
        ("triggers: [{every: 1h, if: input.n = 1}]", "4: triggers.if: not a valid template"),
        ("triggers:\n  - webhook:", "5: triggers.webhook: give either `secret_env`, or `unsigned"),
        ("triggers: [{webhook: {secret_env: whsec_abc}}]", "the name of an environment variable"),
        ("triggers: [{webhook: {secret: A, unsigned: true}}]", "did you mean 'secret_env'?"),
        ("triggers: [{file: {path: a, setle: 1s}}]", "did you mean 'settle'?"),
        ("triggers: [{file: a, every: 1s}]", "put `every` inside `file`"),
        ("triggers: [{file: a}, {file: a}]", "4: two triggers are both 'file a'"),
        ("triggers: [{table: {url_env: A, query: q, cursor: c, start: now}}]", "move with every"),
        ("triggers: [{table: {url_env: A, query: q, cursor: c}}]", "give `start`"),
        ("calendar: China", "4: calendar: 'China' is neither a country's code"),
        ("calendar: US-XX", "4: calendar.country: US has no region 'XX'"),
        ("calendar: {holidays: [1/5/2027]}", "4: calendar.holidays: expected a date"),
        ("business_date: yesterday", "4: business_date: expected 'same_day', "),
        ("steps: [{id: a, rule: input, on_fail: {to: ops}}]", "add `then: person`"),
        ("overlap: wait", "4: overlap: expected 'skip', 'queue' or 'replace', got 'wait'"),
        ("key: {{ input.id }}", "4: put quotes around a value that starts with {{"),
        ("key: '{{ inptu.id }}'", "4: key: unknown name 'inptu'; did you mean 'input'?"),
        ("key: '{{ input.id'", "4: key: not a valid template"),
        ("key: '{{ input | nonsense }}'", "4: key: not a valid template"),
        ("owner: someone", '4: not valid YAML: found duplicate key "owner"'),
        ("\trole: x", "use spaces, not tabs"),
        ("  role: Note: be careful", "put quotes around the value"),
        ("limits: {turns: 0}", "4: limits.turns: should be greater than or equal to 1"),
        ("review_by: 30/06/2027", "4: review_by: expected a date such as 2027-06-30"),
        ("lane:\xa0batch\noverlap: skip", "line 4 has a no-break space"),
        ("```", "remove the Markdown fence"),
        ("review_by: 2027-02-30", "4: review_by: expected a date"),
        ("x: " + "[" * 70 + "]" * 70, "nested deeper than the limit of 64 levels"),
        ("x: " + "[" * 5000, "nested deeper than the limit of 64 levels"),
        ("x: &x [*x]", "nested deeper than the limit of 64 levels"),
        ("# " + "x" * 2**20, "larger than the limit of 1 MiB"),
        (
            "x: !!python/object/apply:os.getcwd []",
            "4: not valid YAML: could not determine a constructor",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_line(load, extra, message):
    jobs, (problem,) = load(f"{GOOD}{extra}\n")

    assert jobs == []
    assert problem.startswith("jobs/job.yaml")
    assert message in problem
    assert "\n" not in problem


def test_every_mistake_is_reported_at_once(load):
    load("", name="empty.yml")
    load(GOOD, name="two words.yaml")
    load(GOOD.encode("utf-16"), name="wide.yaml")
    load("not: [yaml", name=".editor-swap.yaml")

    _, problems = load("agent: {}\noverlap: fast\n")

    assert problems == [
        "jobs/empty.yml:1: 'owner' is required",
        "jobs/job.yaml:1: 'owner' is required",
        "jobs/job.yaml:1: 'agent.goal' is required",
        "jobs/job.yaml:2: overlap: expected 'skip', 'queue' or 'replace', got 'fast'",
        "jobs/two words.yaml: rename it, with at most 100 letters, digits, - and _",
        "jobs/wide.yaml: the file is not UTF-8 text; save it as UTF-8",
    ]


def test_aliases_cannot_multiply_a_small_file(load):
    levels = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))

    _, (problem,) = load(f"a0: &a0 x\n{levels}")

    assert "aliases expand to too many values" in problem


def test_a_job_file_never_reads_the_environment(load, monkeypatch):
    monkeypatch.setenv("SOME_NAME", "value")

    (job,), _ = load(GOOD + "  role: ${SOME_NAME}\n")

    assert job.agent.role == "${SOME_NAME}"


@pytest.fixture
def config(tmp_path):
    def config(text):
        (tmp_path / "matins.yaml").write_text(textwrap.dedent(text))
        return load_config(Settings(workspace=tmp_path))

    return config


def test_variables_are_values_and_never_yaml(config, monkeypatch):
    monkeypatch.setenv("THE_KEY", "a: [b #c\n")

    model = config("""
        models:
          default:
            name: ${THE_MODEL:-small}
            api_key: ${THE_KEY}
        """).model("default")

    assert (model.name, model.api_key) == ("small", "a: [b #c")


def test_config_mistakes_name_the_line_and_never_the_secret(config):
    with pytest.raises(InvalidWorkspace, match=r"matins.yaml:3: .* variable UNSET_NAME is not set"):
        config("models:\n  m:\n    name: ${UNSET_NAME}")
    with pytest.raises(
        InvalidWorkspace, match=r"'models\.m\.apikey'; did you mean 'api_key'"
    ) as error:
        config("models:\n  m: {name: n, apikey: hunter2hunter2}")
    assert "hunter2" not in str(error.value)


def test_the_environments_key_goes_only_to_the_environments_endpoint(config, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only")

    loaded = config(
        "models: {theirs: {name: a}, local: {name: b, base_url: 'http://localhost/v1'}}"
    )

    assert loaded.model("theirs").api_key == loaded.model("default").api_key == "sk-for-openai-only"
    assert loaded.model("local").api_key == ""


def test_with_no_model_there_is_no_stand_in(config):
    with pytest.raises(MatinsError, match="no model is set up: set OPENAI_API_KEY"):
        config("").model("default")


def test_a_running_process_follows_the_file_and_outlives_a_bad_edit(config, tmp_path):
    config("models: {default: {name: first}}")
    live = LiveConfig(Settings(workspace=tmp_path))

    config("models: {default: {name: the second}}")
    assert live.get().model("default").name == "the second"
    (tmp_path / "matins.yaml").write_text("models: [")
    assert live.get().model("default").name == "the second"


def test_a_channel_with_a_mistake_is_not_also_called_missing(tmp_path):
    (tmp_path / "matins.yaml").write_text("channels: {ops: {type: Webhook}}\nnotify: {to: [ops]}")

    with pytest.raises(InvalidWorkspace) as refusal:
        load_config(Settings(workspace=tmp_path))

    assert [problem.line for problem in refusal.value.problems] == [1, 1]
