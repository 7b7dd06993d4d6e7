"""How a job gets a new version: from its file, by an edit, or by going back."""
