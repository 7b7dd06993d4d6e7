"""Runs an image as a container runtime would, with util-linux alone.

A container has its own mounts, host name and PID 1, and shares this machine's network. There is no
user namespace: its user really is that user, so file permissions count.
"""

import shlex
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from matins.processes import Child
from tests.support.programs import run_program
from tests.support.waiting import wait_for

NAMESPACES = ("--mount", "--pid", "--uts", "--ipc")


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What a pod asks for. The rest comes from the image."""

    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    user: tuple[int, int] | None = None
    mounts: dict[str, list[str]] = field(default_factory=dict)  # The arguments of `mount`.
    grace: int = 10


class Container:
    """Its root is read-only, and it has no capabilities and can gain no privileges."""

    def __init__(self, image, spec, folder):
        self.spec, self.name, self.log = spec, folder.name, folder / "log"
        self.env = dict(pair.split("=", 1) for pair in image.config["Env"]) | spec.env
        uid, gid = spec.user or _default_user(image)
        self._confine = [
            *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--no-new-privs"),
            *("--bounding-set=-all", "--inh-caps=-all", "--pdeathsig=keep"),
        ]
        (folder / "hosts").write_text(f"127.0.0.1 localhost {self.name}\n")
        mounts = {
            "/proc": ["--types=proc", "proc"],
            "/sys": ["--types=sysfs", "--read-only", "sysfs"],
            "/dev/shm": ["--types=tmpfs", "--options=size=64m,noexec", "shm"],
            "/etc/hosts": ["--bind", "--read-only", f"{folder}/hosts"],
        } | spec.mounts
        root = str(image.root)
        (image.root / "etc/hosts").touch()
        enter = ("unshare", f"--root={root}", f"--wd={image.config['WorkingDir']}")
        steps = [
            ["hostname", self.name],
            *(["mkdir", "--parents", root + path] for path in mounts if path != "/etc/hosts"),
            ["mount", "--bind", "--read-only", root, root],
            *(["mount", *source, root + path] for path, source in mounts.items()),
            ["exec", *enter, *self._confine, *image.config["Entrypoint"], *spec.command],
        ]
        script = " && ".join(map(shlex.join, steps))
        with self.log.open("wb") as log:
            self.child = Child(
                ["unshare", *NAMESPACES, "--kill-child", "sh", "-c", script],
                env=self.env,
                stdout=log,
                stderr=log,
            )

    @property
    def first_process(self):
        def started():
            assert self.child.alive, self.log.read_text()
            children = psutil.Process(self.child.pid).children()
            return children and children[0].uids().real != 0 and children[0]

        return wait_for(started, self.log.read_text)

    def run(self, *command, check=True, timeout=120):
        """As `kubectl exec` does."""
        enter = ("nsenter", f"--target={self.first_process.pid}", *NAMESPACES, "--root", "--wd")
        inside = [*enter, *self._confine, *command]
        return run_program(inside, check=check, timeout=timeout, env=self.env)

    def output(self):
        return self.log.read_text()

    def stays_up(self, seconds):
        with suppress(subprocess.TimeoutExpired):
            self.child.process.wait(seconds)
        assert self.child.alive, self.log.read_text()

    def terminate(self):
        self.first_process.send_signal(signal.SIGTERM)

    def exit_status(self, seconds=None):
        """It must end within its grace period, unless it is given another time."""
        return self.child.process.wait(self.spec.grace if seconds is None else seconds)


def _default_user(image):
    accounts = (line.split(":") for line in (image.root / "etc/passwd").read_text().splitlines())
    (found,) = [(uid, gid) for _, _, uid, gid, *_ in accounts if uid == image.config["User"]]
    return found
