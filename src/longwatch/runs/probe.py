"""Ends pauses: at the stated reset, or when the smallest possible request gets through.

A refused probe costs nothing, so a pause costs one short reply in all.
"""

import os
import shutil
import uuid
from datetime import timedelta

from longwatch.claude import stream
from longwatch.claude.invocation import PROBE_ENV, Invocation
from longwatch.clock import utcnow, wait_for
from longwatch.host import locks
from longwatch.runs import pauses, spending
from longwatch.runs.folder import RunFolder, Step
from longwatch.runtime import Runtime
from longwatch.store.pauses import Cause, Pause

PATIENCE = timedelta(seconds=60)


def review(runtime: Runtime) -> None:
    with runtime.board.read() as db:
        found, lifted = pauses.current(db), pauses.long_lifted(db)
    if lifted:
        with runtime.board.write() as db:
            pauses.forget_lifted(db)
    for pause in found:
        if pauses.is_over(pause, utcnow()):
            _lift(runtime, pause.cause, "the usage limit has reset.")
        elif pause.probe_at and pause.probe_at <= utcnow() and _claim(runtime, pause.cause):
            _probe(runtime, pause)


def _claim(runtime: Runtime, cause: Cause) -> bool:
    """Book the next probe before making this one, so that only one worker makes it."""
    with runtime.board.write() as db:
        pause, now = db.get(Pause, cause), utcnow()
        if not pause or pause.lifted_at or not pause.probe_at or pause.probe_at > now:
            return False
        pause.probes += 1
        pause.probe_at = now + pauses.gap_before_probe(runtime, pause)
        return True


def _probe(runtime: Runtime, pause: Pause) -> None:
    result = _ask(runtime, pause.model)
    if result and not result.is_error and result.turns:
        _lift(runtime, pause.cause, "the model answers again.")
    elif result and result.error and result.error.kind in pauses.CAUSES:
        with runtime.board.write() as db:
            if pause.cause in {found.cause for found in pauses.current(db)}:
                pauses.begin(runtime, db, result.error, pause.model)


def _ask(runtime: Runtime, model: str | None) -> stream.Result | None:
    folder = RunFolder(runtime.paths.runs / "probe" / "latest", uuid.uuid4().hex)
    folder.path.parent.mkdir(exist_ok=True)
    if (work_lock := locks.take(folder.work_lock)) is None:
        return None
    try:
        shutil.rmtree(folder.path, ignore_errors=True)
        folder.path.mkdir()
        settings = folder.path / "settings.json"
        argv = Invocation(runtime.claude, runtime.settings, "worker", folder.path, settings).probe(
            model
        )
        folder.prepare(
            [Step(argv)], stdin="Say OK.", cwd=folder.path, timeout=PATIENCE, stall_after=PATIENCE
        )
        env = runtime.agent_env | PROBE_ENV
        folder.start(env, work_lock=work_lock, runner_lock=work_lock)
    finally:
        os.close(work_lock)
    wait_for(lambda: not locks.is_held(folder.work_lock), PATIENCE.seconds + 10, every=0.1)
    if (used := stream.usage(folder.output)).tokens:
        with runtime.board.write() as db:
            spending.add(runtime, db, spending.HOUSEKEEPING, used.tokens, used.total_cost_usd or 0)
    return stream.result(folder.output)


def _lift(runtime: Runtime, cause: Cause, why: str) -> None:
    with runtime.board.write() as db:
        pauses.lift(db, cause, why)
    pauses.wake_the_waiting(runtime)
