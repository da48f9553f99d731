"""Closes runs that have ended, whoever started them and however they went."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from longwatch.alerts import duties
from longwatch.alerts import record as alerts
from longwatch.clock import Stopwatch, utcnow
from longwatch.config.queues import Wakeup
from longwatch.host import locks
from longwatch.runs import (
    containment,
    evidence,
    flower,
    full_disks,
    git_locks,
    log_replication,
    oom,
    pauses,
    records,
    spending,
)
from longwatch.runs.folder import RunFolder
from longwatch.runs.pauses import Candidate
from longwatch.runs.verdict import Verdict
from longwatch.runs.work import Work
from longwatch.runtime import Runtime
from longwatch.store.reasons import Reason
from longwatch.store.runs import Outcome, Run
from longwatch.store.transaction import Transaction

RUNNER_PATIENCE = 60  # seconds that a runner may be silent, after a stop or its deadline
SHOW_AGAIN = 20  # seconds. Flower forgets at a restart, and may start after the worker
SUSPECT_AFTER = 2  # runs of one piece of work in a row that met the same outage
EXTRA_WAITERS = 4  # for runs beyond the cap

HAS_WORK = or_(records.ANY_OPEN, alerts.ANY_FAULT)  # a sweep ends some faults

_silences: dict[str, tuple[int, Stopwatch]] = {}  # by tag: an overdue runner's last pulse


def send_waiter(runtime: Runtime, work: Work, run: Run) -> None:
    with runtime.board.read() as db:
        has_a_thread = _has_a_thread(runtime, db, run)
        task, shown = work.waiter(db, run)
    if has_a_thread:
        runtime.broker.send_as(run.tag, task, runtime.host, **shown, run=run.id)
    else:
        flower.show(runtime, work, run)


def _has_a_thread(runtime: Runtime, db: Session, run: Run) -> bool:
    """Waiters must not take every thread. The sweep shows and closes a run that has none."""
    alike = (one for one in records.open_on(db, run.host) if one.extra_slot == run.extra_slot)
    most = EXTRA_WAITERS if run.extra_slot else runtime.settings.tickets.max_running
    return sum(one.id < run.id for one in alike) < most


def wait(runtime: Runtime, work: Work, run_id: int, pause: Callable[[], bool]) -> None:
    """Stay with a run until it ends or ``pause`` says no."""
    with runtime.board.read() as db:
        run = db.get_one(Run, run_id)
    folder = records.folder_of(runtime, run)
    with locks.if_free(folder.waiter_lock) as first:
        shown_at, interval = -math.inf, 1.5
        while first and folder.has_runner and pause():
            if time.monotonic() - shown_at > interval:
                flower.show(runtime, work, run)
                shown_at, interval = time.monotonic(), min(2 * interval, SHOW_AGAIN)
        close_if_ended(runtime, work, run)


def owner(kinds: Sequence[Work], run: Run) -> Work:
    return next(work for work in kinds if work.owns(run))


def sweep(runtime: Runtime, kinds: Sequence[Work]) -> None:
    """Close this host's ended runs, and adopt the living ones."""
    with runtime.board.read() as db:
        runs = records.open_on(db, runtime.host)
    for tag in set(_silences) - {run.tag for run in runs}:
        _silences.pop(tag, None)
    for run in runs:
        with duties.isolated(runtime, f"the run of {run.work_name}"):
            _look_after(runtime, owner(kinds, run), run)


def _look_after(runtime: Runtime, work: Work, run: Run) -> None:
    folder = records.folder_of(runtime, run)
    with runtime.board.read() as db:
        is_wanted = not run.stop_reason and work.is_wanted(db, run)
    if not is_wanted:
        folder.ask_to_stop()
    if not folder.has_runner:
        close_if_ended(runtime, work, run)
        return
    if _runner_is_stuck(folder, run):
        folder.end_processes()
    elif not locks.is_held(folder.waiter_lock):
        send_waiter(runtime, work, run)
    work.attend(runtime, run)
    log_replication.publish(runtime, run)


def close_if_ended(runtime: Runtime, work: Work, run: Run) -> None:
    folder = records.folder_of(runtime, run)
    if full_disks.must_wait(runtime, folder):
        return
    folder.path.mkdir(parents=True, exist_ok=True)
    # Under a lock, and only while the run is open: the next run shares the work lock, and a late
    # second closer would take that run's processes for leftovers.
    with locks.holding(folder.path / "closing.lock"):
        with runtime.board.read() as db:
            is_open = db.get_one(Run, run.id).ended_at is None
        if not is_open or folder.has_runner:
            return
        if (folder.has_ended and not locks.is_held(folder.work_lock)) or folder.end_processes():
            log_replication.publish(runtime, run)
            if spec := folder.readable_spec:
                containment.tidy(runtime, Path(spec.cwd))
                git_locks.remove_stale(runtime.git(Path(spec.cwd)), since=run.started_at)
            verdict = evidence.judge(folder, is_agent=bool(run.session_id))
            verdict = work.inspect(runtime, run, verdict)
            if not full_disks.must_wait(runtime, folder):  # it may have filled just now
                record(runtime, work, run, verdict)
        else:
            with runtime.board.write() as db:
                title = f"A run of {run.work_name} has left a process that cannot be ended."
                cause = f"It counts against the cap until nothing holds {folder.work_lock}."
                alerts.fault(db, f"run.{run.id}.undying", title, cause)


def record(runtime: Runtime, work: Work, run: Run, verdict: Verdict) -> None:
    """Each attempt is a run of its own, so a result that comes after its run was closed is void."""
    with runtime.board.write() as tx:
        run = tx.get_one(Run, run.id)
        if run.ended_at:
            return
        close(runtime, tx, work, run, verdict)
    flower.show(runtime, work, run)


def close(runtime: Runtime, tx: Transaction, work: Work, run: Run, verdict: Verdict) -> None:
    _account(runtime, tx, work, run, verdict)
    verdict = full_disks.excused(tx, run, records.folder_of(runtime, run), verdict)
    verdict = _in_context(runtime, tx, run, verdict)
    records.end(tx, run, verdict)
    oom.tell_of_kills(runtime, tx, run)
    alerts.recovered(tx, f"run.{run.id}.undying", f"the last process of {run.work_name} has ended.")
    if verdict.outage:
        pauses.begin(runtime, tx, verdict.outage, Candidate.of(run))
    work.settle(runtime, tx, run, verdict)
    tx.wake(Wakeup.DISPATCH, host=runtime.host)
    tx.wake(Wakeup.DELIVER)


def _account(runtime: Runtime, db: Session, work: Work, run: Run, verdict: Verdict) -> None:
    usage = verdict.usage
    memory = records.folder_of(runtime, run).memory
    run.peak_memory = memory.peak if memory else None
    if run.session_id:
        run.cost_usd, run.cost_is_guess = spending.cost_of(db, run, usage)
        run.tokens, run.model_used = usage.tokens, usage.model
        spending.add(runtime, db, work.cause, usage.tokens, run.cost_usd or 0)
        spending.note_usage(db, usage.windows)


def _in_context(runtime: Runtime, db: Session, run: Run, verdict: Verdict) -> Verdict:
    """Add what only the board knows: why we stopped it, and which budget ran out."""
    if verdict.code is Reason.STOPPED and run.stop_reason:
        return replace(verdict, reason=run.stop_reason)
    if verdict.code is Reason.BUDGET and spending.used_up_its_day(runtime, db, run):
        return verdict.but(Outcome.CALLED_OFF, Reason.DAILY_BUDGET, "The day's budget ran out.")
    if _brings_its_own_outage(db, run, verdict):
        return replace(verdict, outcome=Outcome.FAILED, outage=None, resumable=False)
    return verdict


def _brings_its_own_outage(db: Session, run: Run, verdict: Verdict) -> bool:
    """Work that fails again and again while all else goes well must not keep pausing the rest."""
    got_nowhere = verdict.code in (Reason.NO_OUTPUT, Reason.SERVER_ERROR) and not run.tokens
    if not got_nowhere and verdict.code is not Reason.NO_SANDBOX:
        return False
    before = records.earlier(db, run)[-SUSPECT_AFTER:]
    if [past.reason_code for past in before] != [verdict.code] * SUSPECT_AFTER:
        return False
    if (
        verdict.code is not Reason.SERVER_ERROR
    ):  # between its runs, a probe has started the same CLI
        return True
    # A probe's few tokens can get through where no real request would.
    served = select(Run.id).where(Run.id > before[-1].id, Run.session_id.is_not(None))
    return db.scalar(served.filter_by(outcome=Outcome.DONE).limit(1)) is not None


def _runner_is_stuck(folder: RunFolder, run: Run) -> bool:
    """The date only raises the question. A runner that still runs keeps the time itself."""
    spec, age = folder.readable_spec, abs(utcnow() - run.started_at).total_seconds()
    if age < (spec.timeout if spec else 0) and not folder.was_asked_to_stop:
        return False
    pulse, silence = _silences.get(run.tag, (None, None))
    if silence is None or pulse != folder.pulse:
        _silences[run.tag] = folder.pulse, Stopwatch(longest_gap=RUNNER_PATIENCE / 4)
        return False
    return silence.read() > RUNNER_PATIENCE
