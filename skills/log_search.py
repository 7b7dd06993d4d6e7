"""Searching log files. LOG_FILES lists globs of the files it may read, with commas."""

import glob
import os
from collections import deque
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from matins import SkillError, skill

_TAIL_BYTES = 64 << 20
_LINE_CHARS = 500


class Matches(BaseModel):
    file: str
    count: int
    last_lines: list[str]
    searched_whole_file: bool


@skill.read(timeout="1m")
def search_logs(text: str, limit: Annotated[int, Field(ge=1, le=200)] = 20) -> list[Matches]:
    """Find the latest log lines that contain some text, and count them, file by file.

    Args:
        text: Matched literally, in any letter case.
        limit: The most lines to return from each file.
    """
    patterns = [part.strip() for part in os.environ.get("LOG_FILES", "").split(",")]
    files = {Path(name) for pattern in patterns for name in glob.glob(pattern)}  # noqa: PTH207
    if not files:
        raise SkillError("LOG_FILES matches no file, so nothing was searched.")
    return [_search(path, text.casefold(), limit) for path in sorted(files) if path.is_file()]


def _search(path: Path, text: str, limit: int) -> Matches:
    lines: deque[str] = deque(maxlen=limit)
    count, start = 0, max(path.stat().st_size - _TAIL_BYTES, 0)
    with path.open("rb") as file:
        file.seek(start)
        for line in (raw.decode(errors="replace") for raw in file):
            if text in line.casefold():
                count += 1
                lines.append(line.rstrip()[:_LINE_CHARS])
    return Matches(
        file=str(path), count=count, last_lines=list(lines), searched_whole_file=not start
    )
