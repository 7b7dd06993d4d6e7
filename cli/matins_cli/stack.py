"""Starting `matins worker` and `matins beat` as children, and ending cleanly on a signal."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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


@contextmanager
def unwind_on_signals() -> Iterator[None]:
    """Treat a closed terminal or a `kill` like Ctrl-C, so that clean-up runs."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
