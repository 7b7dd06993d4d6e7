"""Real Postgres and Valkey as child processes, for `matins dev`, the demo and tests."""
