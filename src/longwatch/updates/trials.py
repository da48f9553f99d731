"""Orders a self-test, and acts on its result."""

import contextlib
import os
import shutil
import tempfile
import uuid
from datetime import timedelta
from pathlib import Path
from subprocess import PIPE, Popen

import msgspec
from sqlalchemy import exists, select

from longwatch.alerts import record as alerts
from longwatch.claude.kept import Trial, TrialOutcome
from longwatch.clock import utcnow
from longwatch.errors import LongwatchError
from longwatch.host import files
from longwatch.runs import containment
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.alerts import Alert
from longwatch.store.transaction import Transaction
from longwatch.updates import views
from longwatch.updates.orders import PROGRAM, Order, SelfTestResult

LONGEST_TMPDIR = 25  # bytes; the scratch home's own temporary folder must still be short
UNTESTED_FOR = timedelta(days=1)  # before the user hears of it


def order_for(runtime: Runtime, argv: list[str], *, keeps: bool) -> Order:
    claude, settings = runtime.claude, runtime.settings
    temporary = tempfile.gettempdir()
    temporary = temporary if len(temporary.encode()) <= LONGEST_TMPDIR else "/tmp"
    return Order(
        argv=argv,
        scratch=str(Path(tempfile.mkdtemp(prefix="longwatch-selftest-", dir=temporary)).resolve()),
        has_orchestrator=settings.orchestrator.enabled,
        has_sandbox=settings.agent.autonomy in containment.LEVELS,
        control=claude.for_agents() if claude.kept() else None,
        keep_in=str(claude.copies.folder / uuid.uuid4().hex[:12]) if keeps else None,
        command=settings.agent.command,
        disk_reserve=settings.audit.disk_reserve,
    )


def run_now(runtime: Runtime, argv: list[str], *, keeps: bool) -> SelfTestResult:
    """For a person who waits. A pass of the installed build counts as the stack's own would."""
    order = order_for(runtime, argv, keeps=keeps)
    try:
        output, errors = _carry_out(runtime, order)
        if not (result := result_in(output)):
            said = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise LongwatchError(f"The self-test ended without a result. {said}".strip())
        if keeps and result.outcome is TrialOutcome.PASSED:
            note(runtime, result)
        return result
    finally:
        clean_up(runtime, order)


def _carry_out(runtime: Runtime, order: Order) -> tuple[bytes, bytes]:
    """At Ctrl-C, ``subprocess.run`` would kill it before it has ended its tmux and its CLI."""
    with Popen(PROGRAM, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=runtime.agent_env) as process:
        try:
            return process.communicate(msgspec.json.encode(order))
        finally:
            process.terminate()
            process.wait()


def result_in(output: bytes) -> SelfTestResult | None:
    try:
        return msgspec.json.decode(output, type=SelfTestResult)
    except msgspec.MsgspecError:
        return None


def note(runtime: Runtime, result: SelfTestResult) -> None:
    """From here on, new runs use a build that has passed."""
    copies, now = runtime.claude.copies, utcnow()
    with copies.changing() as record:
        last = record.trial
        is_same = last and last.build.identity == result.build.identity
        since = last.since if last and is_same and last.outcome is result.outcome else now
        record.installed = result.build
        record.trial = Trial(
            result.build, result.outcome, now, since, result.failed_check, result.detail
        )
        if result.outcome is TrialOutcome.PASSED:
            if record.kept:  # a run that is being planned may yet name it
                with contextlib.suppress(OSError, ValueError):
                    os.utime(copies.folder_of(record.kept))
            record.kept = result.copy


def clean_up(runtime: Runtime, order: Order) -> None:
    shutil.rmtree(order.scratch, ignore_errors=True)
    kept = runtime.claude.copies.read().kept
    if order.keep_in and not (kept and Path(kept.path).is_relative_to(order.keep_in)):
        shutil.rmtree(order.keep_in, ignore_errors=True)


def tell(runtime: Runtime, tx: Transaction) -> None:
    """Of the latest trial. A build that is installed again, or tried again, is no news."""
    if not (trial := runtime.claude.copies.read().trial):
        return
    build, title = trial.build, views.headline(trial)
    if runtime.is_shared:
        title = f"On {runtime.host}: {title}"
    activity.record(tx, f"selftest.{trial.outcome}", title, version=build.version)
    key = f"selftest.{runtime.host}.untested"
    if kept := runtime.claude.kept():  # once another has passed, it is news again
        key += f".{kept.build.version}"
    if trial.outcome is TrialOutcome.FAILED:
        key = f"selftest.{runtime.host}.{build.version or files.size(Path(build.argv[0]))}"
    elif trial.outcome is TrialOutcome.PASSED or trial.at - trial.since < UNTESTED_FOR:
        return
    if not tx.scalar(select(exists().where(Alert.key == key))):
        alerts.event(tx, key, title, f"{trial.detail}\n{views.consequence(runtime)}")
