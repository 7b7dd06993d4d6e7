"""Breaks a promise in a scratch copy of the source, to show that the checks can fail."""

import os
import shutil

from tests.support.site import REPOSITORY

PACKAGES = ("shared", "worker", "beat", "console", "cli")
EPOCH = ("AND epoch = %(epoch)s", "AND %(epoch)s > 0")
# The check that must fail, and the changes.
BREAKAGES = {
    "fencing": (
        "no recorded step ran again",
        {
            f"shared/matins/store/execution/{name}.py": EPOCH
            for name in ("leases", "steps", "spend")
        },
    ),
    "intent": (
        "no write took effect twice",
        {
            "worker/matins_worker/calls/writing.py": (
                "self._attempt.intents.get(position)",
                "None",
            ),
            "shared/matins/store/execution/writes.py": (
                "WHERE writes.state = 'void'",
                "WHERE true",
            ),
        },
    ),
}


def broken_copy(name, folder):
    """The environment in which a process runs it."""
    for package in PACKAGES:
        shutil.copytree(REPOSITORY / package, folder / package)
    for path, (old, new) in BREAKAGES[name][1].items():
        source = (folder / path).read_text()
        assert old in source, f"{path} has changed, so this breaks nothing"
        (folder / path).write_text(source.replace(old, new))
    return {"PYTHONPATH": os.pathsep.join(str(folder / package) for package in PACKAGES)}
