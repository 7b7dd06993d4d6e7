"""The file of results, with one line of JSON for each job that an agent has done."""

import json
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from matins.errors import MatinsError

Result = dict[str, Any]


class Results:
    def __init__(self, path: Path, model: str, resume: bool) -> None:
        self.path = path
        self.all: list[Result] = []
        self._model = model
        self._saving = threading.Lock()
        if path.exists() and not path.is_file():
            raise MatinsError(f"{path} is not an ordinary file. Give --out the name of a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and resume:
            lines = enumerate(path.read_bytes().splitlines(), 1)
            self.all = [self._read(number, line) for number, line in lines if line.strip()]
        elif path.exists():
            written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            earlier = path.rename(path.with_stem(f"{path.stem}-{written:%Y%m%dT%H%M%S}"))
            print(f"The earlier results are now in {earlier}")

    def has(self, agent: str, case: str) -> bool:
        return any((each["agent"], each["case"]) == (agent, case) for each in self.all)

    def add(self, result: Result) -> None:
        """The file is replaced whole, so that no kill leaves half a line."""
        draft = self.path.with_name(f".{self.path.name}")
        with self._saving:
            self.all.append(result | {"model": self._model})
            draft.write_text("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in self.all))
            draft.replace(self.path)

    def _read(self, number: int, line: bytes) -> Result:
        try:
            result = dict(json.loads(line))
        except (TypeError, ValueError):
            result = {}
        if not result.keys() >= {"agent", "case"}:
            raise MatinsError(
                f"{self.path}:{number}: not a result. Delete that line, or save the file as UTF-8."
            )
        if (other := result.get("model", self._model)) != self._model:
            raise MatinsError(f"{self.path} has the results of {other}. Choose another --out.")
        return result
