"""Writes the versions in use back to the workspace, so that the files are the truth again."""

from collections.abc import Sequence
from pathlib import Path

from matins.app_context import AppContext
from matins.db.registry import jobs
from matins.db.registry.jobs import Stored
from matins.definitions.documents import read_text
from matins.definitions.job_files import path_of, require_workspace
from matins.errors import InvalidWorkspace, MatinsError
from matins.operations.revisions.versions import in_use
from matins.settings import Settings


def export_jobs(app: AppContext, names: Sequence[str], *, force: bool = False) -> list[str]:
    """The paths that it changed. Unless by `force`, it replaces only text that a version has."""
    settings, db = app.settings, app.db
    require_workspace(settings)
    applied = [each for each in jobs.stored(db).values() if not (each.removed or each.instance_of)]
    chosen = [in_use(db, name) for name in names] or [s for s in applied if not s.from_file]
    drafts: dict[Path, str] = {}
    for stored in chosen:
        history = jobs.history(db, stored.name)
        for file, text in stored.files.items():
            own = file not in stored.includes
            path = path_of(settings, stored.name) if own else settings.root / file
            if (on_disk := _read(path, settings)) == text:
                continue
            if not force:
                _require_safe(stored, file, on_disk, history, applied)
            if drafts.setdefault(path, text) != text:
                raise MatinsError(f"two jobs have different texts for {file}. Export one of them.")
    for path, text in drafts.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        except OSError as error:
            raise MatinsError(f"cannot write {path}: {error.strerror}") from None
    return [str(path.relative_to(settings.root)) for path in drafts]


def _read(path: Path, settings: Settings) -> str | None:
    try:
        return read_text(path, settings) if path.exists() else None
    except InvalidWorkspace as error:
        return str(error)  # It is then like any other text that was never applied.


def _require_safe(
    stored: Stored, file: str, on_disk: str | None, history: list[Stored], applied: list[Stored]
) -> None:
    if on_disk is not None and all(each.files.get(file) != on_disk for each in history):
        raise MatinsError(
            f"{file} has changes that were never applied to {stored.name}, so nothing was written. "
            "Commit them, run `matins export --force`, and merge the two."
        )
    for other in applied:
        if other.files.get(file, stored.files[file]) != stored.files[file]:
            raise MatinsError(
                f"{other.name} includes {file} too, with other text, so nothing was written. "
                f"To give it the text that {stored.name} has, use --force."
            )
