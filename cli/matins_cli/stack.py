"""Starting `matins worker` and `matins beat` as children, and ending cleanly on a signal."""

import os
import signal
import sys
from collections.abc import Mapping
from typing import Any

from matins.processes import Child
from matins.settings import Settings


def start_service(
    settings: Settings, *arguments: str, env: Mapping[str, str], **options: Any
) -> Child:
    return Child(
        [sys.executable, "-Pm", "matins_cli", *arguments],
        env={**os.environ, **settings.environment(), **env},
        **options,
    )


def unwind_on_signals() -> None:
    """Treat a closed terminal or a `kill` like Ctrl-C, so that clean-up runs."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
