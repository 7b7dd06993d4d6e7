"""Starts a program that knows nothing of Matins. Its model calls are recorded and limited too."""

import subprocess
import sys

from matins import skill


@skill.read
def disk_report() -> str:
    """Show how full each file system is."""
    return subprocess.run(["df", "-h"], capture_output=True, text=True, check=False).stdout


@skill.agent
def check_disks() -> str:
    program = [sys.executable, "summarise.py"]
    return subprocess.check_output(program, input=disk_report(), text=True)
