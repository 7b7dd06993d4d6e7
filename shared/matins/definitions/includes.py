"""The other files that are part of a job's version: prompts, a calendar, a list of instances."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePosixPath

from matins.definitions.documents import MOST_EXPANSION, Document, read_text
from matins.definitions.timing.calendars import Calendar
from matins.errors import InvalidWorkspace, suggest
from matins.payloads import format_bytes
from matins.settings import Settings

# By name. None for one that has a mistake.
Calendars = dict[str, tuple[Document, Calendar] | None]


@dataclass
class Includer:
    """Lets a job's fields name other files while it is parsed."""

    settings: Settings
    calendars: Calendars
    held: Mapping[str, str] = field(default_factory=dict)  # In place of the files on disk.
    used: dict[str, str] = field(default_factory=dict)
    chars: int = 0  # A file counts each time that it is included.

    def prompt(self, name: str) -> str:
        file = prompt_path(name)
        if self.chars > (most := MOST_EXPANSION * self.settings.max_file_bytes):
            raise ValueError(f"the job's prompts add up to over the limit of {format_bytes(most)}")
        self.chars += len(text := self.text(file))
        return text

    def text(self, file: str) -> str:
        """Of a file, by its path in the workspace. Raises ValueError."""
        if file not in self.used:
            self.used[file] = self.held[file] if file in self.held else self._from_disk(file)
        return self.used[file]

    def _from_disk(self, file: str) -> str:
        root, path = self.settings.root, PurePosixPath(file)
        if not (root / file).is_file():
            beside = "prompts/**/*.*" if path.parts[0] == "prompts" else "[!.]*.*"
            near = chain(root.glob(beside), root.glob(f"[!.]*/{glob.escape(path.name)}"))
            known = {str(each.relative_to(root)) for each in near}
            raise ValueError(f"there is no file {file}; {suggest(file, known)}")
        try:
            return read_text(root / file, self.settings)
        except InvalidWorkspace as error:
            raise ValueError(str(error)) from None

    def calendar(self, name: str) -> Calendar | dict[str, str]:
        if name not in self.calendars:
            if not re.fullmatch(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,3})?|[A-Z]{2}-.+", name):
                raise ValueError(
                    f"{name!r} is neither a country's code, such as CN, nor a file in "
                    f"calendars/; {suggest(name, self.calendars)}"
                )
            return {"country": name}
        if not (found := self.calendars[name]):
            raise ValueError(f"the calendar {name} has a mistake; fix that first")
        document, calendar = found
        self.used[document.file] = document.text
        return calendar


def prompt_path(name: object) -> str:
    file = PurePosixPath("prompts", str(name).strip().removeprefix("./").removeprefix("prompts/"))
    if file.is_absolute() or ".." in file.parts:
        raise ValueError("a prompt's file must be inside prompts/")
    return str(file)
