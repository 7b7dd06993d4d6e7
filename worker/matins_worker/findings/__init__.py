"""What a run finds: how it is stated, and how it is checked against what the run has read."""
