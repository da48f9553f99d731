"""Mends what is safe to mend. Each function returns a line for each thing that it did."""

from datetime import timedelta

from sqlalchemy import select

from longwatch.alerts import duties
from longwatch.audit import vitals
from longwatch.host import locks, processes
from longwatch.jobs import leftovers
from longwatch.jobs import lifecycle as jobs
from longwatch.orchestrator.inbox import messages
from longwatch.runs.folder import TAG
from longwatch.runtime import Runtime
from longwatch.store import ageing
from longwatch.store.runs import Run
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import artifacts, worktrees
from longwatch.tickets import lifecycle as tickets
from longwatch.worktrees import trial

WORKTREE_KEPT_FOR = timedelta(days=3)  # for a person to look into


def stale_rows(runtime: Runtime) -> list[str]:
    """Work that is marked as under way, with nothing behind it."""
    mended = []
    with runtime.board.write() as db:
        for ticket in tickets.requeue_abandoned(db):
            mended.append(f"Ticket {ticket.id} had no run, and is queued again.")
        for job_run in jobs.requeue_abandoned(db):
            mended.append(f"Job {job_run.job} had no run, and is queued again.")
        for message in messages.requeue_abandoned(db):
            mended.append(f"Message {message.id} had no delivery, and is pending again.")
    return mended


def orphans(runtime: Runtime) -> list[str]:
    """Processes of runs that this board has closed. Another installation's tags are not on it."""
    by_tag = processes.by_tag(TAG)
    with runtime.board.read() as db:
        closed = select(Run).where(Run.tag.in_(by_tag), Run.ended_at.is_not(None))
        ours = db.scalars(closed.filter_by(host=runtime.host)).all()
        runs = [run for run in ours if not leftovers.are_kept(db, run)]
    mended = []
    for run in runs:
        with duties.isolated(runtime, f"ending what {run.work_name} left behind"):
            processes.end(by_tag[run.tag], grace=2)
            mended.append(f"What a run of {run.work_name} had left behind was ended.")
    return mended


def finished_worktrees(runtime: Runtime) -> list[str]:
    mended = []
    with duties.isolated(runtime, "removing the worktree of a trial"):
        trial.clear_if_abandoned(runtime)
    for path in runtime.paths.worktrees.glob("ticket-*"):
        with duties.isolated(runtime, f"removing the worktree of {path.name}"):
            if ticket := _remove_if_due(runtime, path.name):
                mended.append(f"Ticket {ticket.id}'s worktree was removed; {ticket.branch} stays.")
    return mended


def _remove_if_due(runtime: Runtime, work_name: str) -> Ticket | None:
    number, runs_folder = work_name.removeprefix("ticket-"), runtime.paths.runs / work_name
    runs_folder.mkdir(exist_ok=True)
    # Its lock keeps a retry from starting in the folder meanwhile.
    with locks.if_free(runs_folder / "lock") as is_quiet:
        with runtime.board.read() as db:
            ticket = db.get(Ticket, int(number)) if number.isdigit() else None
        if not (is_quiet and ticket):
            return None
        if _is_due(runtime, ticket) and _remove(runtime, ticket):
            return ticket
        if ticket.state in (TicketState.DONE, TicketState.CANCELLED, TicketState.FAILED):
            worktrees.delete_copied_dependencies(runtime, ticket)
    return None


def _is_due(runtime: Runtime, ticket: Ticket) -> bool:
    if ticket.state not in (TicketState.DONE, TicketState.CANCELLED) or not ticket.finished_at:
        return False
    if vitals.is_low(runtime, runtime.paths.worktrees):
        return True
    with runtime.board.read() as db:
        return ticket.finished_at < ageing.cutoff(db, WORKTREE_KEPT_FOR)


def _remove(runtime: Runtime, ticket: Ticket) -> bool:
    is_removed = worktrees.remove_if_committed(runtime, ticket)
    if (found := artifacts.listed(runtime, ticket.id)) != ticket.artifacts:
        with runtime.board.write() as db:
            db.get_one(Ticket, ticket.id).artifacts = found
    return is_removed
