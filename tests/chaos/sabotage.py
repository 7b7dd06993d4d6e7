"""Breaks a promise in a scratch copy of the source, to show that the checks can fail."""

import os
import shutil

from tests.support.site import REPOSITORY

PACKAGES = ("shared", "worker", "beat", "console", "cli")
# The check that must fail, and the changes.
BREAKAGES = {
    "fencing": (
        "no recorded step ran again",
        {
            "shared/matins/db/execution/leases.py": (
                '== param("claim_epoch")',
                '>= param("claim_epoch")',
            ),
            # A step needs a worker, which would fence a run that nobody has claimed again.
            "shared/matins/db/execution/steps.py": (
                '"worker": runs.c.worker,',
                '"worker": const("any"),',
            ),
        },
    ),
    "intent": (
        "no write took effect twice",
        {
            "worker/matins_worker/tools/writing.py": (
                "self._journal.intents.get(position)",
                "None",
            ),
            "shared/matins/db/execution/writes.py": (
                'where=(writes.c.state == const("void"))',
                "where=sa.true()",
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
