from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from longwatch.clock import utcnow
from longwatch.store.base import Table, only_where


class Outcome(StrEnum):
    DONE = "done"
    BLOCKED = "blocked"
    FAILED = "failed"
    LOST = "lost"  # its runner died, or the machine did
    CALLED_OFF = "called_off"  # by us, through no fault of the work


class Run(Table):
    __tablename__ = "runs"
    __table_args__ = (
        Index(
            "one_open_run_per_ticket", "ticket_id", unique=True, **only_where("ended_at IS NULL")
        ),
        Index("open_runs", "host", **only_where("ended_at IS NULL")),
        Index("runs_of_a_ticket", "ticket_id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    ticket_id: Mapped[int] = mapped_column(ForeignKey("tickets.id"))
    host: Mapped[str]
    tag: Mapped[str]  # in the environment of all its processes
    session_id: Mapped[str | None]  # None for a command
    started_at: Mapped[datetime] = mapped_column(default=utcnow)
    ended_at: Mapped[datetime | None]
    outcome: Mapped[Outcome | None]
    reason: Mapped[str | None]
    cost_usd: Mapped[float | None]
