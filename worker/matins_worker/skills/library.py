"""The skills/ folder as it is right now. A changed file takes effect with no restart."""

import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

import structlog

from matins.errors import Problem
from matins.settings import Settings
from matins_worker.skills.catalogue import Catalogue, combine
from matins_worker.skills.host import Host, HostError
from matins_worker.skills.pool import HostPool
from matins_worker.skills.protocol import SkillSpec

log = structlog.get_logger()

# How long a run waits for files that it has no known need of.
_PATIENCE_SECONDS = 2
# An import can fail for a passing reason, or be mended outside the folder.
_RETRY_BROKEN_SECONDS = 30


class Library:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.root / "skills"
        self._import_seconds = settings.skill_import_seconds
        self._hosts = HostPool(settings)
        self._loaders = ThreadPoolExecutor(4, thread_name_prefix="skill-loader")
        self._lock = threading.Lock()
        self._stamps: dict[Path, tuple[int, ...]] | None = None
        self._files: dict[str, Future[Catalogue]] = {}
        self._scanned_at = self._retried_at = 0.0

    def catalogue(self, wanted: Sequence[str] = ("*",), timeout: float | None = None) -> Catalogue:
        """A file that hangs on import holds up only the runs that may need it.

        Raises HostError if the wanted skills are still loading after `timeout`.
        """
        files = self.refresh()
        started = time.monotonic()
        give_up_at = math.inf if timeout is None else started + timeout
        wait(files, min(self._scanned_at + _PATIENCE_SECONDS, give_up_at) - started)
        while True:
            loading = [file for file in files if not file.done()]
            known = combine(file.result() for file in files if file not in loading)
            if not loading or all(
                name in known.skills and known.skills[name].file for name in wanted
            ):
                return known
            if time.monotonic() >= give_up_at:
                raise HostError("the skills are still loading")
            wait(loading, min(give_up_at - time.monotonic(), 60), FIRST_COMPLETED)

    def refresh(self) -> list[Future[Catalogue]]:
        """Start loading whatever has changed."""
        with self._lock:
            now, stamps = time.monotonic(), _stamp(self._folder)
            if stamps != self._stamps:
                # Any file may be another's helper, so everything is loaded afresh.
                self._hosts.retire_all()
                self._stamps, self._scanned_at, self._retried_at = stamps, now, now
                names = sorted(p.name for p in stamps if p.parent == self._folder)
                self._files = {
                    name: self._loaders.submit(self._load, name)
                    for name in names
                    if not name.startswith("_")
                }
            elif now - self._retried_at > _RETRY_BROKEN_SECONDS:
                self._retried_at = now
                for name, file in self._files.items():
                    if file.done() and file.result().problems and not file.result().skills:
                        again = self._loaders.submit(self._load, name)
                        again.add_done_callback(partial(self._files.__setitem__, name))
            return list(self._files.values())

    @contextmanager
    def host_for(self, skill: SkillSpec, timeout: float) -> Iterator[Host]:
        """A host with this very skill loaded. Raises HostError."""
        with self._hosts.borrow() as host:
            loaded = host.load(str(skill.file), timeout)
            if not loaded.succeeded:
                raise HostError(f"skills/{skill.file} no longer loads: {loaded.message}")
            # The catalogue that the run began with may be out of date, and a read now a write.
            rules = ("name", "kind", "policy")
            now_offered = ([spec[rule] for rule in rules] for spec in loaded.value["skills"])
            if [getattr(skill, rule) for rule in rules] not in now_offered:
                raise HostError(f"the skill {skill.name} changed during the run")
            yield host

    def close(self) -> None:
        self._loaders.shutdown(cancel_futures=True)
        self._hosts.retire_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load(self, name: str) -> Catalogue:
        file = f"skills/{name}"
        try:
            with self._hosts.borrow() as host:
                reply = host.load(name, self._import_seconds)
        except HostError as error:
            found = Catalogue(problems=[Problem(file, None, str(error))])
        else:
            if reply.succeeded:
                found = Catalogue(
                    {spec["name"]: SkillSpec(**spec) for spec in reply.value["skills"]},
                    [Problem(file, line, message) for line, message in reply.value["problems"]],
                )
            else:
                line = reply.value and reply.value["line"]
                found = Catalogue(problems=[Problem(file, line, f"cannot import: {reply.message}")])
        for problem in found.problems:
            log.error("skill not loaded", problem=str(problem))
        return found


def _stamp(folder: Path) -> dict[Path, tuple[int, ...]]:
    stamps: dict[Path, tuple[int, ...]] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        for name in names:
            if name.endswith(".py") and not name.startswith("."):
                with suppress(FileNotFoundError):
                    status = (path := Path(parent, name)).stat()
                    stamps[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return stamps
