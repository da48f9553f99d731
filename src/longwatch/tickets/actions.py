"""What a caller can do to a ticket that exists."""

from longwatch.clock import utcnow
from longwatch.errors import LongwatchError
from longwatch.remote.broker import TICKETS
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import lookup, request, states


def cancel(runtime: Runtime, ticket_id: int, *, caller: str) -> Ticket:
    with runtime.board.write() as db:
        ticket = lookup.get(db, ticket_id)
        request.check_may_change(runtime, ticket, caller)
        if ticket.state is TicketState.CANCELLED:
            return ticket
        ending = {"finished_at": utcnow(), "not_before": None, "reason": "Cancelled."}
        if not states.move(db, ticket, TicketState.CANCELLED, **ending):
            raise LongwatchError(
                f"Ticket {ticket_id} is {ticket.state}; there is nothing to cancel."
            )
        activity.record(db, "ticket.cancelled", f"Ticket {ticket_id} cancelled.", ticket=ticket_id)
        runs = [run for run in lookup.open_runs(db, runtime.host) if run.ticket_id == ticket_id]
    # The run stays open, and keeps its place under the cap, until its processes have ended.
    for run in runs:
        lookup.folder_of(runtime, run).ask_to_stop()
    return ticket


def retry(runtime: Runtime, ticket_id: int, *, caller: str) -> Ticket:
    with runtime.board.write() as db:
        ticket = lookup.get(db, ticket_id)
        request.check_may_change(runtime, ticket, caller)
        afresh = dict.fromkeys(("finished_at", "unreported_since"), None)
        if ticket.state in states.OPEN or not states.move(
            db, ticket, TicketState.QUEUED, failures=0, losses=0, **afresh
        ):
            raise LongwatchError(
                f"Ticket {ticket_id} is {ticket.state}; only a failed, blocked or cancelled one "
                "can be retried."
            )
        activity.record(db, "ticket.retried", f"Ticket {ticket_id} queued again.", ticket=ticket_id)
    runtime.broker.wake("tickets.dispatch", TICKETS)
    return ticket
