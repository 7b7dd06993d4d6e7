"""The skills of skills/ and of matins.yaml as they are now. A changed file needs no restart."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import structlog

from matins.definitions.catalogue import EVERYDAY, MANIFEST, Catalogue, SkillSpec
from matins.definitions.config import Config, McpServer
from matins.definitions.everyday import EverydaySkills
from matins.definitions.lanes import Lane
from matins.errors import Problem
from matins.settings import Settings
from matins_worker.skills.catalogue import combine, source_name
from matins_worker.skills.everyday.offering import catalogue_of, options_by_file
from matins_worker.skills.folders import load_folders
from matins_worker.skills.forking import ForkServer
from matins_worker.skills.host import Host, HostError, Tenant
from matins_worker.skills.pool import HostPool
from matins_worker.skills.protocol import MCP, Reply

log = structlog.get_logger()

# How long a run waits for files that it has no known need of.
_PATIENCE_SECONDS = 2
# An import can fail for a passing reason, or be fixed outside the folder.
_RETRY_BROKEN_SECONDS = 30
_MANY_FILES = 200
# The package puts these off until a call needs them, and each function's host would then wait.
_OPENAI = ("openai.resources.chat", "openai.resources.responses")
_NOT_SKILLS = (".git", ".venv", "__pycache__", "node_modules")


class Library:
    def __init__(
        self, settings: Settings, config: Callable[[], Config] = Config, home_lane: str = "default"
    ) -> None:
        """The files are first loaded on hosts of `home_lane`."""
        self._folder = settings.root / "skills"
        self._settings = settings
        self._config = config
        self._servers: Mapping[str, McpServer] = {}
        self._everyday = EverydaySkills()
        self._home_lane = home_lane
        preload = settings.skill_preload.replace(",", " ").split()
        self._for_files = ForkServer(settings.root, preload)
        self._for_servers = ForkServer(settings.root, [f"{__package__}.hosted.mcp_tools"])
        # With one seed, a set has the same order when another worker resumes the function.
        self._for_functions = ForkServer(
            settings.root,
            [f"{__package__}.hosted.function", *_OPENAI, *preload],
            {"PYTHONHASHSEED": "0"},
        )
        self._hosts = HostPool(self._start_host, settings.max_idle_hosts)
        self._loaders = ThreadPoolExecutor(4, thread_name_prefix="skill-loader")
        self._lock = threading.Lock()
        self._stamps: dict[Path, tuple[int, ...]] | None = None
        self._files: dict[str, Future[Catalogue]] = {}
        self._scanned_at = self._retried_at = self._look_again_at = 0.0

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
            if not loading or all(_is_own(known.everything.get(name)) for name in wanted):
                return known
            if time.monotonic() >= give_up_at:
                raise HostError("the skills are still loading")
            wait(loading, min(give_up_at - time.monotonic(), 60), FIRST_COMPLETED)

    def refresh(self) -> list[Future[Catalogue]]:
        """Start loading whatever has changed."""
        with self._lock:
            now, config = time.monotonic(), self._config()
            stamps, servers, everyday = self._stamps, config.mcp, config.skills
            if stamps is None or now >= self._look_again_at:
                stamps = _stamp(self._folder)
                # Looking through a very large folder is not worth doing for every run.
                took = time.monotonic() - now
                self._look_again_at = now + 20 * took if len(stamps) > _MANY_FILES else now
            if (stamps, servers, everyday) != (self._stamps, self._servers, self._everyday):
                # Any file may be another's helper, so everything is loaded afresh.
                self._hosts.retire_all()
                self._stamps, self._servers, self._everyday = stamps, servers, everyday
                self._scanned_at = self._retried_at = now
                self._files = self._start_loading(list(stamps))
            elif now - self._retried_at > _RETRY_BROKEN_SECONDS:
                self._retried_at = now
                for name, file in self._files.items():
                    if name != MANIFEST and file.done() and _is_broken(file.result()):
                        again = self._loaders.submit(self._load, name)
                        again.add_done_callback(partial(self._files.__setitem__, name))
            return list(self._files.values())

    @contextmanager
    def host_for(
        self, skill: SkillSpec, tenant: Tenant, timeout: float = math.inf
    ) -> Iterator[Host]:
        """One of the tenant's own hosts, with this very skill loaded. Raises HostError."""
        with self._hosts.borrow(_for_file(tenant, str(skill.file))) as host:
            self._load_skill(host, skill, tenant, timeout)
            yield host

    @contextmanager
    def host_of_its_own(
        self, function: SkillSpec, tenant: Tenant, timeout: float
    ) -> Iterator[Host]:
        """For one run of an agent function. It has no provider's key. Raises HostError."""
        keys = {model.api_key for model in self._config().models.values()}
        keys.add(os.environ.get("OPENAI_API_KEY", "").strip())
        holders = {name for name, value in os.environ.items() if value.strip() in keys - {""}}
        tenant = replace(tenant, withheld=tenant.withheld | holders)
        host = Host(self._for_functions, self._settings, self._lane_of(tenant), tenant)
        try:
            host.reserve_for(function)  # First: a file may make its client as it is imported.
            self._load_skill(host, function, tenant, timeout)
            yield host
        finally:
            host.kill()

    def _load_skill(self, host: Host, skill: SkillSpec, tenant: Tenant, timeout: float) -> None:
        loaded = self._load_into(host, str(skill.file), timeout, tenant.withheld)
        if not loaded.succeeded:
            raise HostError(f"{source_name(skill.file)} does not load: {loaded.message}")
        # The catalogue that the run began with may be out of date, and a read now a write.
        rules = ("tool",) if skill.is_script else ("tool", "kind", "policy")
        now_offered = ([spec[rule] for rule in rules] for spec in loaded.value["skills"])
        if [getattr(skill, rule) for rule in rules] not in now_offered:
            raise HostError(f"the skill {skill.name} changed during the run")

    def close(self) -> None:
        self._loaders.shutdown(cancel_futures=True)
        self._hosts.retire_all()
        for server in (self._for_files, self._for_servers, self._for_functions):
            server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_host(self, tenant: Tenant) -> Host:
        server = self._for_servers if (tenant.server or "").startswith(MCP) else self._for_files
        return Host(server, self._settings, self._lane_of(tenant), tenant)

    def _lane_of(self, tenant: Tenant) -> Lane:
        return self._config().lanes.get(tenant.lane or self._home_lane, Lane())

    def _start_loading(self, paths: list[Path]) -> dict[str, Future[Catalogue]]:
        manifests = [path for path in paths if path.name.lower() == MANIFEST]
        names = [p.name for p in paths if p.parent == self._folder and p.match("[!_]*.py")]
        files = {name: self._loaders.submit(self._load, name) for name in sorted(names)}
        if manifests:
            limit = self._settings.max_file_bytes
            files[MANIFEST] = self._loaders.submit(load_folders, self._folder, manifests, limit)
        if self._everyday != EverydaySkills():
            files[EVERYDAY] = self._loaders.submit(catalogue_of, self._everyday, self._settings)
        return files | {MCP + s: self._loaders.submit(self._load, MCP + s) for s in self._servers}

    def _load_into(
        self,
        host: Host,
        file: str,
        timeout: float = math.inf,
        withheld: frozenset[str] = frozenset(),
    ) -> Reply:
        patience, options = self._settings.skill_import_seconds, None
        if file.startswith(EVERYDAY):
            if options := options_by_file(self._everyday, self._settings, withheld).get(file):
                return host.load(file, min(patience, timeout), options)
            return Reply("error", message="it was removed during the run")
        if file.startswith(MCP) and (server := self._servers.get(name := file.removeprefix(MCP))):
            options = server.model_dump() | {
                "name": name,
                "timeout": server.timeout.total_seconds(),
            }
            patience += server.timeout.total_seconds()
        reply = host.load(file, min(patience, timeout), options)
        if not options and patience < timeout and reply.message.startswith("It timed out"):
            return replace(reply, message=f"{reply.message} See MATINS_SKILL_IMPORT_SECONDS.")
        if options and not reply.succeeded and host.last_words:
            said = " ".join(host.last_words.split())
            return replace(reply, message=f"{reply.message.rstrip('.')}. It last printed: {said}")
        return reply

    def _load(self, name: str) -> Catalogue:
        """In a host that does nothing else, so that no import can spoil another."""
        try:
            host = self._start_host(_for_file(Tenant(imports_agents=True), name))
        except HostError as error:
            found = Catalogue(problems=[Problem(source_name(name), None, str(error))])
        else:
            found = _offered_by(name, self._load_into(host, name))
            host.kill()
        for problem in found.problems:
            log.error("skill not loaded", problem=str(problem))
        return found


def _for_file(tenant: Tenant, file: str) -> Tenant:
    if file.startswith(EVERYDAY):  # Apart from the job's own code, which could change their rules.
        return replace(tenant, server=EVERYDAY)
    return replace(tenant, server=file) if file.startswith(MCP) else tenant


def _offered_by(name: str, loaded: Reply) -> Catalogue:
    file = source_name(name)
    if not loaded.succeeded:
        line, verb = loaded.value and loaded.value["line"], "connect" if MCP in name else "import"
        return Catalogue(problems=[Problem(file, line, f"cannot {verb}: {loaded.message}")])
    problems, warnings = (
        [Problem(file, line, message) for line, message in loaded.value[kind]]
        for kind in ("problems", "warnings")
    )
    specs = [SkillSpec(**spec) for spec in loaded.value["skills"]]
    # Two functions of one name can be imported into a file.
    clashes = combine(Catalogue.of([spec]) for spec in specs)
    usable = (spec for spec in specs if spec.name in clashes.everything)
    return Catalogue.of(usable, problems + clashes.problems, warnings)


def _is_own(skill: SkillSpec | None) -> bool:
    """A built-in one may yet lose its name to a file that is still loading."""
    return bool(skill and skill.file and not skill.is_everyday)


def _is_broken(file: Catalogue) -> bool:
    return bool(file.problems and not file.everything)


def _stamp(folder: Path) -> dict[Path, tuple[int, ...]]:
    stamps: dict[Path, tuple[int, ...]] = {}
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        # Kubernetes keeps the real folders behind a mount under names that start with two dots.
        folders[:] = [
            name for name in folders if not name.startswith("..") and name not in _NOT_SKILLS
        ]
        # A skill folder is often a link, and a link can lead back up.
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        for name in names:
            if (name.endswith(".py") or name.lower() == MANIFEST) and not name.startswith("."):
                with suppress(OSError):
                    status = (path := Path(parent, name)).stat()
                    stamps[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return stamps
