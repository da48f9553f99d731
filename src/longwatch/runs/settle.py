"""Closes runs that have ended, whoever started them and however they went."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.clock import utcnow
from longwatch.host import locks
from longwatch.remote.broker import PANE, TICKETS, on_host
from longwatch.runs import evidence, mirror, pauses, records, spending
from longwatch.runs.folder import RunFolder
from longwatch.runs.verdict import Verdict
from longwatch.runs.work import Work
from longwatch.runtime import Runtime
from longwatch.store.runs import Outcome, Run

RUNNER_PATIENCE = 60  # seconds that a runner gets to act on a stop or a deadline


def send_waiter(runtime: Runtime, work: Work, run: Run) -> None:
    with runtime.board.read() as db:
        task, shown = work.waiter(db, run)
    runtime.broker.wake(task, on_host(TICKETS, runtime.host), **shown, run=run.id)


def wait(runtime: Runtime, work: Work, run_id: int, pause: Callable[[], bool]) -> str:
    """Stay with a run until it ends or ``pause`` says no, and say how it stands."""
    with runtime.board.read() as db:
        run = db.get_one(Run, run_id)
    folder = records.folder_of(runtime, run)
    with locks.if_free(folder.waiter_lock) as first:
        while first and folder.has_runner and pause():
            pass
        close_if_ended(runtime, work, run)
    with runtime.board.read() as db:
        return str(db.get_one(Run, run_id).outcome or "running")


def owner(kinds: Sequence[Work], run: Run) -> Work:
    return next(work for work in kinds if work.owns(run))


def sweep(runtime: Runtime, kinds: Sequence[Work]) -> None:
    """Close this host's ended runs, and adopt the living ones."""
    with runtime.board.read() as db:
        runs = records.open_on(db, runtime.host)
        wanted = [not run.stop_reason and owner(kinds, run).is_wanted(db, run) for run in runs]
    for position, run in enumerate(runs):
        work, folder = owner(kinds, run), records.folder_of(runtime, run)
        if not wanted[position]:
            folder.ask_to_stop()
        if not folder.has_runner:
            close_if_ended(runtime, work, run)
            continue
        mirror.publish(runtime, run)
        # Waiters for more runs than that, from before the cap was lowered, would take every thread.
        has_a_thread = position <= runtime.settings.tickets.max_running
        if _runner_is_stuck(folder, run):
            folder.end_processes()
        elif has_a_thread and not locks.is_held(folder.waiter_lock):
            send_waiter(runtime, work, run)


def close_if_ended(runtime: Runtime, work: Work, run: Run) -> None:
    folder = records.folder_of(runtime, run)
    folder.path.mkdir(parents=True, exist_ok=True)
    # Under a lock, and only while the run is open: the next run shares the work lock, and a late
    # second closer would take that run's processes for leftovers.
    with locks.holding(folder.path / "closing.lock"):
        with runtime.board.read() as db:
            is_open = db.get_one(Run, run.id).ended_at is None
        if not is_open or folder.has_runner:
            return
        if (folder.exits and not locks.is_held(folder.work_lock)) or folder.end_processes():
            mirror.publish(runtime, run)
            verdict = evidence.judge(folder, is_agent=bool(run.session_id))
            record(runtime, work, run, _with_git(runtime, folder, verdict))
        else:
            with runtime.board.write() as db:
                title = f"A run of {run.place} has left a process that cannot be ended."
                cause = f"It keeps its place until nothing holds {folder.work_lock}."
                alerts.fault(db, f"run.{run.id}.undying", title, cause)


def record(runtime: Runtime, work: Work, run: Run, verdict: Verdict) -> None:
    """Each attempt is a run of its own, so a result that comes after its run was closed is void."""
    with runtime.board.write() as db:
        run = db.get_one(Run, run.id)
        if run.ended_at:
            return
        close(runtime, db, work, run, verdict)
    runtime.broker.wake("tickets.dispatch", on_host(TICKETS, runtime.host))
    runtime.broker.wake("inbox.deliver", PANE)


def close(runtime: Runtime, db: Session, work: Work, run: Run, verdict: Verdict) -> None:
    _account(runtime, db, work, run, verdict)
    verdict = _in_context(runtime, db, run, verdict)
    run.ended_at, run.outcome, run.reason = utcnow(), verdict.outcome, verdict.reason
    run.feedback, run.resumable = verdict.feedback, verdict.resumable
    alerts.recovered(db, f"run.{run.id}.undying", f"the last process of {run.place} has ended.")
    if verdict.pause_for:
        profile = runtime.settings.profiles.get(run.profile)
        pauses.begin(runtime, db, verdict.pause_for, profile.model if profile else None)
    work.settle(runtime, db, run, verdict)


def _account(runtime: Runtime, db: Session, work: Work, run: Run, verdict: Verdict) -> None:
    usage = verdict.usage
    run.peak_memory = records.folder_of(runtime, run).memory.get("peak")
    if run.session_id:
        run.cost_usd, run.cost_is_guess = spending.cost_of(db, run, usage)
        run.tokens = usage.tokens
        spending.add(runtime, db, work.cause, usage.tokens, run.cost_usd or 0)
        spending.note_usage(db, usage.windows)


def _in_context(runtime: Runtime, db: Session, run: Run, verdict: Verdict) -> Verdict:
    """Add what only the board knows: why we stopped it, and which budget ran out."""
    if verdict.outcome is Outcome.CALLED_OFF and run.stop_reason and not verdict.pause_for:
        return replace(verdict, reason=run.stop_reason)
    left = spending.left_today(runtime, db)
    if verdict.over_budget and left is not None and left <= 0:
        return replace(verdict, outcome=Outcome.CALLED_OFF, reason="The day's budget ran out.")
    return verdict


def _with_git(runtime: Runtime, folder: RunFolder, verdict: Verdict) -> Verdict:
    if not (spec := folder.spec):
        return verdict
    git = runtime.git(Path(spec["cwd"]))
    return replace(verdict, branch=git.branch(), commits=git.commits_since(spec.get("base_commit")))


def _runner_is_stuck(folder: RunFolder, run: Run) -> bool:
    deadline = run.started_at.timestamp() + folder.spec.get("timeout", 0)
    return time.time() > min(deadline, folder.asked_to_stop_at or deadline) + RUNNER_PATIENCE
