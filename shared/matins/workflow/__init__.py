"""A job's `steps`: how they are written, and what a run of them needs beyond one worker."""
