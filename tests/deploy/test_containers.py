"""Each container of the chart, from the image, through a job."""

from matins.embedded.servers import free_port
from tests.deploy.checks import check_stopping_during_a_call, exercise, matins
from tests.support.waiting import wait_for


def test_the_charts_containers(tools, workspace_image, fleet, secret, world, ops):
    workloads = tools.workloads()
    assert len(workloads) == 7

    fleet.pod(workspace_image, workloads.pop("apply"), secret).succeeds()
    running = {name: fleet.pod(workspace_image, each, secret) for name, each in workloads.items()}
    for pod in running.values():
        pod.wait_until_ready()

    token = matins(running["console"].run, "tokens", "create", "you", "--role", "admin")["token"]
    exercise(running, token, world, ops)
    reader = fleet.idle(workspace_image)
    reader.env |= secret
    check_stopping_during_a_call(running, world, reader.run)


def test_a_worker_that_cannot_reach_the_broker_never_starts(tools, workspace_image, fleet, secret):
    """Or a wrong Secret would replace every good worker."""
    workloads = tools.workloads()
    fleet.pod(workspace_image, workloads["apply"], secret).succeeds()
    wrong = secret | {"MATINS_BROKER_URL": f"redis://127.0.0.1:{free_port()}"}

    lost = fleet.pod(workspace_image, workloads["worker-default"], wrong)

    wait_for(lambda: "Cannot connect" in lost.log.read_text(), lost.log.read_text)
    assert not lost.passes(lost.probes["startup"])
