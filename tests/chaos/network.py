"""Test hosts: a network namespace and a small disk each, on one bridge that leads nowhere else."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.namespaces import in_network

_INSIDE = "MATINS_CHAOS_ISOLATED"
_NAMESPACES = Path("/run/netns")
_numbers = itertools.count(1)


def isolate():
    """Start this program again in namespaces of its own, so that all it makes ends with it."""
    if _INSIDE in os.environ:
        return
    if os.geteuid() or not all(map(shutil.which, ("unshare", "ip", "nft"))):
        sys.exit("The hosts are network namespaces. Run this as root, with iproute2 and nftables.")
    command = ["unshare", "--net", "--mount", sys.executable, *sys.orig_argv[1:]]
    os.execvpe(command[0], command, os.environ | {_INSIDE: "1"})


def _run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


class Host:
    def __init__(self, name, address):
        self.name, self.address = name, address
        self.env = {}  # For the processes on it.

    def entered(self):
        """A process that this thread starts meanwhile runs on the host."""
        return in_network(_NAMESPACES / self.name)

    @contextmanager
    def dropping(self, senders, percent=100):
        """Their packets vanish on the way here. It gives a function that counts those."""
        table, addresses = f"fault{next(_numbers)}", ", ".join(each.address for each in senders)
        some = f"numgen random mod 100 < {percent}" * (percent < 100)
        rule = f"type filter hook input priority 0; ip saddr {{ {addresses} }} {some} counter drop;"
        self._nft("-f", "-", input=f"table ip {table} {{ chain input {{ {rule} }}; }}")

        def dropped():
            return int(re.search(r"packets (\d+)", self._nft("list", "table", table))[1])

        try:
            yield dropped
        finally:
            self._nft("delete", "table", table)

    def _nft(self, *arguments, **options):
        with self.entered():
            return _run("nft", *arguments, **options)


class Network:
    """This process stays on the bridge itself, as the host `world`."""

    def __init__(self):
        assert _INSIDE in os.environ
        _NAMESPACES.mkdir(exist_ok=True)
        _run("mount", "-t", "tmpfs", "tmpfs", _NAMESPACES)
        self.world = Host("world", "10.213.0.1")
        self.hosts = [self.world]
        _run("ip", "netns", "attach", "world", os.getpid())
        _run("ip", "link", "add", "hub", "address", "02:00:00:00:00:01", "type", "bridge")
        self._bring_up(self.world, "hub")

    def host(self, name):
        if known := next((host for host in self.hosts if host.name == name), None):
            return known
        self.hosts.append(host := Host(name, f"10.213.0.{len(self.hosts) + 1}"))
        _run("ip", "netns", "add", name)
        _run("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        _run("ip", "link", "set", name, "master", "hub", "up")
        self._bring_up(host, "eth0")
        return host

    def _bring_up(self, host, link):
        with host.entered():
            _run("ip", "address", "add", f"{host.address}/24", "dev", link)
            for each in (link, "lo"):
                _run("ip", "link", "set", each, "up")


class Disk:
    """A file system in memory, which can be filled without filling the machine's."""

    def __init__(self, folder, megabytes):
        self.folder, self._size = folder, megabytes * 2**20
        folder.mkdir()

    def __enter__(self):
        _run("mount", "-t", "tmpfs", "-o", f"size={self._size},mode=711", "tmpfs", self.folder)
        return self

    def __exit__(self, *_):
        _run("umount", "--lazy", self.folder)

    @contextmanager
    def full(self):
        ballast = self.folder / "ballast"
        with suppress(OSError), ballast.open("wb", buffering=0) as file:
            while free := shutil.disk_usage(self.folder).free:
                os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), max(free // 2, 4096))
        try:
            yield
        finally:
            ballast.unlink()
