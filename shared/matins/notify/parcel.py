"""A message on its way to a channel."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from matins.notify.findings.wording import about
from matins.notify.formats.styles import ChatText, Plain
from matins.notify.formats.writer import write_line
from matins.notify.text import defuse
from matins.outcome import PARTIAL

Body = Mapping[str, Any]
# What a kind of channel prepares for one request.
Payload = Mapping[str, Any]

_TITLE_CHARS = 100
_NAME_CHARS = 100
_CONTENT_TYPE = re.compile(r"(?!multipart/|message/)[\w.+-]+/[\w.+-]+", re.ASCII)


@dataclass(frozen=True)
class Action:
    """One of Matins's own signed links."""

    label: str
    url: str


@dataclass(frozen=True)
class Attachment:
    name: str
    content_type: str
    size: int
    url: str | None  # None unless the console's address and the secret for links are set.
    read: Callable[[], bytes]

    @property
    def safe_name(self) -> str:
        """No path, markup, line break or change of direction. A long name keeps its extension."""
        return re.sub(r"[^\w .,()+-]", "_", self.name)[-_NAME_CHARS:].strip(" .") or "file"

    @property
    def safe_type(self) -> str:
        found = _CONTENT_TYPE.fullmatch(self.content_type.partition(";")[0].strip().lower())
        return found[0] if found else "application/octet-stream"

    @property
    def rounded_size(self) -> str:
        for unit, factor in (("MiB", 2**20), ("KiB", 2**10)):
            if self.size >= factor:
                return f"{self.size / factor:.1f} {unit}"
        return f"{self.size} bytes"


@dataclass(frozen=True)
class Parcel:
    id: str
    body: Body
    text: str  # Markdown.
    actions: tuple[Action, ...] = ()
    files: tuple[Attachment, ...] = ()
    payload: Payload | None = None  # Set on each of its parts.

    @property
    def title(self) -> str:
        """Safe in a chat room."""
        return ChatText().text(title_of(self.body))

    @property
    def tone(self) -> Literal["failure", "warning", "success", "info"]:
        body, findings = self.body, self.body.get("findings") or {}
        states = ("open",) if body["event"] in ("finding", "digest") else ()
        raised = {f["severity"] for key in ("new", "worse", *states) for f in findings.get(key, ())}
        trouble = body["event"] in ("failed", "overdue", "unknown_write")
        if trouble or body["verdict"] == "blocked" or "critical" in raised:
            return "failure"
        if body["reason"] == PARTIAL or "warning" in raised:
            return "warning"
        return "success" if body["recovered"] or findings.get("resolved") else "info"

    @property
    def files_command(self) -> str:
        return f"matins files {(self.body.get('run') or 'RUN')[:8]}"

    def files_within(self, total: int) -> list[Attachment]:
        """Those to attach, given that many bytes in all."""
        chosen = []
        for file in self.files:
            if file.size <= total:
                chosen.append(file)
                total -= file.size
        return chosen


def title_of(body: Body, most: int = _TITLE_CHARS) -> str:
    """One line of plain text that names the job and the scope, unless the headline starts so."""
    line = write_line(defuse(body["headline"]), Plain())
    job, scope = body.get("job"), body.get("scope")
    if scope and not line.startswith(f"{scope}:"):
        line = f"{scope}: {line}"
    if any(f["severity"] == "critical" and f["state"] != "resolved" for f in about(body)):
        line = f"CRITICAL {line}"  # On a lock screen, the title is all that there is.
    if job and not line.startswith(f"{job} "):
        line = f"[{job}] {line}"
    line = " ".join(
        re.sub(r"[\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", " ", line).split()
    )
    return (line if len(line) <= most else f"{line[: most - 1]}…") or "Matins"
