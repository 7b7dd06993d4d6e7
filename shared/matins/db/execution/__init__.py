"""What belongs to a run: its row, its lock name, its lease, its journal and its spend."""
