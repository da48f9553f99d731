"""Celery tasks, a file per duty. Each is an adapter with a fixed name; the rules live below."""
