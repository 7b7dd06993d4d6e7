"""What belongs to a run: its row, its turn, its lease, its journal and its spend."""
