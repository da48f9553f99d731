"""Finds tickets and their runs, and gives them the shape that callers see."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from longwatch.clock import rfc3339
from longwatch.errors import BadInput
from longwatch.host.files import Json
from longwatch.runs.folder import RunFolder
from longwatch.runtime import Runtime
from longwatch.store.board import LARGEST_ID
from longwatch.store.runs import Run
from longwatch.store.tickets import Ticket, TicketState


def get(db: Session, ticket_id: object) -> Ticket:
    plausible = isinstance(ticket_id, int) and 0 < ticket_id <= LARGEST_ID
    if plausible and (ticket := db.get(Ticket, ticket_id)):
        return ticket
    raise BadInput(f"There is no ticket {ticket_id!r}; `longwatch ticket list` shows them.")


def latest(db: Session, states: Sequence[TicketState], limit: int | None) -> list[Ticket]:
    query = select(Ticket).where(Ticket.state.in_(states)) if states else select(Ticket)
    return list(db.scalars(query.order_by(Ticket.id.desc()).limit(limit)))[::-1]


def counts(db: Session) -> dict[str, int]:
    found = db.execute(select(Ticket.state, func.count()).group_by(Ticket.state))
    return {state.value: 0 for state in TicketState} | {state.value: n for state, n in found}


def runs_of(db: Session, ticket_id: int) -> list[Run]:
    return list(db.scalars(select(Run).filter_by(ticket_id=ticket_id).order_by(Run.id)))


def open_runs(db: Session, host: str) -> list[Run]:
    return list(db.scalars(select(Run).filter_by(host=host, ended_at=None).order_by(Run.id)))


def folder_of(runtime: Runtime, run: Run) -> RunFolder:
    return RunFolder(ticket_folder(runtime, run.ticket_id) / run.tag, run.tag)


def ticket_folder(runtime: Runtime, ticket_id: int) -> Path:
    return runtime.paths.runs / f"ticket-{ticket_id}"


def as_json(ticket: Ticket) -> Json:
    fields = (
        "id title state attempts summary result reason cost_usd branch commits session_id key "
        "profile priority workdir caller"
    )
    times = ("created_at", "not_before", "finished_at")
    shown = {name: getattr(ticket, name) for name in fields.split()}
    return shown | {"state": ticket.state.value} | {t: rfc3339(getattr(ticket, t)) for t in times}


def in_full(db: Session, ticket: Ticket) -> Json:
    runs = [
        {
            "host": run.host,
            "started_at": rfc3339(run.started_at),
            "ended_at": rfc3339(run.ended_at),
            "outcome": run.outcome and run.outcome.value,
            "reason": run.reason,
            "cost_usd": run.cost_usd,
            "session_id": run.session_id,
        }
        for run in runs_of(db, ticket.id)
    ]
    return as_json(ticket) | {"body": ticket.body, "runs": runs}
