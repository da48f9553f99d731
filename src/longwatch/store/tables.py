"""Every table, for what must know the whole schema."""

from longwatch.store import (
    activity,
    alerts,
    inbox,
    orchestrator,
    pauses,
    questions,
    resets,
    runs,
    schedule,
    tickets,
)
from longwatch.store.base import Table

__all__ = [
    "activity",
    "alerts",
    "inbox",
    "metadata",
    "orchestrator",
    "pauses",
    "questions",
    "resets",
    "runs",
    "schedule",
    "tickets",
]

metadata = Table.metadata
