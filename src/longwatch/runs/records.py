"""Finds runs on the board, and their folders."""

from sqlalchemy import ColumnElement, exists, select, update
from sqlalchemy.orm import QueryableAttribute, Session

from longwatch.clock import rfc3339, utcnow
from longwatch.errors import IllegalMove
from longwatch.runs.folder import RunFolder
from longwatch.runs.verdict import Verdict
from longwatch.runs.views import RunView
from longwatch.runtime import Runtime
from longwatch.store import transitions
from longwatch.store.runs import Run, RunKind
from longwatch.store.transaction import Transaction

_OPEN = select(Run).filter_by(ended_at=None).order_by(Run.id)
ANY_OPEN = exists().where(Run.ended_at.is_(None))


def open_anywhere(db: Session) -> list[Run]:
    return list(db.scalars(_OPEN))


def open_on(db: Session, host: str) -> list[Run]:
    return [run for run in open_anywhere(db) if run.host == host]


def is_open_for(kind: RunKind, owner: QueryableAttribute[int]) -> ColumnElement[bool]:
    return ANY_OPEN.where(Run.of(kind, owner))


def end(tx: Transaction, run: Run, verdict: Verdict) -> None:
    ending = {
        "ended_at": utcnow(),
        "outcome": verdict.outcome,
        "reason_code": verdict.code,
        "reason": verdict.reason,
        "feedback": verdict.feedback,
        "resumable": verdict.resumable,
    }
    if not transitions.update_if(tx, run, Run.ended_at.is_(None), **ending):
        raise IllegalMove(f"Run {run.id} of {run.work_name} has already ended.")


def stop_counting(tx: Transaction, kind: RunKind, owner: int) -> None:
    """Its runs so far no longer count against its budget, or its size."""
    tx.execute(update(Run).where(Run.of(kind, owner)).values(counts=False))


def matching(db: Session, owner: ColumnElement[bool]) -> list[Run]:
    return list(db.scalars(select(Run).where(owner).order_by(Run.id)))


def earlier(db: Session, run: Run) -> list[Run]:
    """The ended runs of the same ticket, job run or one-shot."""
    return matching(db, Run.of(run.kind, run.owner_id) & Run.ended_at.is_not(None))


def peaks_of(db: Session, run: Run) -> list[int]:
    """Of its runs that were cut short, since a person last retried it."""
    cut_short = (past for past in earlier(db, run) if past.was_cut_short and past.counts)
    return [past.peak_memory for past in cut_short if past.peak_memory]


def folder_of(runtime: Runtime, run: Run) -> RunFolder:
    return RunFolder(runtime.paths.runs / run.work_name / run.tag, run.tag)


def as_json(runtime: Runtime, run: Run) -> RunView:
    living = None if run.ended_at else folder_of(runtime, run).memory
    return {
        "host": run.host,
        "started_at": rfc3339(run.started_at),
        "ended_at": rfc3339(run.ended_at),
        "seconds": round(((run.ended_at or utcnow()) - run.started_at).total_seconds(), 1),
        "outcome": run.outcome.value if run.outcome else None,
        "reason_code": run.reason_code.value if run.reason_code else None,
        "reason": run.reason,
        "cost_usd": run.cost_usd,
        "cost_is_guess": run.cost_is_guess,
        "tokens": run.tokens,
        "peak_memory": run.peak_memory or (living.peak if living else None),
        "session_id": run.session_id,
    }
