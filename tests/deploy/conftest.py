"""Each file in deploy/, with its own tools. Run `make check-deploy`, which fetches them once."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from matins.db.schema import temporary_schema
from matins.embedded.install import fetch
from matins.embedded.servers import free_port
from tests.deploy import shop
from tests.deploy.cluster import api_server
from tests.deploy.fleet import Fleet
from tests.deploy.images import Builder, build_matins, build_workspace
from tests.support.programs import run_program
from tests.support.room import Room
from tests.support.site import REPOSITORY

pytest.register_assert_rewrite("tests.deploy.checks")

PACKAGES = "kubernetes-helm kubernetes-server kubernetes-client etcd openssl docker-compose"


class Tools:
    def __init__(self):
        self.bin = fetch("deploy-tools", PACKAGES.split()) / "bin"

    def __call__(self, program, *arguments, check=True, **options):
        if not (found := shutil.which(program, path=f"{self.bin}:{os.environ['PATH']}")):
            pytest.skip(f"needs {program}")  # Only promtool, which is in Debian's `prometheus`.
        return run_program([found, *map(str, arguments)], check=check, timeout=120, **options)

    def helm(self, *command, check=True, **values):
        values = json.dumps({"image": "example.com/ops:1"} | values)
        chart = REPOSITORY / "deploy/helm/matins"
        return self("helm", *command, chart, "--values=-", input=values, check=check)

    def objects(self, **values):
        return list(YAML(typ="safe").load_all(self.helm("template", "matins", **values).stdout))

    def workloads(self):
        """The chart's Job and Deployments, by component. Each call gives them new ports."""
        ports = {"console": {"port": free_port()}, "flower": {"enabled": True, "port": free_port()}}
        return {
            each["metadata"]["name"].removeprefix("matins-"): each
            for each in self.objects(**ports)
            if each["kind"] in ("Deployment", "Job")
        }


@pytest.fixture(scope="session")
def tools():
    return Tools()


@pytest.fixture(scope="session")
def cluster(tools, tmp_path_factory):
    with api_server(tools, tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def builder():
    for program in ("buildah", "debootstrap"):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    if os.geteuid() != 0:
        pytest.skip("needs root, to build an image and to run it as another user")
    with tempfile.TemporaryDirectory(prefix="matins-images-") as folder:
        yield Builder(Path(folder))


@pytest.fixture(scope="session")
def matins_image(builder):
    return build_matins(builder)


@pytest.fixture(scope="session")
def workspace_image(builder, matins_image, tmp_path_factory):
    return build_workspace(builder, tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def ops():
    """The workspace's channel."""
    with Room() as room:
        yield room


@pytest.fixture
def outside(model, world, ops):
    """The variables that lead the workspace to the services around it."""
    model.script = shop.agent(world)
    return {
        "OPENAI_BASE_URL": model.url,
        "WORLD_URL": world.address,
        "OPS_URL": ops.channel()["url"],
        "HOOK_TOKEN": shop.HOOK_TOKEN,
    }


@pytest.fixture
def secret(urls, settings, outside):
    """The variables of an installation whose database is still empty."""
    with temporary_schema(urls.database) as database:
        yield outside | {
            "MATINS_DATABASE_URL": database,
            "MATINS_REDIS_URL": urls.redis,
            "MATINS_REDIS_PREFIX": settings.redis_prefix,
            "MATINS_LINK_SECRET": "x" * 16,
            "FLOWER_BASIC_AUTH": "you:a-password",
            "OPENAI_API_KEY": "the-key-of-the-model",
        }


@pytest.fixture
def fleet(secret, tmp_path_factory):
    """It takes `secret` so that its containers end before their database does."""
    with Fleet(tmp_path_factory.mktemp("containers")) as fleet:
        yield fleet
