"""The legal moves of a ticket, and what a run's outcome makes of it."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import update
from sqlalchemy.orm import Session

from longwatch.clock import doubled
from longwatch.config.settings import Tickets
from longwatch.store.runs import Outcome
from longwatch.store.tickets import Ticket
from longwatch.store.tickets import TicketState as State

MOVES = {
    State.BACKLOG: {State.QUEUED, State.CANCELLED},
    State.QUEUED: {State.RUNNING, State.BLOCKED, State.CANCELLED},
    State.RUNNING: {State.QUEUED, State.DONE, State.BLOCKED, State.FAILED, State.CANCELLED},
    State.BLOCKED: {State.QUEUED, State.CANCELLED},
    State.FAILED: {State.QUEUED},
    State.CANCELLED: {State.QUEUED},
    State.DONE: set(),
}
OPEN = (State.BACKLOG, State.QUEUED, State.RUNNING)

# A lost run is no fault of the ticket's, unless it is the ticket that takes the machine down.
MOST_LOSSES = 10
LONGEST_DELAY = timedelta(hours=1)


def move(db: Session, ticket: Ticket, to: State, **values: Any) -> bool:
    """Make a move if it is legal and the ticket is still as we saw it, and say whether it was."""
    if to not in MOVES[ticket.state]:
        return False
    as_seen = update(Ticket).filter_by(id=ticket.id, state=ticket.state)
    return db.scalar(as_seen.values(state=to, **values).returning(Ticket.id)) is not None


@dataclass(frozen=True)
class Next:
    state: State
    failures: int
    losses: int
    delay: timedelta = timedelta(0)


def after(outcome: Outcome, *, failures: int, losses: int, limits: Tickets) -> Next:
    match outcome:
        case Outcome.DONE:
            return Next(State.DONE, failures, losses)
        case Outcome.BLOCKED:
            return Next(State.BLOCKED, failures, losses)
        case Outcome.CALLED_OFF:
            return Next(State.QUEUED, failures, losses)
        case Outcome.LOST:
            state = State.QUEUED if losses + 1 < MOST_LOSSES else State.FAILED
            return Next(state, failures, losses + 1)
        case Outcome.FAILED if failures + 1 < limits.max_attempts:
            longest = max(limits.retry_delay, LONGEST_DELAY)
            delay = doubled(limits.retry_delay, failures, most=longest)
            return Next(State.QUEUED, failures + 1, losses, delay)
    return Next(State.FAILED, failures + 1, losses)
