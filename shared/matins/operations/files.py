"""A run's files."""

from matins.app_context import AppContext
from matins.db.execution import files, runs
from matins.db.execution.files import StoredFile
from matins.errors import MatinsError, NotFound, suggest


def list_files(app: AppContext, run_id: str) -> list[StoredFile]:
    return files.of_run(app.db, runs.find(app.db, run_id))


def read_file(app: AppContext, run_id: str, which: str) -> tuple[StoredFile, bytes]:
    """`which` is its name, or the start of its id."""
    known = list_files(app, run_id)
    found = [f for f in known if f.name == which] or [f for f in known if f.id.startswith(which)]
    if not found:
        names = {each.name for each in known}
        raise NotFound(f"run {run_id[:8]} has no file {which!r}; {suggest(which, names)}")
    if len(found) > 1:
        raise MatinsError(f"several files match {which!r}. Give the id that `matins files` lists.")
    return found[0], files.content(app.db, found[0].id)
