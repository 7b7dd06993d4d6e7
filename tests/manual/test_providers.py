"""docs/providers.md. tests/engine/test_providers.py runs each provider's matins.yaml."""

from matins.testing import finish
from tests.support.following import recipe_of
from tests.support.manual import example, shell_lines
from tests.support.providers.base import Provider


def test_the_variables_lead_a_job_to_the_local_model(site, monkeypatch):
    """An imitation stands in for llama.cpp. tests/local_model runs the whole block on that."""
    serve, (_, *variables), demo = shell_lines(example("providers", "a local model"))
    exported = dict(each.split("=") for each in variables)
    assert exported["OPENAI_BASE_URL"] == "http://127.0.0.1:8080/v1"
    with Provider([finish("no-op")]) as llama:
        for name, value in (exported | {"OPENAI_BASE_URL": llama.url}).items():
            monkeypatch.setenv(name, value)
        site.job()

        run = site.work(site.fire())

    assert (run.verdict, llama.requests[0].body["model"]) == ("no-op", "smollm3")
    assert recipe_of(*serve).split() == [".venv/bin/python", "-m", "evals.llama"]
    assert recipe_of(*demo).split() == [".venv/bin/matins", "demo"]
