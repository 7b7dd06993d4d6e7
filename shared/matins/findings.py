"""A finding as a run states it. `notify/findings` follows it from run to run."""

from typing import Literal

Severity = Literal["info", "warning", "critical"]
