"""The worker: Celery tasks, the step engine, the agent loop and the skill hosts."""
