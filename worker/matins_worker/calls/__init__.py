"""Skill calls, as steps of the journal."""
