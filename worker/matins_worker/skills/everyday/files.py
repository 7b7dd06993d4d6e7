"""`read_file` and `list_files`, under the allowed folders only."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from pydantic import Field

from matins import SkillError, skill
from matins.skills import SkillFunction
from matins_worker.skills.everyday.loading import described

_MOST_LISTED = 200
_MOST_SCANNED = 100_000


def skills(folders: list[str]) -> list[SkillFunction[..., Any]]:
    names = ", ".join(folders)

    def inside(path: str | Path) -> Path:
        """Links and `..` are followed first, so neither leads out. The host is in the workspace."""
        real = Path(os.path.realpath(Path(path).expanduser()))
        roots = (os.path.realpath(Path(folder).expanduser()) for folder in folders)
        if not any(map(real.is_relative_to, roots)):
            raise SkillError(f"{path} is outside the allowed folders: {names}.")
        return real

    @skill.read
    @described(f"Read a text file, or the end of a log. Its path must be under: {names}.")
    def read_file(
        path: str,
        last_lines: Annotated[int | None, Field(ge=1, description="Read only the end.")] = None,
        offset: Annotated[int, Field(ge=0, description="The `next_offset` to go on from.")] = 0,
        max_bytes: Annotated[int, Field(ge=100, le=1 << 20)] = 20_000,
    ) -> dict[str, Any]:
        if last_lines and offset:
            raise SkillError("Give either `last_lines` or `offset`, not both.")
        with _explained(path):
            if not stat.S_ISREG((real := inside(path)).stat().st_mode):
                raise SkillError(f"{path} is not a regular file. For a folder, use list_files.")
            with real.open("rb") as file:
                inside(f"/proc/self/fd/{file.fileno()}")  # A link may have been changed since.
                size = os.fstat(file.fileno()).st_size
                if last_lines:
                    offset = _start_of_last(file, size, last_lines, max_bytes)
                file.seek(offset := min(offset, size))
                data = file.read(min(max_bytes, size - offset))
        if b"\0" in data:
            raise SkillError(f"{path} is not UTF-8 text.")
        # A page ends at the end of a line, or else between characters.
        if more := offset + len(data) < size:
            data = data[: data.rfind(b"\n") + 1] or data
        text, used = codecs.utf_8_decode(data, "replace", not more)
        return {
            "path": path,
            "size": size,
            "text": text.removeprefix("\ufeff"),
            "offset": offset,
            "next_offset": offset + used if more else None,
        }

    @skill.read
    @described(f"List a folder, newest first, with sizes and times. It must be under: {names}.")
    def list_files(
        path: str, pattern: Annotated[str, Field(description="Such as *.csv.")] = "*"
    ) -> dict[str, Any]:
        with _explained(path), os.scandir(inside(path)) as scan:
            entries = list(islice(scan, _MOST_SCANNED + 1))
        if len(entries) > _MOST_SCANNED:
            raise SkillError(f"{path} has more than the limit of {_MOST_SCANNED:,} entries.")
        found = []
        for entry in (entry for entry in entries if fnmatchcase(entry.name, pattern)):
            with suppress(SkillError, OSError):  # It leads outside, or is gone.
                status = (inside(entry.path) if entry.is_symlink() else entry).stat()
                if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                    found.append((Path(path, entry.name), status))
        found.sort(key=lambda each: (-each[1].st_mtime_ns, each[0]))
        listed = [_listed(*each) for each in found[:_MOST_LISTED]]
        return {"path": path, "files": listed, "count": len(found)}

    return [read_file, list_files]


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        raise SkillError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def _start_of_last(file: BinaryIO, size: int, lines: int, max_bytes: int) -> int:
    # One byte more shows whether the first line is whole.
    file.seek(start := max(size - max_bytes - 1, 0))
    found = file.read(size - start).splitlines(keepends=True)
    whole = found[1:] if size > max_bytes else found
    return size - (sum(map(len, whole[-lines:])) or min(size, max_bytes))


def _listed(path: Path, status: os.stat_result) -> dict[str, Any]:
    is_file = stat.S_ISREG(status.st_mode)
    return {
        "path": os.fsencode(path).decode(errors="replace"),
        "type": "file" if is_file else "folder",
        "size": status.st_size if is_file else None,
        "modified": datetime.fromtimestamp(int(status.st_mtime), UTC),
    }
