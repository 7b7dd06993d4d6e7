"""What the troubles of a job's instances have in common, so that one message can tell of them."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from matins.db.registry.jobs import Version
from matins.outcome import PARTIAL

BREAKER = "breaker"  # The reason of a message about one.

# With any other reason, the reason is the cause: a provider that is down fails in many wordings.
_SAID_IN_WORDS = (
    *("skill_error", "template_error", "missing_skill", "configuration", "internal_error"),
    *("agent", "missing_evidence", "rule", "external", "bad_output", "paused", PARTIAL),
)
# Ids, times and counts differ from run to run. An HTTP status tells causes apart.
_VARIES = re.compile(r"\b(?![1-5]\d\d\b)[\w.:+-]*\d[\w.:+-]*")
_SHORTEST_VALUE = 3


def topic_of(body: Mapping[str, Any]) -> str | None:
    """A recovery ends the troubles of its own topic. None for a message that stands alone."""
    if body["event"] in ("failed", "verdict"):
        return "run"
    if body["event"] == "overdue" or body["recovered"]:
        return "overdue"
    return "notice" if body["event"] == "message" and body["reason"] else None


def is_trouble(body: Mapping[str, Any]) -> bool:
    """Whether a recovery is to follow."""
    fell_short = body["verdict"] == "blocked" or body["reason"] == PARTIAL
    return body["event"] in ("failed", "overdue") or (body["event"] == "verdict" and fell_short)


def cause_of(body: Mapping[str, Any], version: Version) -> str | None:
    """It starts with its topic. A recovery has nothing more."""
    if (topic := topic_of(body)) is None or body["recovered"]:
        return topic
    words = ""
    if topic == "overdue":
        words = _in_general(body["headline"].partition(". ")[2], version)
    elif body["reason"] in _SAID_IN_WORDS:
        words = _in_general(body["headline"].partition(". ")[0], version)
    digest = hashlib.sha256(f"{body['reason']} {words}".encode()).hexdigest()
    return f"{topic}/{digest[:12]}"


def _in_general(text: str, version: Version) -> str:
    values = (str(value) for value in version.job.vars.values() if isinstance(value, str))
    return _VARIES.sub("*", without_own(text, version.name, str(version.instance), *values))


def without_own(text: str, job: str, *words: str) -> str:
    """With a * for a job's name, and for each of its own words."""
    own = {job, *(word for word in words if len(word) >= _SHORTEST_VALUE)}
    pattern = "|".join(map(re.escape, sorted(own, key=len, reverse=True)))
    return re.sub(rf"(?<![^\W_])({pattern})(?![^\W_])", "*", text, flags=re.I)
