"""Says why a queued ticket has not started, or why one has not landed."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.access.callers import LONGWATCH, Caller, Right
from longwatch.clock import utcnow
from longwatch.runs.gate import Gate
from longwatch.runtime import Runtime
from longwatch.store.hosts import Host
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import dependencies, landing_queue, lookup


def why(runtime: Runtime, db: Session, ticket: Ticket, *, caller: Caller) -> str | None:
    if ticket.stage and caller.may(Right.SEE_ALL):
        return landing_queue.why_it_waits(Gate(runtime, db), ticket)
    if ticket.state is not TicketState.QUEUED:
        return None
    if unmet := [t for t in dependencies.before(db, ticket) if t.state is not TicketState.DONE]:
        return f"it comes after ticket {unmet[0].id}, which is {unmet[0].state}"
    if ticket.not_before and ticket.not_before > utcnow():
        return f"its next try is at {runtime.local_time(ticket.not_before)}"
    if not caller.may(Right.SEE_ALL):  # the rest is about the work of others
        return "its turn has not come"
    gate = Gate(runtime, db)
    candidate = gate.candidate(ticket.profile, ticket.model)
    if held := gate.hold_on(candidate) or gate.full_disk(ticket.workdir):
        return held
    if runtime.is_down:
        return "Longwatch is not running"
    edits = lookup.edits_now(runtime.settings, ticket)
    if editor := next((run for run in gate.everywhere if edits and run.repository == edits), None):
        return f"{editor.work_name} is editing the same repository; a worktree would not wait"
    if not gate.has_room(extra_slot=False):
        return f"the cap of {runtime.settings.tickets.max_running} is reached"
    return Host.named(db, runtime.host).held_by


def of_the_next(runtime: Runtime, db: Session) -> str | None:
    queued = select(Ticket).filter_by(state=TicketState.QUEUED)
    ticket = db.scalars(queued.order_by(Ticket.priority.desc(), Ticket.id).limit(1)).first()
    reason = ticket and why(runtime, db, ticket, caller=LONGWATCH)
    return f"ticket {ticket.id} waits: {reason}" if ticket and reason else None
