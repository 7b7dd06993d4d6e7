"""Each file in deploy/, with its own tools. Run `make check-deploy`, which fetches them once."""

import json
import os
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from matins.embedded.install import fetch
from tests.support.site import REPOSITORY

PACKAGES = """kubernetes-helm kubernetes-server kubernetes-client etcd openssl docker-compose
    bubblewrap tini"""


class Tools:
    def __init__(self):
        self.bin = fetch("deploy-tools", PACKAGES.split()) / "bin"

    def __call__(self, program, *arguments, check=True, **options):
        if not (found := shutil.which(program, path=f"{self.bin}:{os.environ['PATH']}")):
            pytest.skip(f"needs {program}")  # Only promtool, which is in Debian's `prometheus`.
        command = [found, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def helm(self, *command, check=True, **values):
        values = json.dumps({"image": "example.com/ops:1"} | values)
        chart = REPOSITORY / "deploy/helm/matins"
        return self("helm", *command, chart, "--values=-", input=values, check=check)

    def objects(self, **values):
        return list(YAML(typ="safe").load_all(self.helm("template", "matins", **values).stdout))

    def compose(self, **variables):
        file = REPOSITORY / "deploy/compose.yaml"
        arguments = ("--file", file, "--env-file=/dev/null", "config", "--format=json")
        return self("docker-compose", *arguments, env=variables, check=False)


@pytest.fixture(scope="session")
def tools():
    return Tools()
