"""Background tasks. Every worker and beat runs them, with no leader."""
