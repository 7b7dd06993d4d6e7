"""The README's job and its message. tests/install runs its commands."""

from matins_cli.demo.sample import SampleService
from matins_cli.demo.scripted_model import inspector
from tests.support.manual import example, steady
from tests.support.site import REPOSITORY


def test_the_job_opens_one_ticket_and_sends_that_message(site, room, monkeypatch):
    for name in ("_api", "services", "tickets"):
        site.write(f"skills/{name}.py", (REPOSITORY / f"skills/{name}.py").read_text())
    site.write("jobs/inspection.yaml", example("README", "jobs/inspection.yaml"))
    site.apply()
    sent = []

    with SampleService() as sample:
        monkeypatch.setenv("SERVICES_URL", sample.address)
        for sample.broken in (False, True, True, False):
            site.run(inspector, "inspection")
            site.deliver()
            sent.append(len(room.messages))

    assert (sent, len(sample.tickets)) == ([0, 1, 1, 2], 1)
    assert steady(room.said("text")[0]) == steady(example("README", "the message"))
