"""One event for each new or changed file, once it has stopped growing."""

import glob
import os
import stat
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any

from matins.definitions.triggers import File
from matins.errors import MatinsError
from matins_beat.poll import Poll


def read(poll: Poll, source: File) -> None:
    """The place holds when each file that has yet to fire was first seen as it is now.

    Its own time cannot tell that: a copy may keep the original's, and a share has its own clock.
    """
    started = poll.app.db.now().timestamp()
    found = dict(_files(poll.app.settings.root, source.path))
    since, now = poll.place or {}, poll.app.db.now().timestamp()
    unseen = dict(poll.unseen(found))
    poll.save({id: since.get(id, now) for id in unseen})
    for id, file in sorted(unseen.items(), key=lambda item: (item[1]["modified"], item[0])):
        if not source.settle or started - since.get(id, now) >= source.settle.total_seconds():
            poll.deliver(id, file, "file")


def _files(root: Path, pattern: str) -> Iterator[tuple[str, dict[str, Any]]]:
    # A plain name with no extension is a folder, even while it is missing.
    plain = not (glob.has_magic(pattern) or Path(pattern).suffix or (root / pattern).is_file())
    if plain or (root / pattern).is_dir():
        pattern = f"{glob.escape(pattern.rstrip('/'))}/*"
    # A glob is silent about a folder that it cannot read, and a lost mount must not be.
    folder = root.joinpath(*takewhile(lambda p: not glob.has_magic(p), Path(pattern).parts[:-1]))
    try:
        os.scandir(folder).close()
    except OSError as error:
        raise MatinsError(f"cannot list the folder {folder}: {error.strerror}.") from None
    # Unlike pathlib's, this glob leaves out hidden files, such as rsync's unfinished ones.
    for path in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
        try:
            status = (root / path).stat()
        except FileNotFoundError:
            continue
        if stat.S_ISREG(status.st_mode):
            modified = datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="seconds")
            file = {"path": path, "name": Path(path).name, "size": status.st_size}
            yield f"{path} {status.st_size} {status.st_mtime_ns}", file | {"modified": modified}
