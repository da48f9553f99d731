"""The legal moves of a ticket, and what a run's outcome makes of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, update

from longwatch.clock import doubled, utcnow
from longwatch.config.queues import Wakeup
from longwatch.config.settings import Tickets
from longwatch.errors import IllegalMove
from longwatch.store import transitions
from longwatch.store.landings import Landing
from longwatch.store.reasons import Reason
from longwatch.store.runs import Outcome
from longwatch.store.tickets import Stage, Ticket, TicketState
from longwatch.store.transaction import Transaction

_BY_HAND = {TicketState.DONE, TicketState.CANCELLED}
MOVES = {
    TicketState.BACKLOG: {TicketState.QUEUED, *_BY_HAND},
    TicketState.QUEUED: {TicketState.BACKLOG, TicketState.RUNNING, TicketState.BLOCKED, *_BY_HAND},
    TicketState.RUNNING: set(TicketState) - {TicketState.RUNNING},
    TicketState.BLOCKED: {TicketState.QUEUED, TicketState.RUNNING, *_BY_HAND},
    TicketState.FAILED: {TicketState.QUEUED, TicketState.RUNNING, TicketState.DONE},
    TicketState.CANCELLED: {TicketState.QUEUED, TicketState.DONE},
    TicketState.DONE: {TicketState.QUEUED, TicketState.RUNNING},  # to go on, and to land
}
HOLD = "backlog"  # in ``next_run``: it goes there, in place of that run
OPEN = (TicketState.BACKLOG, TicketState.QUEUED, TicketState.RUNNING)
_AFTER_ANY_MOVE: dict[str, Any] = {"stage": None, "push_at": None, "dismissed": False}

# A lost run is no fault of the ticket's, unless it is the ticket that takes the machine down.
MOST_LOSSES = 10
LONGEST_DELAY = timedelta(hours=1)


def release(tx: Transaction, ticket: Ticket) -> None:
    if ticket.state is not TicketState.BACKLOG:
        raise IllegalMove(f"Ticket {ticket.id} is {ticket.state}, and not in the backlog.")
    _move(tx, ticket, TicketState.QUEUED, unreported_since=None)
    tx.wake(Wakeup.DISPATCH)


def hold(tx: Transaction, ticket: Ticket) -> None:
    if ticket.state is not TicketState.QUEUED:
        raise IllegalMove(
            f"Ticket {ticket.id} is {ticket.state}, and will not run by itself, so there is "
            "nothing to hold."
        )
    _move(tx, ticket, TicketState.BACKLOG)


def start(tx: Transaction, ticket: Ticket, session_id: str | None) -> None:
    if ticket.state is not TicketState.QUEUED:
        raise IllegalMove(f"Ticket {ticket.id} is {ticket.state}, and cannot become running.")
    started = {"attempts": ticket.attempts + 1, "session_id": session_id} | _without_reason(ticket)
    _move(tx, ticket, TicketState.RUNNING, stage=Stage.WORKING, not_before=None, **started)


def enter(tx: Transaction, ticket: Ticket, stage: Stage, **values: Any) -> None:
    """It goes on to a stage, with no new attempt: from another stage, or after it had ended."""
    if ticket.state is not TicketState.RUNNING:
        afresh = dict.fromkeys(("finished_at", "unreported_since", "not_before"))
        _move(tx, ticket, TicketState.RUNNING, stage=stage, **afresh, **values)
        return
    still = (Ticket.state == TicketState.RUNNING) & (Ticket.stage == ticket.stage)
    if not transitions.update_if(tx, ticket, still, stage=stage, **values):
        raise IllegalMove(f"Ticket {ticket.id} has changed meanwhile; look at it again.")


def requeue(tx: Transaction, ticket: Ticket, **values: Any) -> None:
    """Its run is over, and it is to have another."""
    if ticket.state is not TicketState.RUNNING:
        raise IllegalMove(f"Ticket {ticket.id} is {ticket.state}, and has no run to repeat.")
    to = TicketState.BACKLOG if ticket.next_run.get(HOLD) else TicketState.QUEUED
    _move(tx, ticket, to, **values, **_edits_now_due(ticket))


def revive(tx: Transaction, ticket: Ticket) -> None:
    """It had ended, and is to go on."""
    if ticket.state in OPEN:
        raise IllegalMove(f"Ticket {ticket.id} is {ticket.state}, and has not ended.")
    afresh = dict.fromkeys(("finished_at", "unreported_since", "blocked_by"))
    afresh |= _without_reason(ticket) | _edits_now_due(ticket)
    _move(tx, ticket, TicketState.QUEUED, **afresh)
    tx.wake(Wakeup.DISPATCH)


def block_all(tx: Transaction, causes: Mapping[int, tuple[int, str]], **values: Any) -> None:
    """Queued tickets, by id, each with the ticket that it is blocked by and the reason."""
    values |= {"finished_at": utcnow(), "not_before": None, "reason_code": Reason.DEPENDENCY}
    each = {one: {"blocked_by": cause, "reason": why} for one, (cause, why) in causes.items()}
    _move_all(tx, each, TicketState.BLOCKED, values)
    tx.wake(Wakeup.SEND_RESULTS)


def unblock_all(tx: Transaction, ids: Iterable[int]) -> None:
    """Tickets that were blocked only for another's sake."""
    gone = ("finished_at", "unreported_since", "blocked_by", "reason", "reason_code")
    _move_all(tx, {one: {} for one in ids}, TicketState.QUEUED, dict.fromkeys(gone))
    tx.wake(Wakeup.DISPATCH)


def end(tx: Transaction, ticket: Ticket, state: TicketState, **values: Any) -> None:
    """Only the row. ``endings.end`` does this, and all that follows from it."""
    next_run = {name: value for name, value in ticket.next_run.items() if name != HOLD}
    if (ticket.state, state) == (TicketState.BACKLOG, TicketState.CANCELLED):
        next_run[HOLD] = True  # so that a retry counts as its release
    values = {"blocked_by": None, "next_run": next_run} | values
    _move(tx, ticket, state, finished_at=utcnow(), not_before=None, **values)
    tx.wake(Wakeup.SEND_RESULTS)


def dismiss(ticket: Ticket) -> None:
    if ticket.state in (TicketState.QUEUED, TicketState.RUNNING):
        raise IllegalMove(
            f"Ticket {ticket.id} is {ticket.state}, and asks for nothing; "
            "`longwatch ticket cancel` stops it."
        )
    ticket.dismissed, ticket.push_at = True, None


def _move(tx: Transaction, ticket: Ticket, to: TicketState, **values: Any) -> None:
    may_be_in_the_queue = ticket.stage in (Stage.VERIFYING, Stage.LANDING)
    if to is not TicketState.CANCELLED:  # no agent sees it, so somebody else has taken it up
        values["untrusted"] = False
    transitions.move(tx, ticket, to, MOVES, "Ticket", **(_AFTER_ANY_MOVE | values))
    if may_be_in_the_queue:
        tx.execute(delete(Landing).filter_by(ticket_id=ticket.id))


def _move_all(
    tx: Transaction, each: Mapping[int, dict[str, Any]], to: TicketState, shared: dict[str, Any]
) -> None:
    """In one statement. Writers go one at a time, so the states that the caller read still hold."""
    if rows := [_AFTER_ANY_MOVE | shared | own | {"id": n, "state": to} for n, own in each.items()]:
        tx.execute(update(Ticket), rows)


def _without_reason(ticket: Ticket) -> dict[str, Any]:
    """Its runs keep theirs. A blocked worker's summary is its question, and goes with it."""
    summary = None if ticket.summary == ticket.reason else ticket.summary
    return {"reason": None, "reason_code": None, "summary": summary}


def _edits_now_due(ticket: Ticket) -> dict[str, Any]:
    due = {name: value for name, value in ticket.next_run.items() if name != HOLD}
    return due | {"next_run": {}} | ({"verified": None} if "verify" in due else {})


@dataclass(frozen=True)
class Next:
    state: TicketState
    failures: int
    losses: int
    delay: timedelta = timedelta(0)


def after(outcome: Outcome, *, failures: int, losses: int, limits: Tickets) -> Next:
    match outcome:
        case Outcome.DONE:
            return Next(TicketState.DONE, failures, losses)
        case Outcome.BLOCKED:
            return Next(TicketState.BLOCKED, failures, losses)
        case Outcome.CALLED_OFF:
            return Next(TicketState.QUEUED, failures, losses)
        case Outcome.LOST:
            state = TicketState.QUEUED if losses + 1 < MOST_LOSSES else TicketState.FAILED
            return Next(state, failures, losses + 1)
        case Outcome.FAILED if failures + 1 < limits.max_attempts:
            longest = max(limits.retry_delay, LONGEST_DELAY)
            delay = doubled(limits.retry_delay, failures, most=longest)
            return Next(TicketState.QUEUED, failures + 1, losses, delay)
    return Next(TicketState.FAILED, failures + 1, losses)
