"""Runs a command whose whole process group ends with it, or with the host that started it.

The MCP client starts each server in a session of its own, beyond the kill that ends a host.
Usage: tethered.py PIPE COMMAND..., where only the host holds PIPE's write end.
"""

import os
import signal
import subprocess
import sys

from matins.processes import signal_on_close

if __name__ == "__main__":
    signal_on_close(os.open(sys.argv[1], os.O_RDONLY | os.O_NONBLOCK), os.getpgrp(), signal.SIGKILL)
    try:
        subprocess.call(sys.argv[2:])
    finally:
        os.killpg(0, signal.SIGKILL)
