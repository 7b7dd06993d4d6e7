"""Runs a user's own agent function on the journal, the models and the tools. See `runner.py`."""
