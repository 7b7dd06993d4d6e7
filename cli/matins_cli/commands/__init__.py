"""One function to a command. Each imports what it needs, so that `--help` stays quick."""
