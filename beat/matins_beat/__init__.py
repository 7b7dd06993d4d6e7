"""A Celery beat scheduler that keeps its clocks in Postgres, and polls queues, files and tables."""
