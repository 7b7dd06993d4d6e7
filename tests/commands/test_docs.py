"""The examples in the README and the manual, run as written."""

import re

import pytest

from matins.settings import Settings
from tests.support.site import REPOSITORY, command

SYNC_SKILLS = """
from matins import skill

@skill.read
def fetch_rows(after: int, limit: int): ...

@skill.write
def store_rows(rows: list[int]): ...
"""


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


@pytest.fixture
def workspace(tmp_path):
    command("matins", "init", tmp_path)
    return tmp_path


def test_the_readmes_job_passes_the_manuals_test(workspace, urls):
    (workspace / "skills/disk.py").write_text(*examples("README.md", "python"))
    (workspace / "jobs/disks.yaml").write_text(*examples("README.md", "yaml"))
    (workspace / "test_disks.py").write_text(*examples("docs/testing.md", "python"))
    env = {"MATINS_DATABASE_URL": urls.database, "MATINS_REDIS_URL": urls.redis}

    command("pytest", "-p", "no:celery", cwd=workspace, env=env)

    assert (workspace / "alerts.txt").read_text() == "/ Rotate the logs.\n"


def test_the_manuals_files_pass_check(workspace):
    job, sync, config = examples("docs/jobs.md", "yaml")
    channels, routing = examples("docs/notifications.md", "yaml")
    (workspace / "jobs/example.yaml").write_text(job)
    (workspace / "jobs/sync.yaml").write_text(sync + routing)
    (workspace / "skills/sync.py").write_text(SYNC_SKILLS)
    (workspace / "skills/example.py").write_text(*examples("docs/skills.md", "python"))
    (workspace / "matins.yaml").write_text(re.sub(r"channels:\n.*\nnotify.*\n", channels, config))
    env = dict.fromkeys(re.findall(r"\$\{(\w+)", config + channels), "http://127.0.0.1/unused")

    checked = command("matins", "check", cwd=workspace, env=env)

    assert checked.stdout + checked.stderr == "No problems. Jobs: 3. Skills: 11.\n"


def test_every_setting_is_in_the_manual():
    documented = set(re.findall(r"MATINS_(\w+)", (REPOSITORY / "docs/operations.md").read_text()))

    assert documented == {name.upper() for name in Settings.model_fields} | {"OPERATOR"}
