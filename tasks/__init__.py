"""Celery tasks, a file per duty. Each is an adapter with a fixed name; the rules live below."""

from longwatch.tasks import alerts, heartbeat, inbox, intake, keepalive, pauses, tickets

__all__ = ["alerts", "heartbeat", "inbox", "intake", "keepalive", "pauses", "tickets"]
