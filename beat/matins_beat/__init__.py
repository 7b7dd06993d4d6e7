"""The clock: a Celery beat scheduler that keeps its schedules in Postgres."""
