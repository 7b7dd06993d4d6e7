"""Each container's own command and probes, with no Docker engine.

bubblewrap gives each the image's user, a read-only root, a /tmp and a PID 1 of its own. The
programs are this environment's, and the servers embedded ones.
"""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psutil
import pytest

from matins.db.schema import temporary_schema
from matins.embedded.servers import free_port
from matins.processes import Child
from tests.support.site import BIN, REPOSITORY
from tests.support.waiting import wait_for

DOCKERFILE = (REPOSITORY / "deploy/Dockerfile").read_text()
(ENTRYPOINT,) = map(json.loads, re.findall(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M))
(USER,) = re.findall(r"^USER (\d+)", DOCKERFILE, re.M)
IMAGE_ENV = dict(pair.split("=") for pair in re.search(r"^ENV (.*)", DOCKERFILE, re.M)[1].split())
SYSTEM = ("/usr", "/etc", "/bin", "/lib", "/lib64", sys.prefix, sys.base_prefix, REPOSITORY)


class Container:
    def __init__(self, tools, workspace, tmp, command, env):
        self.tmp = tmp
        tmp.mkdir()
        shared = (
            path
            for folder in (*SYSTEM, tools.bin.parent)
            for path in ("--ro-bind-try", folder, folder)
        )
        self._box = [
            *(tools.bin / "bwrap", "--unshare-user", "--uid", USER, "--gid", USER, "--unshare-pid"),
            *("--as-pid-1", "--bind", tmp, "/tmp", *shared, "--ro-bind", workspace, "/workspace"),
            *("--proc", "/proc", "--dev", "/dev", "--remount-ro", "/", "--chdir", "/workspace"),
        ]
        self._env = IMAGE_ENV | env | {"PATH": f"{BIN}:/usr/bin:/bin:{tools.bin}"}
        self.log = tmp.with_suffix(".log")
        with self.log.open("wb") as log:
            self.child = Child(
                [*self._box, *ENTRYPOINT, *command], env=self._env, stdout=log, stderr=log
            )

    def run(self, *command):
        return subprocess.run([*self._box, *command], env=self._env, capture_output=True, text=True)

    def passes(self, probe):
        assert self.child.alive, self.log.read_text()
        if isinstance(probe, list):
            return self.run(*probe).returncode == 0
        try:
            return httpx2.get(probe).status_code == 200
        except httpx2.TransportError:
            return False

    @property
    def first_process(self):
        return psutil.Process(self.child.pid).children()[0]


@pytest.fixture
def secret(urls, site):
    with temporary_schema(urls.database) as database:
        yield {
            "MATINS_DATABASE_URL": database,
            "MATINS_REDIS_URL": urls.redis,
            "MATINS_REDIS_PREFIX": site.settings.redis_prefix,
            "MATINS_LINK_SECRET": "x" * 16,
            "FLOWER_BASIC_AUTH": "ann:a-password",
            "WORLD_URL": site.world.address,
        }


@pytest.fixture
def start(tools, site, tmp_path_factory):
    if tools("bwrap", "--unshare-user", "--ro-bind", "/", "/", "true", check=False).returncode:
        pytest.skip("needs user namespaces")
    for lane in ("realtime", "default", "batch"):
        site.job(lane, lane=lane, steps=[{"id": "it", "skill": "look", "with": {"at": lane}}])
    folder = tmp_path_factory.mktemp("containers")
    with ExitStack() as stack:

        def start(name, command, env):
            container = Container(tools, site.root, folder / name, command, env)
            stack.callback(container.child.kill)
            return container

        yield start


def exercise(site, start, setup, services):
    """`setup` is a command and its variables. So is each service, followed by its probes."""
    applying = start("apply", *setup)
    assert applying.child.process.wait(120) == 0, applying.log.read_text()
    running = {name: start(name, command, env) for name, (command, env, _) in services.items()}
    for name, (*_, probes) in services.items():
        for probe in probes:
            wait_for(lambda: running[name].passes(probe), running[name].log.read_text)  # noqa: B023
    beat = running["beat"]
    assert "Read-only" in beat.run("touch", "/anything").stderr
    for lane in ("realtime", "default", "batch"):
        assert beat.run("matins", "run", lane, "--wait").returncode == 0

    (stuck,) = beat.first_process.children()
    stuck.suspend()
    os.utime(beat.tmp / Path(IMAGE_ENV["MATINS_PULSE_FILE"]).name, (0, 0))  # Time passes.
    assert not any(beat.passes(probe) for probe in services["beat"][2])
    stuck.resume()
    wait_for(lambda: all(beat.passes(probe) for probe in services["beat"][2]))

    gate = site.world.hold("default")
    run = json.loads(beat.run("matins", "run", "default", "--json").stdout)
    gate.wait_until_reached()
    for name, container in running.items():
        assert container.first_process.name() == "tini", name
        container.first_process.send_signal(signal.SIGTERM)
    assert beat.child.process.wait(30) == 0
    gate.open()
    # The console ends by raising the signal again.
    assert {c.child.process.wait(30) for c in running.values()} <= {0, 128 + signal.SIGTERM}
    shown = json.loads(beat.run("matins", "show", run["id"], "--json").stdout)
    assert [step["status"] for step in shown["steps"]] == ["ok"]


def test_the_charts_containers(tools, site, start, secret):
    objects = tools.objects(
        console={"port": free_port()}, flower={"enabled": True, "port": free_port()}
    )
    services = {}
    for each in (each for each in objects if each["kind"] in ("Deployment", "Job")):
        pod = each["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsUser"] == int(USER)
        env = secret | {e["name"]: e["value"] for e in container["env"] if "value" in e}
        probes = [
            probe["exec"]["command"]
            if "exec" in probe
            else f"http://127.0.0.1:{container['ports'][0]['containerPort']}"
            + probe["httpGet"]["path"]
            for key, probe in container.items()
            if key.endswith("Probe")
        ]
        services[each["metadata"]["name"].removeprefix("matins-")] = (
            container["args"],
            env,
            probes,
        )

    assert len(services) == 7
    command, env, (startup, _) = services["worker-default"]
    exercise(site, start, services.pop("apply")[:2], services)

    # Or a wrong Secret would replace every good worker.
    lost = start("lost", command, env | {"MATINS_BROKER_URL": f"redis://127.0.0.1:{free_port()}"})
    wait_for(lambda: "Cannot connect" in lost.log.read_text(), lost.log.read_text)
    assert not lost.passes(startup)


def test_the_compose_files_containers(tools, site, start, secret):
    variables = dict.fromkeys(("POSTGRES_PASSWORD", "REDIS_PASSWORD"), "a-password") | secret
    variables |= {"CONSOLE_PORT": str(free_port()), "FLOWER_PORT": str(free_port())}
    assert "the path of your workspace" in tools.compose(**variables).stderr
    config = tools.compose(**variables, WORKSPACE=str(site.root))
    assert (config.returncode, config.stderr) == (0, "")
    services = {
        name: (
            each["command"],
            each["environment"] | secret,
            [each["healthcheck"]["test"][1:]] if "healthcheck" in each else [],
        )
        for name, each in json.loads(config.stdout.replace("$$", "$"))["services"].items()
        if each["image"] == "matins"
    }

    assert services.keys() == {"apply", "worker", "beat", "console", "flower"}
    exercise(site, start, services.pop("apply")[:2], services)
