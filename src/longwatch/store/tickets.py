from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.orm import Mapped, mapped_column

from longwatch.clock import utcnow
from longwatch.store import ticket_words
from longwatch.store.base import NEVER_REUSE_IDS, Table, only_where
from longwatch.store.reasons import Reason


class TicketState(StrEnum):
    BACKLOG = "backlog"
    QUEUED = "queued"
    RUNNING = "running"
    BLOCKED = "blocked"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Stage(StrEnum):
    """How far a running ticket is. The last two have runs of their own, and may wait for them."""

    WORKING = "working"
    VERIFYING = "verifying"
    REVIEWING = "reviewing"
    LANDING = "landing"


class Land(StrEnum):
    NONE = "none"
    MERGE = "merge"
    PUSH = "push"
    BRANCH = "branch"


def _first_words(context: DefaultExecutionContext) -> str:
    given = context.get_current_parameters()  # type: ignore[no-untyped-call]
    return ticket_words.of(given["title"], given.get("key"), given["body"])


class Ticket(Table):
    __tablename__ = "tickets"
    __table_args__ = (
        Index("tickets_by_state", "state", "id"),
        Index("findings", "finding", **only_where("finding IS NOT NULL")),
        Index("one_ticket_per_key", "caller", "key", unique=True),
        Index(
            "unreported_tickets", "unreported_since", **only_where("unreported_since IS NOT NULL")
        ),
        Index("unpushed_tickets", "push_at", **only_where("push_at IS NOT NULL")),
        Index("tickets_by_end", "finished_at"),
        Index("tickets_latest_first", "state", "finished_at", "id"),
        Index("tickets_by_filing", "created_at"),
        Index("tickets_by_project", "project", "id"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[TicketState] = mapped_column(default=TicketState.QUEUED)
    stage: Mapped[Stage | None]  # while it is running
    title: Mapped[str]
    project: Mapped[str | None]
    workdir: Mapped[str]
    profile: Mapped[str]
    model: Mapped[str | None]  # in place of its profile's
    budget_usd: Mapped[float | None]  # in place of tickets.budget_usd
    timeout: Mapped[float | None]  # seconds, in place of tickets.timeout
    priority: Mapped[int] = mapped_column(default=0)
    verify: Mapped[str | None]
    verify_is_own: Mapped[bool] = mapped_column(default=False)  # not its project's or profile's
    worktree: Mapped[bool] = mapped_column(default=False)
    setup: Mapped[str | None]
    copy: Mapped[list[str]] = mapped_column(default=list)  # untracked files that a worktree needs
    protect: Mapped[list[str]] = mapped_column(default=list)  # globs
    review: Mapped[bool] = mapped_column(default=False)
    land: Mapped[Land] = mapped_column(default=Land.NONE)
    target: Mapped[str | None]  # the branch that its worktree starts from, and that it lands on
    reverts: Mapped[int | None]  # the ticket whose landing it undoes
    edits: Mapped[str | None]  # the repository that it changes in place
    allow: Mapped[list[str]] = mapped_column(default=list)
    grants: Mapped[list[dict[str, Any]]] = mapped_column(default=list)  # exact calls
    refused: Mapped[list[dict[str, Any]]] = mapped_column(default=list)
    notify: Mapped[str | None]
    privileged: Mapped[bool] = mapped_column(default=False)  # only an administrator could file it
    finding: Mapped[str | None]  # what a job or the audit knows it by
    blocked_by: Mapped[int | None]  # a dependency
    caller: Mapped[str]
    key: Mapped[str | None]
    fingerprint: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
    edited_at: Mapped[datetime | None]  # when what its agent is told last changed
    next_run: Mapped[dict[str, Any]] = mapped_column(default=dict)  # edits that wait for that run
    not_before: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    unreported_since: Mapped[datetime | None]  # set until the orchestrator has been told
    push_at: Mapped[datetime | None]  # the latest time to tell the user; set until they are told
    dismissed: Mapped[bool] = mapped_column(default=False)  # until its state changes
    # Its text is an outsider's, and no agent sees it until it is released.
    untrusted: Mapped[bool] = mapped_column(default=False)
    attempts: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)  # since a person last retried it
    losses: Mapped[int] = mapped_column(default=0)  # likewise
    agent_retries: Mapped[int] = mapped_column(default=0)  # likewise
    summary: Mapped[str | None]
    reason_code: Mapped[Reason | None]
    reason: Mapped[str | None]
    cost_usd: Mapped[float | None]
    branch: Mapped[str | None]
    commits: Mapped[list[str]] = mapped_column(default=list)
    commit_log: Mapped[list[dict[str, Any]]] = mapped_column(default=list)  # with their messages
    base_commit: Mapped[str | None]  # that its work started from
    done_commit: Mapped[str | None]  # that was judged done; None if it has committed nothing
    verified: Mapped[bool | None]  # None if no verify command has run
    changes: Mapped[dict[str, Any] | None]  # files, insertions and deletions
    held_change: Mapped[dict[str, Any] | None]  # that waits for a person
    allowed_change: Mapped[dict[str, Any] | None]
    feedback: Mapped[str | None]  # from its review or its landing, for its next run
    review_rounds: Mapped[int] = mapped_column(default=0)
    reviewed_diff: Mapped[str | None]  # a digest of the diff that passed review
    landed_commit: Mapped[str | None]
    landed_at: Mapped[datetime | None]
    reverted_by: Mapped[int | None]  # the ticket whose landing undid its own
    notes: Mapped[list[str]] = mapped_column(default=list)  # on the user's checkout
    saved_refs: Mapped[list[str]] = mapped_column(default=list)
    artifacts: Mapped[list[str]] = mapped_column(default=list)
    session_id: Mapped[str | None]
    result: Mapped[str | None]
    # Its caller's own. SQLAlchemy keeps the attribute `metadata` for itself.
    meta: Mapped[dict[str, Any] | None] = mapped_column("metadata")
    output_schema: Mapped[dict[str, Any] | None]
    output: Mapped[Any] = mapped_column(JSON, nullable=True)  # that matched the schema
    body: Mapped[str] = mapped_column(deferred=True)
    # Its full-text index, `ticket_search`, differs by database, so only the migrations have it.
    words: Mapped[str] = mapped_column(deferred=True, default=_first_words)


Index("tickets_in_turn", Ticket.state, Ticket.priority.desc(), Ticket.id)


class Dependency(Table):
    __tablename__ = "dependencies"
    __table_args__ = (Index("dependants", "after_id"),)

    ticket_id: Mapped[int] = mapped_column(ForeignKey(Ticket.id), primary_key=True)
    after_id: Mapped[int] = mapped_column(ForeignKey(Ticket.id), primary_key=True)


class Comment(Table):
    __tablename__ = "comments"
    __table_args__ = (Index("comments_of_a_ticket", "ticket_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    ticket_id: Mapped[int] = mapped_column(ForeignKey(Ticket.id))
    author: Mapped[str]
    key: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utcnow)
    delivered_at: Mapped[datetime | None]
    text: Mapped[str]


class Callback(Table):
    """An outcome for whoever filed the ticket. The row goes when it has arrived."""

    __tablename__ = "callbacks"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: Mapped[int] = mapped_column(primary_key=True)
    target: Mapped[str]
    tries: Mapped[int] = mapped_column(default=0)
    try_at: Mapped[datetime] = mapped_column(default=utcnow)
    body: Mapped[str]


class FailureStreak(Table):
    """How long the orchestrator has been going round on failures. It has one row."""

    __tablename__ = "failure_streak"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    turns: Mapped[int]
    has_news: Mapped[bool]  # a ticket has failed since the last turn was counted
