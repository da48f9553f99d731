"""Which tickets wait for which. One can only wait for an older one, so there are no cycles."""

from sqlalchemy import exists, select
from sqlalchemy.orm import Session, aliased

from longwatch.store.tickets import Dependency, Ticket, TicketState

_before = aliased(Ticket)
UNMET = exists().where(
    Dependency.ticket_id == Ticket.id,
    Dependency.after_id == _before.id,
    _before.state != TicketState.DONE,
)


def before(db: Session, ticket: Ticket) -> list[Ticket]:
    ids = select(Dependency.after_id).filter_by(ticket_id=ticket.id)
    return list(db.scalars(select(Ticket).where(Ticket.id.in_(ids)).order_by(Ticket.id)))


def dependants(db: Session, ticket: Ticket, state: TicketState) -> list[Ticket]:
    ids = select(Dependency.ticket_id).filter_by(after_id=ticket.id)
    return list(db.scalars(select(Ticket).where(Ticket.id.in_(ids), Ticket.state == state)))


def is_dead_end(ticket: Ticket) -> bool:
    """One that is blocked on a question of its own is only waiting for the answer."""
    return ticket.state in (TicketState.FAILED, TicketState.CANCELLED) or bool(ticket.blocked_by)


def dead_end_before(db: Session, ticket: Ticket) -> Ticket | None:
    return next(filter(is_dead_end, before(db, ticket)), None)


def reason(cause: Ticket) -> str:
    why = f": {cause.reason}" if cause.state is TicketState.FAILED else "."
    return f"It comes after ticket {cause.id}, which is {cause.state}{why}"
