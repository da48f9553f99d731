"""Which rows of the board a caller sees and changes. One that it cannot see does not exist."""

from sqlalchemy import ColumnElement, case, false, or_, select, true

from longwatch.access import callers
from longwatch.access.callers import Caller, Right, Worker
from longwatch.errors import Forbidden
from longwatch.store.activity import Activity
from longwatch.store.inbox import Message
from longwatch.store.tickets import Ticket

FROM_A_PERSON = or_(
    Message.caller.in_([person.name for person in callers.PEOPLE]),
    Message.caller.startswith(callers.ADMIN_PREFIX),
)
FROM_A_SERVICE = or_(
    Message.caller == callers.INTAKE.name,
    Message.caller.startswith(callers.SOURCE_PREFIX),
    Message.caller.startswith(callers.TOKEN_PREFIX),
)


def tickets(caller: Caller) -> ColumnElement[bool]:
    if not caller.may(Right.SEE_ALL):
        return _own_tickets(caller)
    # An agent that read an outsider's text could act on it, or file it as a ticket of its own.
    return ~Ticket.untrusted if caller.is_agent else true()


def messages(caller: Caller) -> ColumnElement[bool]:
    if caller.may(Right.SEE_ALL):
        return true()
    return false() if isinstance(caller, Worker) else _filed_by(caller, Message)


def activity(caller: Caller) -> ColumnElement[bool]:
    if caller.may(Right.SEE_ALL):
        return true()
    # In a CASE, since PostgreSQL refuses to look into JSON that holds a NUL, as other kinds may.
    about = case((Activity.kind.startswith("ticket."), Activity.data["ticket"].as_integer()))
    return about.in_(select(Ticket.id).where(_own_tickets(caller)))


def sees(caller: Caller, row: Ticket | Message) -> bool:
    if caller.is_agent and isinstance(row, Ticket) and row.untrusted:
        return False
    return caller.may(Right.SEE_ALL) or _owns(caller, row)


def check_may_change(caller: Caller, row: Ticket | Message) -> None:
    caller.require(Right.SUBMIT, "change a ticket or a message")
    if not _owns(caller, row):
        caller.require(Right.STEER, "change what another caller has filed")


def check_may_steer(caller: Caller, ticket: Ticket) -> None:
    """The orchestrator looks after a person's tickets, though it cannot change their powers."""
    _check_powers(caller, ticket, Right.STEER_PRIVILEGED)


def check_may_start(caller: Caller, ticket: Ticket) -> None:
    _check_powers(caller, ticket, Right.APPROVE)


def check_may_release(caller: Caller, ticket: Ticket) -> None:
    """What a person or a service holds back may be a stranger's text, as an imported issue is."""
    if caller.is_agent and not (ticket.finding or ticket.caller in callers.AGENTS):
        caller.require(Right.APPROVE, "release a ticket that no agent has filed or found")
    check_may_start(caller, ticket)


def check_may_decide(caller: Caller, ticket: Ticket, doing: str) -> None:
    """For a person, or for the service or peer that filed it; never for an agent."""
    if caller.is_agent or not _owns(caller, ticket):
        caller.require(Right.APPROVE, doing)
    check_may_start(caller, ticket)


def _check_powers(caller: Caller, ticket: Ticket, needed: Right) -> None:
    check_may_change(caller, ticket)
    if ticket.privileged and not caller.may(needed):
        raise Forbidden(
            f"Ticket {ticket.id} has powers that only the command line or an admin token may use."
        )


def _own_tickets(caller: Caller) -> ColumnElement[bool]:
    if isinstance(caller, Worker):
        return Ticket.id == caller.ticket
    return _filed_by(caller, Ticket)


def _filed_by(caller: Caller, table: type[Ticket | Message]) -> ColumnElement[bool]:
    own = table.caller == caller.name
    return own | table.caller.startswith(callers.SOURCE_PREFIX) if caller == callers.INTAKE else own


def _owns(caller: Caller, row: Ticket | Message) -> bool:
    if isinstance(caller, Worker):
        return isinstance(row, Ticket) and row.id == caller.ticket
    if caller == callers.INTAKE and row.caller.startswith(callers.SOURCE_PREFIX):
        return True
    return row.caller == caller.name
