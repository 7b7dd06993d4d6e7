import subprocess


def run_program(command, *, timeout, check=True, **options):
    """The finished process, with its output as text. A failure shows that output."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
