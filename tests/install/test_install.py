"""The manual's install lines, in a fresh clone of the last commit. Run `make test-install`."""

import os
import subprocess
import sys

import pytest

from tests.support.following import bash
from tests.support.manual import example
from tests.support.otlp import Receiver
from tests.support.site import BIN, REPOSITORY

ONE_TICKET = "tickets counted by the service itself: 1"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, folder], check=True)
    return folder


def newcomer(block, cwd, *path, **variables):
    """Types it in a shell that does not have this checkout's environment."""
    rest = (each for each in os.environ["PATH"].split(":") if each != str(BIN))
    return bash(block, cwd=cwd, timeout=1200, PATH=":".join(map(str, (*path, *rest))), **variables)


def test_the_readme_installs_runs_and_tests(clone):
    """Its `make test` runs one file of the suite."""
    block = example("README", "install, run and test")

    printed = newcomer(block, clone, ARGS="tests/manual/test_readme.py")

    assert ONE_TICKET in printed
    assert " passed in " in printed


def test_the_tutorial_puts_matins_and_pytest_on_the_path(clone):
    block = example("tutorial", "install")

    printed = newcomer(block + "command -v matins pytest", clone)

    assert printed.split()[-2:] == [f"{clone}/.venv/bin/{name}" for name in ("matins", "pytest")]


@pytest.fixture
def collector():
    with Receiver() as receiver:
        yield receiver


def test_an_environment_of_your_own_runs_the_demo_and_then_gains_tracing(
    clone, collector, tmp_path
):
    """It has none of the development tools, and works outside the clone."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    install = example("tutorial", "install").partition("of your own:")[2]
    turn_on = example("tracing", "turn it on")
    turn_on = turn_on.replace("http://collector.example.com:4318", collector.address)

    def type_in(block, cwd):
        # So that a new release of a dependency cannot change the result.
        pinned = {"PIP_CONSTRAINT": str(clone / "constraints.txt")}
        return newcomer(block, cwd, tmp_path / "venv/bin", **pinned)

    type_in(install, clone)
    assert ONE_TICKET in type_in("matins demo", tmp_path)

    # The demo kills its workers, and with them any span that they have not sent.
    demo = f"cd {tmp_path} && OTEL_BSP_SCHEDULE_DELAY=50 matins demo"
    assert ONE_TICKET in type_in(turn_on + demo, clone)
    assert "execute_tool open_ticket" in {span.name for span in collector.spans}
