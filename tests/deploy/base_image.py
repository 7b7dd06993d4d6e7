"""A stand-in for python:3.13-slim that needs no registry, and this machine's way to packages."""

import ast
import ssl
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from matins.embedded.install import cache_folder
from tests.support.programs import run_program

SUITE = "trixie"  # Its Python is 3.13.
PACKAGES = "python3,python3-venv,python-is-python3,ca-certificates"
BASE_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PIP_OPTIONS = ("index-url", "extra-index-url", "trusted-host", "proxy", "default-timeout")


def output(*command):
    return run_program(command, timeout=1200).stdout


def debian_mirror():
    only = ("Origin: Debian", "Label: Debian")
    mirrors = output("apt-get", "indextargets", "--format=$(REPO_URI)", *only).split()
    return mirrors[:1]  # With none, debootstrap takes its own default.


def base_archive():
    """Its file system as a tar file, which is made once."""
    archive = cache_folder() / f"debian-{SUITE}-python.tar"
    with FileLock(archive.with_suffix(".lock")):
        if not archive.exists():
            with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
                root, made = Path(folder, "root"), Path(folder, "made.tar")
                options = ("--variant=minbase", f"--include={PACKAGES}", SUITE, root)
                # In a mount namespace, so that a failure leaves no /proc mounted in the folder.
                output("unshare", "--mount", "debootstrap", *options, *debian_mirror())
                # Like the official image, it has no bytecode and nothing that apt downloaded.
                left_out = (f"--exclude={each}" for each in ("__pycache__", "*.deb", "apt/lists/*"))
                output("tar", "--create", "--file", made, *left_out, "--directory", root, ".")
                made.rename(archive)
    return archive


def package_settings(folder):
    """Options that lend a build this machine's settings for pip and apt. The image keeps none."""
    listed = (line.split("=", 1) for line in _pip("config", "list").splitlines())
    # Those from the environment are listed first, and win.
    pip = {key.split(".")[-1]: ast.literal_eval(value) for key, value in reversed([*listed])}
    remote = {
        name: " ".join(word for word in pip.get(name, "").split() if not word.startswith("file:"))
        for name in PIP_OPTIONS
    }
    apt = ("Acquire::Check-Date", "Acquire::Check-Valid-Until", "Acquire::http", "Acquire::https")
    files = {
        "/run/ca.crt": Path(pip.get("cert") or ssl.get_default_verify_paths().cafile).read_text(),
        "/etc/pip.conf": "[global]\ncert = /run/ca.crt\n"
        + "".join(f"{name} = {value}\n" for name, value in remote.items() if value),
        "/etc/apt/apt.conf": output("apt-config", "dump", "--no-empty", *apt)
        + 'Acquire::https::CaInfo "/run/ca.crt";\n',
    }
    for mirror in debian_mirror():
        files["/etc/apt/sources.list"] = f"deb {mirror} {SUITE} main\n"
    for path, text in files.items():
        (folder / Path(path).name).write_text(text)
    return [f"--volume={folder / Path(path).name}:{path}:ro" for path in files]


def _pip(*arguments):
    return output(sys.executable, "-m", "pip", *arguments)
