"""Stores a workspace's job files: all of them, or none."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from matins.app_context import AppContext
from matins.db.database import Transaction
from matins.db.execution import lanes
from matins.db.registry import jobs, skills
from matins.db.registry.jobs import Stored
from matins.db.system import audit
from matins.definitions.catalogue import Catalogue
from matins.definitions.config import read_vars
from matins.definitions.job_file import JobFile
from matins.definitions.job_files import read_job
from matins.definitions.lanes import Lane
from matins.errors import MatinsError
from matins.operations.revisions.storing import Change, Kind, set_triggers, store


def apply_jobs(
    app: AppContext,
    files: Sequence[JobFile],
    *,
    by: str,
    overwrite: Collection[str] = (),
    catalogue: Catalogue | None = None,
    lane_settings: Mapping[str, Lane] | None = None,
) -> list[Change]:
    """A job whose file is gone stops firing. Its history and its runs in flight stay.

    Except in the jobs to `overwrite`, a rollback or an edit is `kept` until the file changes.
    """
    changes: dict[str, Change] = {}
    with app.db.transaction() as tx:
        tx.serialize("apply")
        stored = jobs.stored(tx)
        live = {name: each for name, each in stored.items() if not each.removed}
        left = {f.name: why for f in files if (why := _why_left(tx, live, f, overwrite))}
        for old in live.values():
            if kind := left.get(old.instance_of or old.name):
                changes[old.name] = Change(old.name, old.version, kind, old.instance_of)
        for old in (live[name] for name in left if live[name].edited):
            changes |= {each.job: each for each in _renew_vars(tx, app, old, by)}
        new = [file for file in files if file.name not in left]
        for name in {name for f in new for name in (f.name, *f.instances)} & changes.keys():
            raise MatinsError(
                f"{name} is also an instance of {changes[name].instance_of}, as that job was "
                "edited or rolled back. Rename one of them, or use --overwrite."
            )
        _require_no_lost_edit(live, {file.name for file in files}, overwrite)

        for file in new:
            version, instances = store(tx, app, file, by)
            own = Change(file.name, version, "updated" if file.name in stored else "created")
            changes |= {each.job: each for each in (own, *instances)}
            audit.add(
                tx, by, "apply", file.name, note=f"{own.change} v{version}{_tally(instances)}"
            )
        changes |= {each.job: each for each in _remove(tx, app, live, changes, by)}
        if catalogue:
            skills.replace(tx, catalogue)
        if lane_settings:
            lanes.replace(tx, lane_settings)
    order = {file.name: index for index, file in enumerate(files)}
    return sorted(
        changes.values(),
        key=lambda c: (
            order.get(of := c.instance_of or c.job, len(order)),
            of,
            bool(c.instance_of),
        ),
    )


def _why_left(
    tx: Transaction, live: Mapping[str, Stored], file: JobFile, overwrite: Collection[str]
) -> Kind | None:
    """None if the file is to be stored."""
    if not (old := live.get(file.name)) or old.instance_of:
        return None
    # Files that have caught up with a rollback or an edit make a version of their own.
    if old.matches(file):
        return "unchanged" if old.from_file else None
    if old.has_text_of(file) and old.edited:
        return None
    return "kept" if file.name not in overwrite and _stands(tx, old, file) else None


def _renew_vars(tx: Transaction, app: AppContext, edit: Stored, by: str) -> list[Change]:
    """An edit that is kept follows matins.yaml like any other job."""
    values = edit.shared_vars | read_vars(app.settings) if edit.shared_vars else {}
    if edit.shared_vars.items() <= values.items():
        return []
    file = read_job(app.settings, edit.name, edit.source, edit.includes, values)
    version, instances = store(tx, app, file, edit.actor or by, edited=True)
    audit.add(tx, by, "apply", edit.name, note=f"v{version} keeps the edit, with new vars")
    return [Change(edit.name, version, "kept"), *instances]


def _require_no_lost_edit(
    live: Mapping[str, Stored], files: Collection[str], overwrite: Collection[str]
) -> None:
    for name, old in live.items():
        if old.edited and name not in files and name not in overwrite:
            raise MatinsError(
                f"{old.actor} edited {name} in the console, and its file is gone. To "
                f"remove the job with that edit, run `matins apply --overwrite {name}`."
            )


def _remove(
    tx: Transaction, app: AppContext, live: Mapping[str, Stored], kept: Collection[str], by: str
) -> Iterator[Change]:
    gone = [old for name, old in live.items() if name not in kept]
    jobs.remove(tx, [old.name for old in gone])
    set_triggers(tx, app, {old.name: None for old in gone})
    for old in gone:
        if not old.instance_of:
            audit.add(tx, by, "apply", old.name, note=f"removed v{old.version}")
        yield Change(old.name, old.version, "removed", old.instance_of)


def _tally(instances: Sequence[Change]) -> str:
    counts = Counter(each.change for each in instances)
    return "; instances: " * bool(counts) + ", ".join(f"{n:,} {kind}" for kind, n in counts.items())


def _stands(tx: Transaction, current: Stored, file: JobFile) -> bool:
    """Whether the file has nothing to add to a rollback or an edit. Raises if it would undo one."""
    if current.from_file:
        return False
    history = jobs.history(tx, file.name)
    applied = max(each.version for each in history if each.from_file)
    # An earlier edit may have been exported.
    same = Stored.has_text_of if current.edited else Stored.matches
    if any(same(each, file) for each in history[applied - 1 :] if each.from_file or each.edited):
        return True
    if current.edited:
        raise MatinsError(
            f"{current.actor} edited {file.name} in the console, and its files have changed too. "
            f"See `matins versions {file.name} {applied}`, copy what should stay into the files, "
            f"then run `matins apply --overwrite {file.name}`."
        )
    return False
