"""Ends pauses: at the stated reset, or when the smallest possible request gets through.

A refused probe costs nothing, so a pause costs one short reply in all.
"""

import os
import shutil
import uuid

from sqlalchemy import exists

from longwatch.alerts import duties
from longwatch.alerts import record as alerts
from longwatch.claude import stream
from longwatch.claude.invocation import PROBE_ENV, Invocation
from longwatch.clock import utcnow, wait_for
from longwatch.errors import Unavailable
from longwatch.host import environment, locks
from longwatch.runs import containment, outages, pauses, spending
from longwatch.runs.folder import RunFolder
from longwatch.runs.pauses import Candidate
from longwatch.runs.run_files import Spec, Step, StepKind
from longwatch.runtime import Runtime
from longwatch.store.pauses import Pause, Scope

PATIENCE = 180  # seconds. On a slow machine the CLI takes a minute to start
HAS_WORK = exists(Pause.cause)


def review(runtime: Runtime) -> None:
    with runtime.board.read() as db:
        found, lifted = pauses.current(db), pauses.long_lifted(db)
        told = {fault.key for fault in alerts.open_faults(db)}
    lasting = (pause for pause in found if pauses.is_worth_an_alert(runtime, pause))
    untold = [pause for pause in lasting if pauses.alert_key(pause.cause) not in told]
    if lifted or untold:
        with runtime.board.write() as db:
            pauses.forget_lifted(db)
            for pause in filter(None, (pauses.as_it_is_now(db, seen) for seen in untold)):
                pauses.alert_if_due(runtime, db, pause)
    for pause in found:
        with duties.isolated(
            runtime, f"reviewing the pause of {pause.subject or pause.scope} for {pause.cause}"
        ):
            _review_one(runtime, pause)


def _review_one(runtime: Runtime, pause: Pause) -> None:
    is_due = pause.probe_at and pause.probe_at <= utcnow() and pause.host in ("", runtime.host)
    if pauses.is_over(pause, utcnow()):
        _lift(runtime, pause, "the usage limit has reset.")
    elif is_due and _claim(runtime, pause):
        _probe(runtime, pause)


def _claim(runtime: Runtime, seen: Pause) -> bool:
    """Book the next probe before making this one, so that only one worker makes it."""
    with runtime.board.write() as db:
        pause, now = pauses.as_it_is_now(db, seen), utcnow()
        if not pause or not pause.probe_at or pause.probe_at > now:
            return False
        pause.probes += 1
        pause.probe_at = now + pauses.gap_before_probe(runtime, pause)
        return True


def _probe(runtime: Runtime, pause: Pause) -> None:
    profiles = runtime.settings.profiles
    name = "worker" if profiles["worker"].kind == "claude" else "orchestrator"
    if pause.scope is Scope.PROFILE and pause.subject in profiles:
        name = pause.subject
    if profiles[name].kind == "command":
        if environment.find_program(profiles[name].command[0], runtime.agent_env):
            _lift(runtime, pause, "its program is there again.")
        return
    try:
        containment.check(runtime)
        result = _ask(runtime, name, pause.model)
    except (Unavailable, OSError):  # the program, the sandbox or the disk is still not there
        return
    if result and not result.is_error and result.turns:
        _lift(runtime, pause, "the model answers again.")
    elif result and result.error and (outage := outages.of_api(result.error)):
        with runtime.board.write() as db:
            if pauses.as_it_is_now(db, pause):
                pauses.begin(runtime, db, outage, Candidate(name, pause.model, runtime.host))


def _ask(runtime: Runtime, profile: str, model: str | None) -> stream.Result | None:
    folder = RunFolder(runtime.paths.runs / "probe" / "latest", uuid.uuid4().hex)
    folder.path.parent.mkdir(exist_ok=True)
    if (work_lock := locks.take(folder.work_lock)) is None:
        return None
    try:
        shutil.rmtree(folder.path, ignore_errors=True)
        folder.path.mkdir()
        settings = folder.path / "settings.json"
        cli = Invocation(runtime.claude, runtime.settings, profile, folder.path, settings)
        steps = [Step(StepKind.AGENT, cli.probe(model))]
        env = runtime.agent_env | PROBE_ENV
        with folder.starting(env, work_lock=work_lock, runner_lock=work_lock):
            folder.prepare(Spec(str(folder.path), PATIENCE, PATIENCE, steps), "Say OK.")
    finally:
        os.close(work_lock)
    wait_for(lambda: not locks.is_held(folder.work_lock), PATIENCE + 10, every=0.1)
    if (used := stream.usage(folder.output)).tokens:
        with runtime.board.write() as db:
            spending.add(runtime, db, spending.HOUSEKEEPING, used.tokens, used.total_cost_usd or 0)
    return stream.result(folder.output)


def _lift(runtime: Runtime, pause: Pause, why: str) -> None:
    with runtime.board.write() as db:
        pauses.lift(db, pause, why)
