"""The manual's `docker compose` lines, on a real Docker engine."""

import shutil
import tempfile
from pathlib import Path

import pytest

from matins.embedded.install import binaries, fetch
from tests.deploy.base_image import BASE_PATH, base_archive
from tests.deploy.checks import check_stopping_during_a_call, exercise
from tests.deploy.docker import HOST, PROGRAMS, engine
from tests.support.manual import example, shell_lines
from tests.support.site import REPOSITORY
from tests.support.waiting import answer, wait_for

UP, CREATE_TOKEN = shell_lines(example("deployment", "start Compose"))
(APPLY,) = shell_lines(example("deployment", "apply with Compose"))
COMPOSE = UP[: UP.index("up")]


def stand_in(docker, tag, programs, entrypoint=None):
    """For a server's official image. conda-forge's programs work only where they were installed."""
    prefix = programs.parent
    container = docker("run", "--detach", "base", "/bin/mkdir", "--parents", prefix).stdout.strip()
    docker("wait", container)
    docker("cp", prefix, f"{container}:{prefix.parent}")
    changes = [f"--change=ENV PATH={programs}:{BASE_PATH}", "--change=CMD []"]
    if entrypoint:
        docker("cp", entrypoint, f"{container}:/entrypoint")
        changes.append('--change=ENTRYPOINT ["/entrypoint"]')
    docker("commit", *changes, container, tag)


@pytest.fixture(autouse=True)
def docker(tools, builder, matins_image):
    """It comes first, so that the other fixtures' servers listen on the engine's network."""
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")
    # Fetched now, since the engine's network leads nowhere.
    postgres, redis = binaries(), fetch("redis8", ["redis-server 8.*"]) / "bin"
    with (
        tempfile.TemporaryDirectory(prefix="matins-docker-") as folder,
        engine(Path(folder), tools.bin / "docker-compose") as docker,
    ):
        builder.save("matins", archive := Path(folder, "matins.tar"))
        docker("load", "--input", archive)
        docker("import", base_archive(), "base")
        stand_in(docker, "postgres:18", postgres, Path(__file__).with_name("postgres.sh"))
        stand_in(docker, "redis:8", redis)
        yield docker


@pytest.fixture
def workspace(tmp_path):
    return shutil.copytree(Path(__file__).with_name("workspace"), tmp_path / "ops")


@pytest.fixture
def type_in(docker, workspace, outside, tmp_path):
    """Runs a line in a clone that has the manual's `.env`, and the workspace's own variables."""
    (tmp_path / "deploy").mkdir()
    shutil.copy(REPOSITORY / "deploy/compose.yaml", tmp_path / "deploy")
    shown = example("deployment", "deploy/.env").replace("/home/you/ops", str(workspace))
    added = "".join(f"{name}={value}\n" for name, value in outside.items())
    (tmp_path / "deploy/.env").write_text(shown + added.replace("127.0.0.1", HOST))

    def type_in(program, *arguments, check=True):
        assert program == "docker"
        return docker(*arguments, cwd=tmp_path, check=check)

    yield type_in
    print(type_in(*COMPOSE, "logs", "--tail=20", check=False).stdout)
    type_in(*COMPOSE, "down", "--timeout=0", check=False)  # Or their cgroups would stay.


def started(docker):
    """Matins's containers, once the engine holds each to be healthy."""
    found = [each for each in docker.containers() if each.config["Image"] == "matins"]
    assert sorted(each.service for each in found) == ["beat", "console", "flower", *["worker"] * 2]
    running = {each.service: each for each in found}
    (running["other worker"],) = {*found} - {*running.values()}
    for each in found:
        if each.probes:
            wait_for(lambda each=each: each.health == "healthy", each.service, timeout=120)
    wait_for(lambda: answer(running["flower"].url), "Flower")
    return running


def check_that_a_missing_workspace_is_named(type_in, dot_env):
    dot_env.write_text((whole := dot_env.read_text()).replace("WORKSPACE", "OTHER"))
    assert "the path of your workspace" in type_in(*UP, check=False).stderr
    dot_env.write_text(whole)


def check_applying_a_change(type_in, job):
    job.write_text((right := job.read_text().replace("sre@", "ops@")) + "agnet: {}\n")
    refused = type_in(*APPLY, check=False)
    assert (refused.returncode, "agnet" in refused.stderr) == (1, True)
    job.write_text(right)
    assert "order v2" in type_in(*APPLY).stdout


def test_from_the_first_start_to_a_restart(docker, type_in, workspace, world, ops, tmp_path):
    def in_a_new_container(*command):
        return type_in(*APPLY, *command)

    check_that_a_missing_workspace_is_named(type_in, tmp_path / "deploy/.env")

    assert type_in(*COMPOSE, "config").stderr == ""
    type_in(*UP)
    token = type_in(*CREATE_TOKEN).stdout.strip()

    running = started(docker)
    urls = running["console"].url, running["flower"].url
    assert urls == ("http://127.0.0.1:8470", "http://127.0.0.1:5555")
    exercise(running, token, world, ops)
    check_applying_a_change(type_in, workspace / "jobs/order.yaml")
    check_stopping_during_a_call(running, world, in_a_new_container)

    type_in(*COMPOSE, "down")
    type_in(*UP)

    # Redis is empty, and Postgres has its volume: the run that was handed back goes on.
    wait_for(lambda: "Placed last." in ops.said("headline"), timeout=120)
    assert [effect["text"] for effect in world.effects].count("last") == 1
    assert world.visits["read last"] == 1
