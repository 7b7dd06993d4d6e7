"""Takes a run on, and dies by SIGKILL once it has recorded one more step. Usage: RUN"""

import os
import signal
import sys

from matins.app_context import AppContext
from matins.settings import load_settings
from matins.testing.crashes import CrashingWorker, CrashPlan


class AfterAnyStep(CrashPlan):
    def crash_if(self, when, *names):
        if when == "after":
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    with AppContext(load_settings()) as app:
        worker = CrashingWorker(app, f"dying-{os.getpid()}")
        worker.plan = AfterAnyStep(after="any")
        worker.start()
        worker.perform(sys.argv[1])
        worker.close()
