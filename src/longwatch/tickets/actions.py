"""What a caller can do to a ticket that exists."""

from collections.abc import Sequence

from sqlalchemy import update
from sqlalchemy.orm import Session

from longwatch.errors import BadInput, Forbidden, LongwatchError, TooLarge
from longwatch.remote.broker import TICKETS
from longwatch.runs import records
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.base import storable
from longwatch.store.runs import Run
from longwatch.store.tickets import Comment, Ticket, TicketState
from longwatch.tickets import dependencies, endings, lookup, rights, states
from longwatch.tickets.request import check_key

COMMENT_LIMIT = 100 << 10


def cancel(runtime: Runtime, ticket_id: int, *, caller: str) -> Ticket:
    with runtime.board.write() as db:
        ticket = _changeable(db, ticket_id, caller)
        cancelled = ticket.state is TicketState.CANCELLED
        if not cancelled and not endings.end(
            runtime, db, ticket, TicketState.CANCELLED, "Cancelled."
        ):
            raise LongwatchError(
                f"Ticket {ticket_id} is {ticket.state}; there is nothing to cancel."
            )
        runs = [run for run in records.open_on(db, runtime.host) if run.ticket_id == ticket_id]
    # The run stays open, and keeps its place under the cap, until its processes have ended.
    for run in runs:
        records.folder_of(runtime, run).ask_to_stop()
    return ticket


def retry(runtime: Runtime, ticket_id: int, *, caller: str, allow: Sequence[str] = ()) -> Ticket:
    """With fresh attempts and a fresh budget. ``allow`` are permission rules for it alone."""
    if allow and not rights.is_admin(caller):
        raise Forbidden("Only the command line or an admin token may allow more; ask the user.")
    with runtime.board.write() as db:
        ticket = _changeable(db, ticket_id, caller)
        # One that waits between runs may be waiting for memory that will never be there.
        between_runs = ticket.state is TicketState.QUEUED and ticket.reason
        if ticket.state in (*states.OPEN, TicketState.DONE) and not between_runs:
            raise LongwatchError(
                f"Ticket {ticket_id} is {ticket.state}; only a failed, blocked or cancelled one "
                "can be retried."
            )
        if cause := dependencies.dead_end_before(db, ticket):
            raise LongwatchError(
                f"Ticket {ticket_id} comes after ticket {cause.id}, which is {cause.state}; "
                "retry that one."
            )
        ticket.allow = list(dict.fromkeys([*ticket.allow, *allow]))
        ticket.not_before = None
        ticket.privileged |= bool(allow)
        db.execute(update(Run).filter_by(ticket_id=ticket_id).values(counts=False))
        _revive(db, ticket)
    runtime.broker.wake("tickets.dispatch", TICKETS)
    return ticket


def release(runtime: Runtime, ticket_id: int, *, caller: str) -> Ticket:
    with runtime.board.write() as db:
        ticket = _changeable(db, ticket_id, caller)
        if ticket.state is not TicketState.BACKLOG:
            raise LongwatchError(f"Ticket {ticket_id} is {ticket.state}, and not in the backlog.")
        states.move(db, ticket, TicketState.QUEUED, unreported_since=None)
        activity.record(db, "ticket.released", f"Ticket {ticket_id} released.", ticket=ticket_id)
        endings.block_if_doomed(runtime, db, ticket)
    runtime.broker.wake("tickets.dispatch", TICKETS)
    return ticket


def comment(
    runtime: Runtime, ticket_id: int, text: str, *, caller: str, key: str | None = None
) -> Ticket:
    if not text.strip():
        raise BadInput("The comment is empty; give some text.")
    if len(text.encode(errors="replace")) > COMMENT_LIMIT:
        raise TooLarge("The comment is over the limit of 100 KB; put it in a file, and name that.")
    check_key(key)
    text = storable(text)
    with runtime.board.write() as db:
        ticket = _changeable(db, ticket_id, caller)  # a comment instructs its next run
        earlier = (one for one in lookup.comments(db, ticket) if key and one.key == key)
        if not (first := next((one for one in earlier if one.author == caller), None)):
            db.add(Comment(ticket_id=ticket_id, author=caller, text=text, key=key))
        elif first.text != text:
            raise BadInput(f"The key {key!r} belongs to another comment; use a new key.")
    return ticket


def _changeable(db: Session, ticket_id: int, caller: str) -> Ticket:
    ticket = lookup.get(db, ticket_id)
    if ticket.privileged and not rights.is_admin(caller):
        raise Forbidden(
            f"Ticket {ticket_id} has powers that only the command line or an admin token may use."
        )
    return ticket


def _revive(db: Session, ticket: Ticket) -> None:
    """Queue it, and with it those that were blocked only for its sake."""
    revived = [ticket]
    for one in revived:  # it grows, down the chain
        if one.state is TicketState.QUEUED:
            continue
        afresh = dict.fromkeys(("finished_at", "unreported_since", "blocked_by"))
        reason = None if one.blocked_by else one.reason
        states.move(db, one, TicketState.QUEUED, failures=0, losses=0, reason=reason, **afresh)
        activity.record(db, "ticket.retried", f"Ticket {one.id} queued again.", ticket=one.id)
        blocked = dependencies.dependants(db, one, TicketState.BLOCKED)
        revived += [t for t in blocked if t.blocked_by and not dependencies.dead_end_before(db, t)]
