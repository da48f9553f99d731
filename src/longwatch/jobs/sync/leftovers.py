"""Finds what tickets and jobs that did not end well have left in a checkout."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from longwatch.host import files
from longwatch.jobs.sync.rules import key_of
from longwatch.jobs.sync.state import SyncState
from longwatch.runs import records
from longwatch.store.jobs import JobRun, JobState
from longwatch.store.runs import Run, RunKind
from longwatch.store.tickets import Ticket, TicketState

TICK = timedelta(milliseconds=20)  # the clock that stamps files lags the real one


@dataclass(frozen=True)
class UnfinishedWork:
    """Who left each, in words."""

    paths: dict[str, str]
    commits: dict[str, str]


def is_at_work(db: Session, top: Path) -> bool:
    return any(run.repository == str(top) for run in records.open_anywhere(db))


def find(db: Session, state: SyncState, top: Path, changed: Sequence[str]) -> UnfinishedWork:
    """The first look after a run blames it for all that has changed since it began, since a later
    edit does not show whose the earlier ones were. That stands while the file is uncommitted."""
    owners, commits = dict[int, str](), dict[str, str]()
    query = (
        select(Run, Ticket, JobRun)
        .outerjoin(Ticket, Run.of(RunKind.TICKET, Ticket.id))
        .outerjoin(JobRun, Run.of(RunKind.JOB, JobRun.id))
        .where(Run.repository == str(top), Run.ended_at.is_not(None))
        .where(or_(Ticket.state != TicketState.DONE, JobRun.state != JobState.DONE))
    )
    keys = {path: key_of(path) for path in changed}
    for run, ticket, job_run in db.execute(query):
        who = (
            f"ticket {ticket.id} ({ticket.state})"
            if ticket
            else f"job {job_run.job} ({job_run.state})"
        )
        owners[run.id] = who
        commits |= dict.fromkeys(ticket.commits if ticket else (), who)
        if run.id not in state.runs_seen:
            for path in changed:
                if files.changed_at(top / path) >= (run.started_at - TICK).timestamp():
                    state.leftovers.setdefault(keys[path], []).append(run.id)
    state.runs_seen = set(owners)
    standing = {
        key: [n for n in state.leftovers.get(key, []) if n in owners] for key in keys.values()
    }
    state.leftovers = {key: runs for key, runs in standing.items() if runs}
    paths = {path: owners[standing[key][-1]] for path, key in keys.items() if standing[key]}
    return UnfinishedWork(paths, commits)
