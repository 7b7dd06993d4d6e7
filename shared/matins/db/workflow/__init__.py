"""The state of a workflow: its stages, their items, and whom and what they wait for."""
