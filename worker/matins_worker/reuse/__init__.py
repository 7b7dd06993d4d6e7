"""Runs that cost nothing while nothing changes."""
