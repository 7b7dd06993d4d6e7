"""Starts pods as containers, and runs their probes."""

import itertools
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass

import httpx2

from tests.deploy.container import Container, Spec

# The console's server ends by raising SIGTERM again, once it has finished its requests.
CLEAN_EXIT = {"console": 143}
CONFINED = {
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}


@dataclass(frozen=True)
class Probe:
    check: list[str] | str  # A command, or a URL.
    timeout: int


class Pod(Container):
    def __init__(self, image, spec, folder, probes, port):
        super().__init__(image, spec, folder)
        self.probes = probes
        self.url = port and f"http://127.0.0.1:{port}"

    def passes(self, probe):
        assert self.child.alive, self.log.read_text()
        try:
            if isinstance(probe.check, str):
                return httpx2.get(probe.check, timeout=probe.timeout).status_code == 200
            return not self.run(*probe.check, check=False, timeout=probe.timeout).returncode
        except (httpx2.TransportError, subprocess.TimeoutExpired):
            return False

    def wait_until_ready(self):
        deadline = time.monotonic() + 120  # What the chart's startup probes allow.
        for probe in self.probes.values():
            while not self.passes(probe):
                assert time.monotonic() < deadline, self.log.read_text()
                self.stays_up(0.25)

    def succeeds(self):
        assert self.exit_status(120) == 0, self.log.read_text()


class Fleet(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._numbers = itertools.count(1)

    def pod(self, image, owner, secret):
        """One pod of a Deployment or a Job. `secret` is the content of the chart's Secret."""
        pod, folder = owner["spec"]["template"]["spec"], self._place(owner["metadata"]["name"])
        (container,) = pod["containers"]
        assert container["securityContext"] == CONFINED
        assert container["envFrom"] == [{"secretRef": {"name": "matins"}}]
        env = {
            each["name"]: each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
            for each in container.get("env", [])
        }
        for volume in pod["volumes"]:
            assert volume["emptyDir"] == {}
            (folder / volume["name"]).mkdir()
            (folder / volume["name"]).chmod(0o777)
        spec = Spec(
            command=container["args"],
            env=secret | env,
            user=(pod["securityContext"]["runAsUser"], pod["securityContext"]["runAsGroup"]),
            mounts={
                each["mountPath"]: ["--bind", str(folder / each["name"])]
                for each in container["volumeMounts"]
            },
            grace=pod["terminationGracePeriodSeconds"],
        )
        ports = {each["name"]: each["containerPort"] for each in container.get("ports", [])}
        probes = {
            kind: _kubernetes_probe(probe, ports)
            for kind in ("startup", "readiness", "liveness")
            if (probe := container.get(f"{kind}Probe"))
        }
        return self._keep(Pod(image, spec, folder, probes, ports.get("http")))

    def idle(self, image):
        """A container to run commands in, with no place to write but /tmp."""
        spec = Spec(command=["sleep", "infinity"], mounts={"/tmp": ["--types=tmpfs", "tmpfs"]})
        return self._keep(Container(image, spec, self._place("idle")))

    def _place(self, name):
        (folder := self._folder / f"{name}-{next(self._numbers)}").mkdir()
        return folder

    def _keep(self, container):
        self.callback(lambda: print(f"--- {container.name}\n{container.log.read_text()[-5000:]}"))
        self.callback(container.child.kill)
        return container


def _kubernetes_probe(probe, ports):
    get = probe.get("httpGet")
    check = (
        f"http://127.0.0.1:{ports[get['port']]}{get['path']}" if get else probe["exec"]["command"]
    )
    return Probe(check, probe.get("timeoutSeconds", 1))
