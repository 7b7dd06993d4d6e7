"""Findings from run to run: their life, and telling people of each change."""
