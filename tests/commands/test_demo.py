import re
import sys
import zipfile
from itertools import groupby

import pytest
from hatchling.builders.wheel import WheelBuilder

from matins.testing import call, finish
from matins_cli.demo.scripted_model import inspector
from matins_cli.demo.stage import Stage
from tests.conftest import SERVER_URLS
from tests.support.providers.openai import OpenAI
from tests.support.site import REPOSITORY, command


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(installed := tmp_path / "site")
    env = SERVER_URLS | {"PYTHONPATH": str(installed)}
    where = command(sys.executable, "-c", "import matins_cli as m; print(m.__file__)", env=env)

    done = command("matins", "demo", env=env, cwd=tmp_path, timeout=300)

    assert where.stdout.startswith(str(installed))
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {
        *("matins", "matins_worker", "matins_beat", "matins_console", "matins_cli")
    }
    for words in ("scripted stand-in", "no-op", "SIGKILL", "service itself: 1", "ran twice: 0"):
        assert words in done.stdout
    story = re.findall(r"The channel gets|Nothing is sent", done.stdout)
    assert [key for key, _ in groupby(story)][:4] == ["Nothing is sent", "The channel gets"] * 2
    assert story.count("The channel gets") == 2


def test_the_demo_uses_the_model_it_is_given_and_fails_if_no_ticket_is_opened(urls, model):
    def complacent(request):
        wanted = inspector(request)
        return wanted if wanted == call("service_health") else finish("no-op", "Looks fine.")

    model.script = complacent
    env = {"MATINS_DATABASE_URL": urls.database, "MATINS_REDIS_URL": urls.redis}

    done = command("matins", "demo", env=env, check=False)

    assert done.returncode == 1
    assert "stand-in" not in done.stdout
    assert "failed tickets counted by the service itself: 0" in done.stdout


def test_the_demo_finds_a_slow_run_behind_the_slots_that_were_skipped_meanwhile(site):
    site.job(overlap="skip")
    site.model.script = [finish("no-op")]
    stage = Stage(site.app, service=None, inbox=None, nodes={})
    slow = site.fire()
    assert {site.fire().state for _ in range(1000)} == {"skipped"}
    assert (stage.run_of(slow.trace_id).id, stage.ended()) == (slow.id, [])

    site.work(slow)

    assert [run.id for run in stage.ended()] == [slow.id]


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/chat/completions"])
def test_the_demo_passes_on_either_of_openais_apis(urls, path):
    with OpenAI(inspector) as openai:
        openai.serves_responses = path == "/v1/responses"
        env = {"MATINS_DATABASE_URL": urls.database, "MATINS_REDIS_URL": urls.redis}

        done = command("matins", "demo", env=env | {"OPENAI_BASE_URL": openai.url}, timeout=300)

    assert ("SIGKILL" in done.stdout, openai.received[-1].path) == (True, path)
