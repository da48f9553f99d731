"""Claims work that passes the gate, and hands each piece to a runner."""

import errno
import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from subprocess import CalledProcessError

from sqlalchemy.exc import DBAPIError

from longwatch.alerts import duties
from longwatch.claude.invocation import HEADLESS_ENV
from longwatch.errors import LongwatchError, Unavailable
from longwatch.host import disk, locks
from longwatch.runs import agent, flower, full_disks, holds, leases, outages, records, settle
from longwatch.runs.gate import Gate
from longwatch.runs.run_files import Spec
from longwatch.runs.verdict import Verdict, paused_by
from longwatch.runs.work import Offer, Plan, Work
from longwatch.runtime import Runtime
from longwatch.store.pauses import Scope
from longwatch.store.reasons import Reason
from longwatch.store.runs import Outcome, Run

log = logging.getLogger(__name__)

_MACHINE_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENOMEM, errno.EAGAIN)


@dataclass(frozen=True)
class Claim:
    work: Work
    run: Run
    work_lock: int
    runner_lock: int


@dataclass
class Holds:
    short_of_memory: str | None = None
    overspent: str | None = None
    unknown_profiles: set[str] = field(default_factory=set)


class _KindFailed(Exception):
    def __init__(self, work: Work, error: Exception) -> None:
        self.work, self.error = work, error


def fill(runtime: Runtime, kinds: Sequence[Work]) -> None:
    """A kind of work that cannot say what is ready is reported, and the others go on."""
    try:
        _fill(runtime, kinds)
    except _KindFailed as failed:
        with duties.isolated(runtime, _duty_of(failed.work)):
            raise failed.error from None
        fill(runtime, [work for work in kinds if work is not failed.work])
    else:
        for work in kinds:
            duties.note_success(runtime, _duty_of(work))


def _duty_of(work: Work) -> str:
    return f"dispatch.{type(work).__name__}.{work.cause}"


def _offers(work: Work, gate: Gate) -> Iterator[Offer]:
    try:
        yield from work.offers(gate)
    except DBAPIError:
        raise
    except Exception as error:
        raise _KindFailed(work, error) from error


def _fill(runtime: Runtime, kinds: Sequence[Work]) -> None:
    while True:
        held_by = Holds()
        with runtime.board.read() as db:  # most looks find nothing, and need no write
            any_may_start = any(_admitted(Gate(runtime, db), kinds, held_by))
        # Our copies of the locks cover the time from the claim until the runner has its own.
        with ExitStack() as held:
            if not (claim := any_may_start and _claim(runtime, kinds, held)):
                holds.note(
                    runtime,
                    memory=held_by.short_of_memory,
                    spending=held_by.overspent,
                    profiles=held_by.unknown_profiles,
                )
                return
            failure = _start(runtime, claim)
        flower.show(runtime, claim.work, claim.run, is_new=True)
        if failure:
            settle.record(runtime, claim.work, claim.run, failure)
        else:
            settle.send_waiter(runtime, claim.work, claim.run)


def _admitted(gate: Gate, kinds: Sequence[Work], held_by: Holds) -> Iterator[tuple[Work, Offer]]:
    """One at a time: the first is nearly always taken, and every other writer waits meanwhile."""
    for work in kinds:
        for offer in _offers(work, gate):
            if gate.hold_on(offer.candidate):
                held_by.overspent = held_by.overspent or gate.overspent(offer.candidate)
                if gate.lacks_profile(offer.candidate):
                    held_by.unknown_profiles.add(offer.candidate.profile)
                continue
            fit = gate.fit(offer.run)
            offer.run.expected_memory = fit.need
            held_by.short_of_memory = held_by.short_of_memory or fit.refusal
            if not fit.refusal:
                yield work, offer
            elif not fit.hopeless:
                return  # or small work would keep large work waiting for ever


def _claim(runtime: Runtime, kinds: Sequence[Work], held: ExitStack) -> Claim | None:
    with runtime.board.write() as tx:
        for work, offer in _admitted(Gate(runtime, tx), kinds, Holds()):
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

            if offer.candidate.is_agent:
                run.session_id = agent.session_for(runtime, tx, run)
                run.model = offer.candidate.model
            leases.begin(runtime, tx, run)
            work.begin(tx, run)
            tx.add(run)
            if not run.extra_slot:
                holds.end_wait_for_memory(tx, runtime.host)
            return Claim(work, run, work_lock, runner_lock)
    return None


def _start(runtime: Runtime, claim: Claim) -> Verdict | None:
    """Returns a verdict if it could not be started."""
    run, folder = claim.run, records.folder_of(runtime, claim.run)
    env = (HEADLESS_ENV if run.session_id else {}) | runtime.agent_env
    try:
        with folder.starting(env, work_lock=claim.work_lock, runner_lock=claim.runner_lock) as more:
            plan = claim.work.plan(runtime, run, folder)
            folder.prepare(_spec(runtime, run, plan), plan.stdin)
            more.update(plan.env)
    except DBAPIError:
        raise  # the sweep finds the run without a runner, and queues its work again
    except Exception as error:  # whatever it is, it is this run's alone
        if not isinstance(error, LongwatchError | OSError | ValueError | CalledProcessError):
            log.exception("A run of %s could not be planned.", run.work_name)
        return full_disks.not_started(runtime, run) or _not_started(run, error)
    return None


def _spec(runtime: Runtime, run: Run, plan: Plan) -> Spec:
    return Spec(
        cwd=str(plan.cwd),
        timeout=plan.timeout.total_seconds(),
        stall_after=runtime.settings.tickets.stall_after.total_seconds(),
        steps=plan.steps,
        memory_limit=runtime.settings.pressure.run_limit,
        oom_counter=str(runtime.memory.oom_counter),
        base_commit=plan.base_commit,
        lease=str(leases.file_of(runtime, run)) if runtime.is_shared else None,
        disks=full_disks.of_a_run(runtime, run, plan),
        least_free=(disk.LEAST_BYTES, disk.LEAST_INODES),
    )


def _not_started(run: Run, error: Exception) -> Verdict:
    is_ours = isinstance(error, LongwatchError)
    why = str(error) if is_ours else f"The run could not be started: {error}"
    if isinstance(error, Unavailable) or getattr(error, "errno", None) in _MACHINE_IS_FULL:
        scope = Scope.AGENTS if run.session_id else Scope.PROFILE
        return paused_by(outages.of_this_host(why, scope))
    return Verdict(Outcome.FAILED, Reason.UNSTARTABLE, why)
