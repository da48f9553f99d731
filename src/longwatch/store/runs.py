from datetime import datetime
from enum import StrEnum

from sqlalchemy import BigInteger, CheckConstraint, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from longwatch.clock import utcnow
from longwatch.store import errands, jobs, tickets
from longwatch.store.base import NEVER_REUSE_IDS, Table, only_where

_OPEN = only_where("ended_at IS NULL")
_ONE_OWNER = (
    " + ".join(
        f"CAST({owner}_id IS NOT NULL AS INTEGER)" for owner in ("ticket", "job_run", "errand")
    )
    + " = 1"
)


class Outcome(StrEnum):
    DONE = "done"
    BLOCKED = "blocked"
    FAILED = "failed"
    LOST = "lost"  # its runner died, or the machine did, or the kernel wanted its memory
    CALLED_OFF = "called_off"  # by us, through no fault of the work


class Run(Table):
    __tablename__ = "runs"
    __table_args__ = (
        CheckConstraint(_ONE_OWNER, name="one_owner"),
        Index("one_open_run_per_place", "place", unique=True, **_OPEN),
        Index("one_editor_per_repository", "host", "repository", unique=True, **_OPEN),
        Index("open_runs", "id", **_OPEN),
        Index("runs_of_a_ticket", "ticket_id"),
        Index("runs_of_a_job_run", "job_run_id"),
        Index("runs_of_an_errand", "errand_id"),
        Index("runs_of_a_session", "session_id"),
        Index("runs_of_a_profile", "profile", "id"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    ticket_id: Mapped[int | None] = mapped_column(ForeignKey(tickets.Ticket.id))
    job_run_id: Mapped[int | None] = mapped_column(ForeignKey(jobs.JobRun.id))
    errand_id: Mapped[int | None] = mapped_column(ForeignKey(errands.Errand.id))
    place: Mapped[str]  # the folder, and lock, that all runs of one ticket or job share
    host: Mapped[str]
    tag: Mapped[str]  # in the environment of all its processes
    profile: Mapped[str]
    priority: Mapped[int]
    aside: Mapped[bool] = mapped_column(default=False)  # in the one slot beyond the cap
    repository: Mapped[str | None]  # that it edits in place
    session_id: Mapped[str | None]  # None for a command
    expected_memory: Mapped[int] = mapped_column(BigInteger, default=0)
    started_at: Mapped[datetime] = mapped_column(default=utcnow)
    lease_until: Mapped[datetime | None]  # by the database's clock, on a shared board
    stop_reason: Mapped[str | None]

    ended_at: Mapped[datetime | None]
    outcome: Mapped[Outcome | None]
    reason: Mapped[str | None]
    feedback: Mapped[str | None]  # for the next run
    resumable: Mapped[bool] = mapped_column(default=True)
    counts: Mapped[bool] = mapped_column(default=True)  # against its ticket, until a retry by hand
    cost_usd: Mapped[float | None]
    cost_is_guess: Mapped[bool] = mapped_column(default=False)  # it was killed before it could say
    tokens: Mapped[int | None] = mapped_column(BigInteger)
    peak_memory: Mapped[int | None] = mapped_column(BigInteger)

    @property
    def was_cut_short(self) -> bool:
        return self.outcome in (Outcome.LOST, Outcome.CALLED_OFF)


class LogPiece(Table):
    """Part of a file in a run's folder, for hosts that cannot see the folder."""

    __tablename__ = "log_pieces"

    run_id: Mapped[int] = mapped_column(ForeignKey(Run.id, ondelete="CASCADE"), primary_key=True)
    file: Mapped[str] = mapped_column(primary_key=True)
    end: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]
