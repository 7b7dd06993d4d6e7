"""docs/tracing.md"""

from matins.testing import call, finish
from tests.support.manual import example, shell_lines
from tests.support.otlp import Receiver


def test_the_variable_sends_a_runs_trace_to_the_collector(site, monkeypatch):
    """The collector is on loopback. tests/install runs the `pip` line too."""
    _, (_, setting) = shell_lines(example("tracing", "turn it on"))
    variable = setting.partition("=")[0]
    with Receiver() as collector:
        monkeypatch.setenv(variable, collector.address)
        site.job()

        run = site.run([call("look"), finish("no-op")])
        site.app.tracer.close()

    chat = ("chat gpt-6-luna",)
    assert collector.tree() == [
        ("invoke_agent job", ("attempt", chat, ("execute_tool look",), chat))
    ]
    assert {span.trace_id for span in collector.spans} == {run.trace_id}
