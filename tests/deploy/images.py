"""Builds images with buildah, in a store of their own."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.deploy.base_image import BASE_PATH, base_archive, output, package_settings
from tests.support.manual import example, shell_lines
from tests.support.site import REPOSITORY


@dataclass(frozen=True)
class Image:
    root: Path
    config: dict  # As `docker inspect` has it: Entrypoint, Cmd, Env, User and WorkingDir.


class Builder:
    def __init__(self, folder):
        self._folder = folder
        self._settings = package_settings(folder)
        base = self._buildah("from", "scratch").strip()
        self._buildah("add", base, base_archive(), "/")
        self._buildah("config", f"--env=PATH={BASE_PATH}", base)
        self._buildah("commit", "--rm", base, "base")

    def docker(self, line, cwd, *more):
        """Run a `docker build` line, whose options buildah shares."""
        program, verb, *options, context = line
        assert (program, verb) == ("docker", "build")
        ours = ("--isolation=chroot", "--pull-never", *self._settings, *more)
        self._buildah("build", *ours, *options, context, cwd=cwd)
        tag = options[options.index("--tag") + 1]
        container = self._buildah("from", "--pull-never", tag).strip()
        config = json.loads(self._buildah("inspect", "--type=image", tag))["OCIv1"]["config"]
        return Image(Path(self._buildah("mount", container).strip()), config)

    def save(self, tag, archive):
        """As `docker save` does."""
        self._buildah("push", tag, f"docker-archive:{archive}:{tag}")

    def _buildah(self, *arguments, cwd="/"):
        # vfs mounts nothing, so deleting the folder is all the cleaning up that it needs.
        store = (f"--root={self._folder}/images", f"--runroot={self._folder}/run")
        place = ("env", f"--chdir={cwd}", f"TMPDIR={self._folder}")
        return output(*place, "buildah", "--storage-driver=vfs", *store, *arguments)


def build_matins(builder):
    (line,) = shell_lines(example("deployment", "build Matins"))
    return builder.docker(line, REPOSITORY, "--build-arg=PYTHON=localhost/base")


def build_workspace(builder, folder):
    """The workspace beside this file, among what a real one holds that is not for an image."""
    shutil.copytree(Path(__file__).with_name("workspace"), folder, dirs_exist_ok=True)
    (folder / "Dockerfile").write_text(example("deployment", "Dockerfile"))
    (folder / ".dockerignore").write_text(example("deployment", ".dockerignore"))
    for name in (".matins/password", ".git/config", "production.env"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("private")
    (folder / "matins.yaml").chmod(0o600)  # As under a strict umask.
    (line,) = shell_lines(example("deployment", "build your workspace"))
    return builder.docker(line, folder)
