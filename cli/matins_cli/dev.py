"""`matins dev`: the servers and the services for one workspace, following its files."""

import json
import os
import secrets
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import watchfiles
from filelock import Timeout

from matins.app_context import AppContext
from matins.db.schema import migrate
from matins.definitions.job_files import load_jobs
from matins.embedded.scratch import servers
from matins.embedded.servers import within_reach
from matins.errors import MatinsError
from matins.operations import access
from matins.processes import Child
from matins.settings import DevFiles, Settings
from matins_cli import output
from matins_cli.applying import apply_workspace, print_changes
from matins_cli.arguments import operator
from matins_cli.demo.jenkins import SampleJenkins
from matins_cli.demo.sample import SampleService
from matins_cli.stack import start_service, unwind_on_signals

_DRAIN_SECONDS = 5
_TOKEN = "matins-dev"
_OF_JOBS = (".yaml", ".yml", ".csv", ".tsv")  # matins.yaml, or a list of instances.


def run_dev(base: Settings, port: int) -> None:
    services = {"worker": [], "beat": [], "console": [f"--port={port}"]}
    load_jobs(base)  # Outside a workspace, say so before making anything.
    with unwind_on_signals(), suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.enter_context(_only_one(base.dev))
        urls = stack.enter_context(servers(base, _data_folder(base.dev)))
        settings = base.replace(
            database_url=urls.database,
            redis_url=urls.redis,
            console_url=base.console_url or f"http://127.0.0.1:{port}",
            link_secret=base.link_secret or _link_secret(base.dev),
        )
        migrate(settings)
        app = stack.enter_context(AppContext(settings))
        token = stack.enter_context(_admin_token(app))
        env = {}
        if "SERVICES_URL" not in os.environ and (base.root / "skills/_api.py").exists():
            env["SERVICES_URL"] = address = stack.enter_context(SampleService()).address
            output.say(f"To break the starter job's sample service: curl -X POST {address}/break")
        if "JENKINS_URL" not in os.environ and (base.root / "skills/jenkins.py").exists():
            env["JENKINS_URL"] = stack.enter_context(SampleJenkins()).address
        children: dict[str, Child] = {}
        stack.callback(_stop, children)

        for changed in _changes(base.root):
            for name in [name for name, child in children.items() if not child.alive]:
                status = children.pop(name).kill()
                output.error(f"the {name} exited with status {status}. Save a file to restart it.")
            if not changed:
                continue
            _apply(app)
            for name in set(services) - set(children):
                children[name] = start_service(settings, name, *services[name], env=env)
            if not base.dev.urls.exists():
                _publish(base.dev, settings, env)
                _wait_until_listening(children["console"], port)
                output.say(f"The console: http://127.0.0.1:{port}/sign-in?token={token}")
                output.say(f"Webhooks go to http://127.0.0.1:{port}/hooks/JOB")
                output.say("Ready. In another terminal here, try `matins jobs`. Ctrl-C stops.")


def _wait_until_listening(console: Child, port: int) -> None:
    while console.alive:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)


@contextmanager
def _only_one(files: DevFiles) -> Iterator[None]:
    files.folder.mkdir(exist_ok=True)
    (files.folder / ".gitignore").write_text("*\n")
    try:
        lock = files.lock.acquire(timeout=1)
    except Timeout:
        raise MatinsError("`matins dev` is already running in this workspace.") from None
    with lock:
        files.urls.unlink(missing_ok=True)
        try:
            yield
        finally:
            files.urls.unlink(missing_ok=True)


@contextmanager
def _admin_token(app: AppContext) -> Iterator[str]:
    """It is printed, so it lasts only as long as this process."""

    def revoke() -> None:
        with suppress(MatinsError):
            access.revoke_token(app, _TOKEN, by=operator())

    revoke()
    try:
        yield access.create_token(app, _TOKEN, "admin", by=operator())
    finally:
        revoke()


def _link_secret(files: DevFiles) -> str:
    """Kept, so that a link still works after a restart."""
    (path := files.folder / "link-secret").touch(mode=0o600)
    if not path.read_text():
        path.write_text(secrets.token_urlsafe(32))
    return path.read_text()


def _data_folder(files: DevFiles) -> Path:
    data = files.folder / "data"
    if not os.path.lexists(data) and not within_reach(files.folder):
        # As root, the servers run as `nobody`. Go where that user can, rather than open up a
        # folder that is not ours.
        (shared := Path("/var/lib/matins")).mkdir(exist_ok=True)
        shared.chmod(0o711)
        data.symlink_to(tempfile.mkdtemp(prefix="dev-", dir=shared))
    data = data.resolve()
    data.mkdir(parents=True, exist_ok=True)
    data.chmod(0o711)
    return data


def _changes(root: Path) -> Iterator[bool]:
    """True once the watch has begun and after each change, and False as time passes."""
    folders = [root / name for name in ("jobs", "skills", "calendars", "prompts", "instances")]
    for folder in folders:
        folder.mkdir(exist_ok=True)  # One that is made later would not be watched.
    # No filter there: while it drops a busy file's changes, such as a log's, it yields nothing.
    batches = watchfiles.watch(
        *(root, *folders),
        watch_filter=None,
        recursive=False,
        rust_timeout=300,
        yield_on_timeout=True,
    )
    for index, batch in enumerate(batches):
        paths = (Path(path) for _, path in batch)
        yield index == 0 or any(p.parent in folders or p.suffix in _OF_JOBS for p in paths)


def _apply(app: AppContext) -> None:
    try:
        print_changes(change for change in apply_workspace(app) if change.change != "unchanged")
    except MatinsError as error:
        output.error(f"{error}\nNothing was applied.")


def _publish(files: DevFiles, settings: Settings, samples: dict[str, str]) -> None:
    # The URLs hold passwords: a temporary file is private, and the rename shows it whole.
    urls = {"MATINS_DATABASE_URL": settings.database, "MATINS_REDIS_URL": settings.redis}
    with tempfile.NamedTemporaryFile("w", dir=files.folder, delete=False) as draft:
        json.dump(urls | samples, draft)
    Path(draft.name).replace(files.urls)


def _stop(children: dict[str, Child]) -> None:
    with ExitStack() as stack:
        for child in children.values():
            stack.callback(child.stop, patience=_DRAIN_SECONDS)
