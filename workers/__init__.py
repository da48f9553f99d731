"""The Celery app and the processes that serve it: `celery -A longwatch.workers ...`."""
