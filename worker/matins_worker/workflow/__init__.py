"""Executes a job's graph. `coordinator` decides what is next, and `kinds` does one step."""
