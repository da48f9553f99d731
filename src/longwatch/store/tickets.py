from datetime import datetime
from enum import StrEnum

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from longwatch.clock import utcnow
from longwatch.store.base import Table, only_where


class TicketState(StrEnum):
    BACKLOG = "backlog"
    QUEUED = "queued"
    RUNNING = "running"
    BLOCKED = "blocked"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Ticket(Table):
    __tablename__ = "tickets"
    __table_args__ = (
        Index("one_ticket_per_key", "caller", "key", unique=True),
        Index(
            "unreported_tickets", "unreported_since", **only_where("unreported_since IS NOT NULL")
        ),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[TicketState] = mapped_column(default=TicketState.QUEUED)
    title: Mapped[str]
    workdir: Mapped[str]
    profile: Mapped[str]
    priority: Mapped[int] = mapped_column(default=0)
    caller: Mapped[str]
    key: Mapped[str | None]
    fingerprint: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
    not_before: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    unreported_since: Mapped[datetime | None]  # set until the orchestrator has been told
    attempts: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)  # this and the next restart at a retry
    losses: Mapped[int] = mapped_column(default=0)
    summary: Mapped[str | None]
    reason: Mapped[str | None]
    cost_usd: Mapped[float | None]
    branch: Mapped[str | None]
    commits: Mapped[list[str]] = mapped_column(default=list)
    session_id: Mapped[str | None]
    result: Mapped[str | None]
    body: Mapped[str] = mapped_column(deferred=True)


Index("tickets_in_turn", Ticket.state, Ticket.priority.desc(), Ticket.id)
