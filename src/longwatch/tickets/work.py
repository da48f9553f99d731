"""Tickets as work for the runs: which are ready, and what a run's outcome makes of one."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, exists, or_, select
from sqlalchemy.orm import Session

from longwatch.clock import utcnow
from longwatch.host.files import Json
from longwatch.runs import spending
from longwatch.runs.folder import RunFolder
from longwatch.runs.gate import Gate
from longwatch.runs.verdict import Verdict
from longwatch.runs.work import Offer, Plan
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.runs import Outcome, Run
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import dependencies, endings, lookup, plan, states

LOOKAHEAD = 10


class TicketWork:
    cause = spending.TICKETS

    def owns(self, run: Run) -> bool:
        return run.ticket_id is not None

    def offers(self, gate: Gate) -> Iterator[Offer]:
        if not gate.has_room(aside=False):
            return
        commands = [n for n, p in gate.runtime.settings.profiles.items() if p.kind == "command"]
        tickets = _ready(gate)
        if tickets and (gate.paused or gate.overspent):
            # Commands go on, however far back in the queue. The first ticket is still offered,
            # so that the dispatcher learns that work is being held.
            tickets = list(dict.fromkeys([tickets[0], *_ready(gate, Ticket.profile.in_(commands))]))
        for ticket in tickets:
            if (edits := lookup.edits_now(ticket)) in gate.busy_repositories:
                continue
            run = Run(
                ticket_id=ticket.id,
                place=f"ticket-{ticket.id}",
                profile=ticket.profile,
                priority=ticket.priority,
                repository=edits,
            )
            yield Offer(run, is_agent=ticket.profile not in commands)

    def begin(self, db: Session, run: Run) -> None:
        ticket = db.get_one(Ticket, run.ticket_id)
        started = {"attempts": ticket.attempts + 1, "session_id": run.session_id}
        states.move(db, ticket, TicketState.RUNNING, not_before=None, **started)
        text = f"Ticket {ticket.id} started, attempt {ticket.attempts}."
        activity.record(db, "ticket.started", text, ticket=ticket.id)

    def plan(self, runtime: Runtime, run: Run, folder: RunFolder) -> Plan:
        return plan.of(runtime, run, folder)

    def is_wanted(self, db: Session, run: Run) -> bool:
        return db.get_one(Ticket, run.ticket_id).state is TicketState.RUNNING

    def waiter(self, db: Session, run: Run) -> tuple[str, Json]:
        return "tickets.run", {
            "ticket": run.ticket_id,
            "title": db.get_one(Ticket, run.ticket_id).title,
        }

    def settle(self, runtime: Runtime, db: Session, run: Run, verdict: Verdict) -> None:
        ticket = db.get_one(Ticket, run.ticket_id)
        if run.cost_usd is not None:
            ticket.cost_usd = round((ticket.cost_usd or 0) + run.cost_usd, 6)
        if ticket.worktree:  # the whole branch as it stands, since a later run may amend
            ticket.commits = list(verdict.commits or ticket.commits)
        else:
            ticket.branch = verdict.branch or ticket.branch
            ticket.commits = list(dict.fromkeys([*ticket.commits, *verdict.commits]))
        if ticket.state is TicketState.RUNNING:
            _advance(runtime, db, ticket, verdict)


def _ready(gate: Gate, *also: ColumnElement[bool]) -> list[Ticket]:
    query = select(Ticket).where(
        Ticket.state == TicketState.QUEUED,
        or_(Ticket.not_before.is_(None), Ticket.not_before <= utcnow()),
        or_(Ticket.edits.is_(None), Ticket.edits.not_in(gate.busy_repositories)),
        ~exists().where(Run.ticket_id == Ticket.id, Run.ended_at.is_(None)),
        ~dependencies.UNMET,
        *also,
    )
    return list(gate.db.scalars(query.order_by(Ticket.priority.desc(), Ticket.id).limit(LOOKAHEAD)))


def _advance(runtime: Runtime, db: Session, ticket: Ticket, verdict: Verdict) -> None:
    limits = runtime.settings.tickets
    to = states.after(
        verdict.outcome, failures=ticket.failures, losses=ticket.losses, limits=limits
    )
    reason = verdict.reason
    left = plan.budget_left(runtime, db, ticket) if to.state is TicketState.QUEUED else None
    if left is not None and left <= 0:
        to = states.Next(TicketState.BLOCKED, to.failures, to.losses)
        reason = f"It has spent its budget. {reason}"
    values = {
        "attempts": ticket.attempts - (verdict.outcome is Outcome.CALLED_OFF),
        "failures": to.failures,
        "losses": to.losses,
        "summary": verdict.summary,
        "result": verdict.result,
    }
    if to.state is not TicketState.QUEUED:
        endings.end(runtime, db, ticket, to.state, reason, **values)
        return
    not_before = utcnow() + to.delay if to.delay else None
    states.move(db, ticket, to.state, not_before=not_before, reason=reason, **values)
    text = f"Ticket {ticket.id} is queued again. {reason}"
    activity.record(db, "ticket.queued", text, ticket=ticket.id)
