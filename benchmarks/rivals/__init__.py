"""The same agent on other engines. Each module is a worker's program."""
