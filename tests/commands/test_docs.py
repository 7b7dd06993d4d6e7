"""The examples in the README and the manual, run as written."""

import re

import pytest

from matins.settings import Settings
from tests.support.site import REPOSITORY, command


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
    job, config = examples("docs/jobs.md", "yaml")
    (workspace / "jobs/example.yaml").write_text(job)
    (workspace / "matins.yaml").write_text(config)
    (workspace / "skills/example.py").write_text(*examples("docs/skills.md", "python"))

    checked = command("matins", "check", cwd=workspace, env={"LLM_API_KEY": "key"})

    assert checked.stdout + checked.stderr == "No problems. Jobs: 2. Skills: 5.\n"


def test_every_setting_is_in_the_manual():
    documented = set(re.findall(r"MATINS_(\w+)", (REPOSITORY / "docs/operations.md").read_text()))

    assert documented == {name.upper() for name in Settings.model_fields}
