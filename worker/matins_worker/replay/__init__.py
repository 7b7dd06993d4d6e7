"""Replays and dry runs: the real engine, in a scratch schema, with the outside world played."""
