"""Claims work that passes the gate, and hands each piece to a runner."""

import os
import subprocess
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.claude.invocation import HEADLESS_ENV
from longwatch.clock import spoken, utcnow
from longwatch.errors import LongwatchError
from longwatch.host import locks
from longwatch.runs import agent, records, settle
from longwatch.runs.gate import Gate
from longwatch.runs.verdict import Verdict
from longwatch.runs.work import Offer, Work
from longwatch.runtime import Runtime
from longwatch.store.hosts import Host
from longwatch.store.runs import Outcome, Run


@dataclass(frozen=True)
class Claim:
    work: Work
    run: Run
    work_lock: int
    runner_lock: int


def fill(runtime: Runtime, kinds: Sequence[Work]) -> None:
    while True:
        with runtime.board.read() as db:  # most looks find nothing, and need no write
            admitted, held_by = _admit(Gate(runtime, db), kinds)
        # Our copies of the locks cover the time from the claim until the runner has its own.
        with ExitStack() as held:
            if not (claim := admitted and _claim(runtime, kinds, held)):
                _note_hold(runtime, held_by)
                return
            failure = _start(runtime, claim)
        if failure:
            settle.record(runtime, claim.work, claim.run, Verdict(Outcome.FAILED, failure))
        else:
            settle.send_waiter(runtime, claim.work, claim.run)


def _admit(gate: Gate, kinds: Sequence[Work]) -> tuple[list[tuple[Work, Offer]], str | None]:
    """What may start now, and what holds back the first that may not."""
    admitted, held_by = [], None
    for work in kinds:
        for offer in work.offers(gate):
            if offer.is_agent and (gate.paused or gate.overspent):
                held_by = held_by or (None if gate.paused else gate.overspent)
                continue
            fit = gate.fit(offer.run)
            offer.run.expected_memory, held_by = fit.need, held_by or fit.refusal
            if not fit.refusal:
                admitted.append((work, offer))
            elif not fit.hopeless:
                break  # or small work would keep large work waiting for ever
    return admitted, held_by


def _claim(runtime: Runtime, kinds: Sequence[Work], held: ExitStack) -> Claim | None:
    with runtime.board.write() as db:
        for work, offer in _admit(Gate(runtime, db), kinds)[0]:
            run = offer.run
            run.host, run.tag = runtime.host, uuid.uuid4().hex
            folder = records.folder_of(runtime, run)
            folder.path.parent.mkdir(exist_ok=True)
            if (work_lock := locks.take(folder.work_lock)) is None:
                continue  # something from its last run still lives
            held.callback(os.close, work_lock)
            folder.path.mkdir()
            runner_lock = locks.take(folder.runner_lock)
            assert runner_lock is not None  # nobody else knows this folder yet
            held.callback(os.close, runner_lock)

            run.session_id = agent.session_for(runtime, db, run) if offer.is_agent else None
            work.begin(db, run)
            db.add(run)
            _end_hold(db, runtime)
            return Claim(work, run, work_lock, runner_lock)
    return None


def _start(runtime: Runtime, claim: Claim) -> str | None:
    """Returns the reason if it could not be started."""
    folder, settings = records.folder_of(runtime, claim.run), runtime.settings
    try:
        plan = claim.work.plan(runtime, claim.run, folder)
        folder.prepare(
            plan.steps,
            stdin=plan.stdin,
            cwd=plan.cwd,
            timeout=plan.timeout,
            stall_after=settings.tickets.stall_after,
            memory_limit=settings.pressure.run_limit,
            oom_counter=str(runtime.memory.oom_counter),
            base_commit=plan.base_commit,
        )
        env = (HEADLESS_ENV if claim.run.session_id else {}) | runtime.agent_env | plan.env
        folder.start(env, work_lock=claim.work_lock, runner_lock=claim.runner_lock)
    except LongwatchError as error:
        return str(error)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        return f"The run could not be started: {error}"
    return None


def _note_hold(runtime: Runtime, held_by: str | None) -> None:
    with runtime.board.read() as db:
        if not held_by and not Host.named(db, runtime.host).held_by:
            return
    with runtime.board.write() as db:
        if not held_by:
            _end_hold(db, runtime)
            return
        db.add(host := Host.named(db, runtime.host))
        host.held_by, host.held_since = held_by, host.held_since or utcnow()
        waited = utcnow() - host.held_since
        if waited >= (
            timedelta(0) if "budget" in held_by else runtime.settings.pressure.alert_after
        ):
            cause = f"Nothing has started for {spoken(waited)}."
            alerts.fault(db, f"work.waiting.{host.name}", f"Work is waiting: {held_by}.", cause)


def _end_hold(db: Session, runtime: Runtime) -> None:
    if (host := db.get(Host, runtime.host)) and host.held_by:
        host.held_by = host.held_since = None
        alerts.recovered(db, f"work.waiting.{host.name}", "work is no longer held back.")
