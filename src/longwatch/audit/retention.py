"""Forgets old logs and history. Tickets, their runs' figures, and all that is open are kept."""

import contextlib
import shutil
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from longwatch.audit import vitals
from longwatch.clock import utcnow
from longwatch.host import files, locks
from longwatch.jobs import files as job_files
from longwatch.jobs import history, schedule
from longwatch.orchestrator.context import handoff
from longwatch.recall import repairing
from longwatch.runs import records, spending
from longwatch.runtime import Runtime
from longwatch.store import ageing
from longwatch.store.activity import Activity
from longwatch.store.alerts import Alert, Notice
from longwatch.store.hosts import Heartbeat
from longwatch.store.inbox import Message, MessageState
from longwatch.store.jobs import JobRun
from longwatch.store.oneshots import OneShot
from longwatch.store.orchestrator import ContextReading
from longwatch.store.questions import Question
from longwatch.store.replies import Reply
from longwatch.store.resets import Reset
from longwatch.store.runs import LogPiece, Outcome, Run, RunKind
from longwatch.store.tokens import Token

CACHE_WHEN_LOW = timedelta(days=2)  # unused, after which a low disk has the better claim


def prune(runtime: Runtime) -> list[str]:
    cutoff = oldest_kept(runtime)
    rows, logs = _rows(runtime, cutoff), old_files(runtime, cutoff)
    return [f"{rows} old rows and {logs} old logs were deleted."] if rows or logs else []


def oldest_kept(runtime: Runtime) -> datetime:
    with runtime.board.read() as db:
        return ageing.cutoff(db, runtime.settings.audit.keep)


def _rows(runtime: Runtime, cutoff: datetime) -> int:
    with runtime.board.read() as db:
        kept = _kept_job_runs(runtime, db)
    is_old = (JobRun.finished_at < cutoff) & JobRun.id.not_in(kept)
    old_job_runs = select(JobRun.id).where(is_old)
    old_runs = select(Run.id).where(Run.ended_at < cutoff, ~_is_of(kept))
    old_oneshots = select(OneShot.id).where(OneShot.closed_at < cutoff)
    old_alerts = select(Alert.id).where(Alert.ended_at < cutoff)
    settled = Message.state.in_((MessageState.ANSWERED, MessageState.DROPPED))
    with runtime.board.write() as db:
        last_handoff = handoff.latest(db)
        statements = (
            delete(Activity).where(Activity.at < cutoff),
            delete(Heartbeat).where(Heartbeat.at < cutoff),
            delete(ContextReading).where(ContextReading.at < cutoff),
            delete(Reply).where(Reply.sent_at < cutoff),
            delete(Token).where(Token.expires_at < cutoff),
            delete(LogPiece).where(LogPiece.run_id.in_(old_runs)),
            delete(Notice).where(Notice.alert_id.in_(old_alerts)),
            delete(Notice).where(Notice.alert_id.is_(None), Notice.created_at < cutoff),
            delete(Alert).where(Alert.ended_at < cutoff),
            delete(Message).where(settled, Message.created_at < cutoff),
            delete(Question).where(Question.settled_at < cutoff),
            delete(Reset).where(
                Reset.ended_at < cutoff, Reset.id != (last_handoff.id if last_handoff else 0)
            ),
            delete(Run).where(Run.kind == RunKind.JOB, Run.owner_id.in_(old_job_runs)),
            delete(Run).where(Run.kind == RunKind.ONESHOT, Run.owner_id.in_(old_oneshots)),
            delete(Run).where(Run.kind == RunKind.SELFTEST, Run.ended_at < cutoff),
            delete(Run).where(
                Run.kind == RunKind.LANDING, Run.ended_at < cutoff, Run.outcome != Outcome.DONE
            ),  # one that is held tries again and again
            delete(OneShot).where(OneShot.closed_at < cutoff),
            delete(JobRun).where(is_old),
        )
        deleted = sum(db.connection().execute(statement).rowcount for statement in statements)
        return deleted + spending.merge_before(db, cutoff)


def _kept_job_runs(runtime: Runtime, db: Session) -> set[int]:
    """A job may run less often than history is kept. One that was removed needs none."""
    jobs = job_files.load(runtime).paths.keys() | schedule.scheduled(db)
    return {run_id for job in jobs for run_id in history.still_needed(db, job)}


def _is_of(job_runs: set[int]) -> ColumnElement[bool]:
    return (Run.kind == RunKind.JOB) & Run.owner_id.in_(job_runs)


def old_files(runtime: Runtime, cutoff: datetime) -> int:
    with runtime.board.read() as db:
        is_needed = Run.ended_at.is_(None) | _is_of(_kept_job_runs(runtime, db))
        in_use = set(db.scalars(select(Run.tag).where(is_needed)))
        has_open_runs = bool(records.open_on(db, runtime.host))
    paths = runtime.paths
    runs = (path for path in paths.runs.glob("*/*/") if path.name not in in_use)
    handoffs = sorted(paths.handoffs.glob("*.md"))[:-2]  # the latest, with its brief
    drafts = (path for top in (paths.live, paths.shared) for path in top.glob(".draft-*"))
    damaged = paths.indexes.glob(f"*{repairing.SET_ASIDE}*")
    old = _older(cutoff, *runs, *handoffs, *drafts)
    old += [path for path in damaged if files.changed_at(path) < cutoff.timestamp()]
    # Each is touched when an agent starts.
    is_low = vitals.is_low(runtime, paths.caches) and not has_open_runs
    old += _older(utcnow() - CACHE_WHEN_LOW if is_low else cutoff, *paths.caches.glob("*/"))
    for path in old:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    _remove_empty_work_folders(runtime)
    return len(old)


def _older(cutoff: datetime, *paths: Path) -> list[Path]:
    found = []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < cutoff.timestamp():
                found.append(path)
    return found


def _remove_empty_work_folders(runtime: Runtime) -> None:
    """Those that hold only the lock of their ticket, job or landing."""
    for folder in runtime.paths.runs.glob("*-*/"):
        if any(folder.glob("*/")) or (runtime.paths.worktrees / folder.name).exists():
            continue
        # A run takes that lock within a transaction, so none can get hold of the old file.
        with runtime.board.write(), locks.if_free(folder / "lock") as is_free:
            if is_free and [path.name for path in folder.iterdir()] == ["lock"]:
                shutil.rmtree(folder, ignore_errors=True)
