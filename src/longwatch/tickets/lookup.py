"""Finds tickets, and gives them the shape that callers see."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from longwatch.access import visibility
from longwatch.access.callers import Caller, Right
from longwatch.claude import refusals
from longwatch.clock import rfc3339
from longwatch.config.settings import Settings
from longwatch.errors import BadInput, NotFound
from longwatch.host.git import repository_of
from longwatch.runs import records
from longwatch.store.board import LARGEST_ID
from longwatch.store.paging import page
from longwatch.store.runs import Run, RunKind
from longwatch.store.tickets import Comment, Land, Ticket, TicketState
from longwatch.tickets.request import FIELDS
from longwatch.tickets.views import ChangesView, CommitView, LandedView, TicketView, ToolCallView

MOST_AT_ONCE = 1000  # that one action takes; every other writer waits meanwhile


def get(db: Session, ticket_id: object, *, caller: Caller, or_filed: bool = False) -> Ticket:
    plausible = isinstance(ticket_id, int) and 0 < ticket_id <= LARGEST_ID
    ticket = db.get(Ticket, ticket_id) if plausible else None
    if ticket and (visibility.sees(caller, ticket) or (or_filed and ticket.caller == caller.name)):
        return ticket
    raise NotFound(f"There is no ticket {ticket_id!r}; `longwatch ticket list` shows them.")


def get_all(db: Session, ticket_ids: Sequence[int], *, caller: Caller) -> list[Ticket]:
    """Each once, in the order given."""
    if not 0 < len(ticket_ids) <= MOST_AT_ONCE:
        raise BadInput(f"Name from 1 to {MOST_AT_ONCE:,} tickets at a time.")
    plausible = [number for number in ticket_ids if 0 < number <= LARGEST_ID]
    seen = select(Ticket).where(Ticket.id.in_(plausible), visibility.tickets(caller))
    found = {ticket.id: ticket for ticket in db.scalars(seen)}
    return [found.get(n) or get(db, n, caller=caller) for n in dict.fromkeys(ticket_ids)]


def latest(
    db: Session,
    states: Sequence[TicketState],
    limit: int | None,
    after: int | None = None,
    before: int | None = None,
    *,
    caller: Caller,
) -> list[Ticket]:
    query = select(Ticket).where(Ticket.state.in_(states)) if states else select(Ticket)
    return page(db, query.where(visibility.tickets(caller)), Ticket.id, limit, after, before)


def counts(db: Session, *, caller: Caller) -> dict[str, int]:
    """Most are done, and counting all of a table is far quicker than counting most of it."""
    others = [state for state in TicketState if state is not TicketState.DONE]
    total = select(func.count()).select_from(Ticket)
    if not caller.may(Right.SEE_ALL):
        total = total.where(visibility.tickets(caller))
    each = (total.where(Ticket.state == state) for state in others)
    *found, every = db.execute(select(*(q.scalar_subquery() for q in (*each, total)))).one()
    counted = dict(zip(others, found, strict=True))
    return {state.value: counted.get(state, every - sum(found)) for state in TicketState}


def failed_since(db: Session, moment: datetime, *, caller: Caller) -> int:
    these = (Ticket.state == TicketState.FAILED, Ticket.finished_at > moment, ~Ticket.dismissed)
    return db.scalar(select(func.count()).where(*these, visibility.tickets(caller))) or 0


def edits_now(settings: Settings, ticket: Ticket) -> str | None:
    """Its folder may have become a repository since it was filed."""
    if ticket.edits or ticket.worktree or settings.profile(ticket.profile).read_only:
        return ticket.edits
    repository = repository_of(Path(ticket.workdir))
    return str(repository) if repository else None


def half_edited(db: Session) -> set[str | None]:
    """Repositories in which a ticket has begun, and is to go on."""
    to_go_on = Ticket.state.in_((TicketState.QUEUED, TicketState.BLOCKED))
    begun = select(Run.repository).join(Ticket, Run.of(RunKind.TICKET, Ticket.id))
    return set(db.scalars(begun.where(to_go_on).distinct()))


def runs(db: Session, ticket: Ticket) -> list[Run]:
    return records.matching(db, Run.of(RunKind.TICKET, ticket.id))


def open_run(db: Session, ticket: Ticket, host: str) -> Run | None:
    return next((run for run in runs(db, ticket) if not run.ended_at and run.host == host), None)


def reviews(db: Session, ticket: Ticket) -> list[Run]:
    return records.matching(db, Run.of(RunKind.REVIEW, ticket.id))


def budget_left(settings: Settings, db: Session, ticket: Ticket) -> float | None:
    if (budget := ticket.budget_usd or settings.tickets.budget_usd) is None:
        return None
    spent = (*runs(db, ticket), *reviews(db, ticket))
    return budget - sum(run.cost_usd or 0 for run in spent if run.counts)


def comments(db: Session, ticket: Ticket) -> list[Comment]:
    return list(db.scalars(select(Comment).filter_by(ticket_id=ticket.id).order_by(Comment.id)))


def outcome(ticket: Ticket, limit: int | None = None) -> str:
    """How it ended, in words. Its refusals are never cut off, since they may belie the rest."""
    landed = _landed(ticket)
    where = f"It landed on {landed['target']} as {landed['commit'][:8]}." if landed else None
    said = (ticket.reason or ticket.summary or "")[:limit]
    refused = refusals.in_short(refusals.load(ticket.refused))
    return "\n".join(filter(None, [said, where, refused, *ticket.notes]))


def commit_log(ticket: Ticket) -> list[CommitView]:
    """A ticket from the first release has its commits, but not their messages."""
    messages = {one["commit"]: one["message"] for one in ticket.commit_log}
    return [{"commit": commit, "message": messages.get(commit, "")} for commit in ticket.commits]


def _next_run(ticket: Ticket) -> dict[str, Any]:
    """By the names of a request's fields, without the columns that only follow from those."""
    waiting = dict(ticket.next_run or {})
    if ticket.state is TicketState.CANCELLED:
        waiting.pop("backlog", None)  # a retry queues it
    return {field: waiting[name] for field, name in FIELDS.items() if name in waiting}


def _changes(ticket: Ticket) -> ChangesView | None:
    if not (kept := ticket.changes):
        return None
    return {
        "files": kept["files"],
        "insertions": kept["insertions"],
        "deletions": kept["deletions"],
    }


def _landed(ticket: Ticket) -> LandedView | None:
    where = ticket.branch if ticket.land is Land.BRANCH else ticket.target
    if not (ticket.landed_commit and ticket.landed_at and where):
        return None
    return {"commit": ticket.landed_commit, "target": where, "at": rfc3339(ticket.landed_at)}


def as_json(ticket: Ticket) -> TicketView:
    return {
        "id": ticket.id,
        "title": ticket.title,
        "state": ticket.state.value,
        "stage": ticket.stage.value if ticket.stage else None,
        "attempts": ticket.attempts,
        "summary": ticket.summary,
        "result": ticket.result,
        "reason": ticket.reason,
        "reason_code": ticket.reason_code.value if ticket.reason_code else None,
        "cost_usd": ticket.cost_usd,
        "branch": ticket.branch,
        "commits": ticket.commits,
        "session_id": ticket.session_id,
        "key": ticket.key,
        "profile": ticket.profile,
        "model": ticket.model,
        "budget_usd": ticket.budget_usd,
        "timeout": ticket.timeout,
        "next_run": _next_run(ticket),
        "priority": ticket.priority,
        "workdir": ticket.workdir,
        "caller": ticket.caller,
        "verify": ticket.verify,
        "worktree": ticket.worktree,
        "project": ticket.project,
        "land": ticket.land.value,
        "target": ticket.target,
        "review": ticket.review,
        "verified": ticket.verified,
        "changes": _changes(ticket),
        "landed": _landed(ticket),
        "reverts": ticket.reverts,
        "reverted_by": ticket.reverted_by,
        "dismissed": ticket.dismissed,
        "untrusted": ticket.untrusted,
        "notify": ticket.notify,
        "refused": cast(list[ToolCallView], ticket.refused),
        "notes": ticket.notes,
        "saved_refs": ticket.saved_refs,
        "artifacts": ticket.artifacts,
        "metadata": ticket.meta,
        "output": ticket.output,
        "created_at": rfc3339(ticket.created_at),
        "not_before": rfc3339(ticket.not_before),
        "finished_at": rfc3339(ticket.finished_at),
    }
