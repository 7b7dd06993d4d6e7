"""A real Docker engine in namespaces of its own, whose network leads nowhere else."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from matins.processes import Child
from tests.support.namespaces import in_network
from tests.support.programs import run_program
from tests.support.waiting import wait_for

PROGRAMS = ("docker", "dockerd", "ip", "iptables", "tini")
# At this address, a container reaches the loopback of the engine's network.
HOST = "172.17.0.1"
_START = f"""
mkdir data
for folder in data /run /opt /etc/docker; do  # It must not use the machine's files, or leave any.
    [ ! -d $folder ] || mount --types=tmpfs tmpfs $folder
done
ip link set lo up
echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet
iptables --table nat --append PREROUTING --destination {HOST} --jump DNAT --to 127.0.0.1
exec tini -- dockerd --bip={HOST}/16 --cgroup-parent=/matins-tests \\
    --data-root="$PWD/data" --host="$DOCKER_HOST"
"""
# The engine is stopped with all that it started, since those share its PID namespace.
_UNSHARE = ("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child")


class Docker:
    def __init__(self, env, pid):
        self.env, self._pid = env, pid

    def __call__(self, *arguments, check=True, timeout=300, **options):
        options |= {"env": self.env, "stdin": subprocess.DEVNULL}
        return run_program(["docker", *arguments], check=check, timeout=timeout, **options)

    def process(self, pid):
        """The process that has this id in the engine's namespace."""
        family = psutil.Process(self._pid).children(recursive=True)
        return next(each for each in family if _inner_pid(each) == pid)

    def containers(self):
        """Those that are running."""
        return [Container(self, id) for id in self("ps", "--quiet").stdout.split()]


class Container:
    """One of a Compose service. It answers as a pod of `fleet.py` does."""

    def __init__(self, docker, id):
        self._docker, self._id = docker, id
        described = self._inspect()
        self.config = described["Config"]
        self.service = self.config["Labels"]["com.docker.compose.service"]
        self.env = dict(pair.split("=", 1) for pair in self.config["Env"])
        published = described["HostConfig"]["PortBindings"].values()
        self.url = next(
            (f"http://{each['HostIp']}:{each['HostPort']}" for (each,) in published), None
        )
        health = self.config.get("Healthcheck")
        self.probes = {"health": health["Test"][1:]} if health else {}

    @property
    def first_process(self):
        return self._docker.process(self._inspect()["State"]["Pid"])

    @property
    def health(self):
        """In the engine's own judgement."""
        return self._inspect()["State"]["Health"]["Status"]

    def run(self, *command, check=True):
        return self._docker("exec", self._id, *command, check=check)

    def output(self):
        return self._docker("logs", self._id).stdout

    def passes(self, probe):
        return not self.run(*probe, check=False).returncode

    def wait_until_ready(self):
        wait_for(lambda: all(map(self.passes, self.probes.values())), self.service)

    def terminate(self):
        self._docker("kill", "--signal=TERM", self._id)

    def exit_status(self):
        """It must end within its grace period."""
        grace = self.config.get("StopTimeout", 10)
        return int(self._docker("wait", self._id, timeout=grace).stdout)

    def _inspect(self):
        return json.loads(self._docker("inspect", self._id).stdout)[0]


@contextmanager
def engine(folder, compose):
    """Meanwhile this thread is on the engine's network, where the published ports are."""
    (folder / "cli-plugins").mkdir()
    (folder / "cli-plugins/docker-compose").symlink_to(compose)
    env = {
        "DOCKER_HOST": f"unix://{folder}/socket",
        "DOCKER_CONFIG": str(folder),
        "PATH": os.environ["PATH"],
    }
    with (log := folder / "log").open("wb") as output:
        command = [*_UNSHARE, "sh", "-ec", _START]
        child = Child(command, cwd=folder, env=env, stdout=output, stderr=output)
    docker = Docker(env, child.pid)
    try:
        wait_for(lambda: not child.alive or docker("info", check=False).returncode == 0)
        assert child.alive, log.read_text()
        with in_network(Path(f"/proc/{child.pid}/ns/net")):
            yield docker
    finally:
        # The kernel ends the rest of a PID namespace before its first process is collected.
        for first in psutil.Process(child.pid).children() if child.alive else ():
            first.kill()
        child.process.wait(60)
        child.kill()


def _inner_pid(process):
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):  # Such as a health check that has ended.
        return None
    return int(re.search(r"NSpid:\t\d+\t(\d+)", status)[1])
