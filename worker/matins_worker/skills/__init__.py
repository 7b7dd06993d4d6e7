"""User code runs in child processes called hosts, never in the worker itself."""
