"""Claims queued tickets under the cap, and hands each to a runner."""

import os
import subprocess
import uuid
from contextlib import ExitStack
from dataclasses import dataclass

from sqlalchemy import exists, or_, select
from sqlalchemy.orm import Session

from longwatch.clock import utcnow
from longwatch.errors import LongwatchError
from longwatch.host import locks
from longwatch.runs import pauses
from longwatch.runs.verdict import Verdict
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.runs import Outcome, Run
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import lookup, plan, settle, states


@dataclass(frozen=True)
class Claim:
    ticket: Ticket
    run: Run
    body: str
    work_lock: int
    runner_lock: int


def fill(runtime: Runtime) -> None:
    while _worth_a_write(runtime):
        # Our copies of the locks cover the time from the claim until the runner has its own.
        with ExitStack() as held:
            if not (claim := _claim(runtime, held)):
                return
            failure = _start(runtime, claim)
        if failure:
            settle.record(runtime, claim.run, Verdict(Outcome.FAILED, failure))
        else:
            settle.send_waiter(runtime, claim.run, claim.ticket.title)


def _worth_a_write(runtime: Runtime) -> bool:
    with runtime.board.read() as db:
        return bool(_admissible(runtime, db))


def _admissible(runtime: Runtime, db: Session) -> list[Ticket]:
    """The gate: the next few tickets that may start on this host now."""
    if len(lookup.open_runs(db, runtime.host)) >= runtime.settings.tickets.max_running:
        return []
    query = select(Ticket).where(
        Ticket.state == TicketState.QUEUED,
        or_(Ticket.not_before.is_(None), Ticket.not_before <= utcnow()),
        ~exists().where(Run.ticket_id == Ticket.id, Run.ended_at.is_(None)),
    )
    if pauses.current(db):
        profiles = runtime.settings.profiles.items()
        query = query.where(Ticket.profile.in_([n for n, p in profiles if p.kind == "command"]))
    return list(db.scalars(query.order_by(Ticket.priority.desc(), Ticket.id).limit(10)))


def _claim(runtime: Runtime, held: ExitStack) -> Claim | None:
    with runtime.board.write() as db:
        for ticket in _admissible(runtime, db):
            run = Run(ticket_id=ticket.id, host=runtime.host, tag=uuid.uuid4().hex)
            folder = lookup.folder_of(runtime, run)
            folder.path.parent.mkdir(exist_ok=True)
            if (work_lock := locks.take(folder.work_lock)) is None:
                continue  # something from its last run still lives
            held.callback(os.close, work_lock)
            folder.path.mkdir()
            runner_lock = locks.take(folder.runner_lock)
            assert runner_lock is not None  # nobody else knows this folder yet
            held.callback(os.close, runner_lock)

            profile = runtime.settings.profiles.get(ticket.profile)
            run.session_id = str(uuid.uuid4()) if profile and profile.kind == "claude" else None
            started = {"attempts": ticket.attempts + 1, "session_id": run.session_id}
            if states.move(db, ticket, TicketState.RUNNING, not_before=None, **started):
                db.add(run)
                text = f"Ticket {ticket.id} started, attempt {ticket.attempts}."
                activity.record(db, "ticket.started", text, ticket=ticket.id)
                return Claim(ticket, run, ticket.body, work_lock, runner_lock)
    return None


def _start(runtime: Runtime, claim: Claim) -> str | None:
    """Returns the reason if it could not be started."""
    folder = lookup.folder_of(runtime, claim.run)
    try:
        env = plan.prepare(runtime, folder, claim.ticket, claim.body)
        folder.start(env, work_lock=claim.work_lock, runner_lock=claim.runner_lock)
    except LongwatchError as error:
        return str(error)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        return f"The run could not be started: {error}"
    return None
