"""Tries a project's set-up and verify commands in an empty worktree, as a ticket would run them."""

import os
import shutil
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path

import msgspec

from longwatch.errors import LongwatchError
from longwatch.host import files, locks
from longwatch.runs import evidence, verdict
from longwatch.runs.folder import RunFolder
from longwatch.runs.run_files import Ended, Spec, Step, StepKind
from longwatch.runtime import Runtime
from longwatch.store.reasons import Reason
from longwatch.worktrees import startable, steps, tree
from longwatch.worktrees.proposals import Commands
from longwatch.worktrees.tree import Worktree

NAME = "trial"
LONGEST = timedelta(minutes=10)  # somebody is waiting


class VerifyOutcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"  # verify ran, and found fault
    SLOW = "slow"
    BROKEN = "broken"  # no ticket would get as far as its verify


@dataclass(frozen=True)
class VerifyTrial:
    result: VerifyOutcome
    sentence: str
    output: str = ""


def run(
    runtime: Runtime,
    source: Path,
    commands: Commands,
    *,
    copy: Sequence[str] = (),
    target: str | None = None,
) -> VerifyTrial:
    git = runtime.git(source)
    if not (commit := git.commit_of(f"refs/heads/{target}") if target else git.head()):
        return VerifyTrial(
            VerifyOutcome.BROKEN, f"{source} has no {f'branch {target}' if target else 'commit'}."
        )
    folder = RunFolder(runtime.paths.runs / NAME / (tag := uuid.uuid4().hex), tag)
    folder.path.parent.mkdir(exist_ok=True)
    with ExitStack() as held:
        if (lock := locks.take(folder.work_lock)) is None:
            raise LongwatchError("Another `init` or `doctor` is trying a project; wait for it.")
        held.callback(os.close, lock)
        _clear(runtime)
        held.callback(_clear, runtime)
        folder.path.mkdir()
        worktree = Worktree.of(source, runtime.paths.worktrees / NAME)
        try:
            planned = _steps(runtime, worktree, folder, commit, commands, copy)
        except LongwatchError as error:
            return VerifyTrial(VerifyOutcome.BROKEN, str(error))
        stall_after = runtime.settings.tickets.stall_after.total_seconds()
        spec = Spec(str(worktree.folder), LONGEST.total_seconds(), stall_after, planned)
        began = time.monotonic()
        _carry_out(runtime, folder, spec, lock)
        return _judged(folder, spec, seconds=time.monotonic() - began)


def advice(runtime: Runtime) -> str:
    """For commands that pass in the checkout, and not here."""
    usual = "If it passes in your checkout, it may need an untracked file; name that in `copy`."
    if runtime.settings.agent.autonomy != "contained":
        return usual
    return (
        f'{usual} Also, at "contained", verify has no network, and can write only to the worktree '
        "and to the folders in sandbox.write."
    )


def clear_if_abandoned(runtime: Runtime) -> None:
    """The command that began it may have been killed."""
    if (runtime.paths.worktrees / NAME).exists():
        (runtime.paths.runs / NAME).mkdir(exist_ok=True)
        with locks.if_free(runtime.paths.runs / NAME / "lock") as is_free:
            if is_free:
                _clear(runtime)


def _steps(
    runtime: Runtime,
    worktree: Worktree,
    folder: RunFolder,
    commit: str,
    commands: Commands,
    copy: Sequence[str],
) -> list[Step]:
    found = steps.make(runtime, worktree, folder, commit=commit, setup=commands.setup, copy=copy)
    if commands.verify:
        script, kind = startable.script(steps.shell(runtime), commands.verify), StepKind.PREFLIGHT
        first = steps.verify(runtime, worktree, folder, script, name=kind)
        found.append(msgspec.structs.replace(first, kind=kind))
        found.append(steps.verify(runtime, worktree, folder, commands.verify))
    return found


def _carry_out(runtime: Runtime, folder: RunFolder, spec: Spec, work_lock: int) -> None:
    runner_lock = locks.take(folder.runner_lock)
    assert runner_lock is not None  # nobody else knows this folder
    try:
        with folder.starting(runtime.agent_env, work_lock=work_lock, runner_lock=runner_lock):
            folder.prepare(spec, "")
    finally:
        os.close(runner_lock)
    try:
        with locks.holding(folder.runner_lock):
            pass
    except KeyboardInterrupt:  # which does not reach the runner
        folder.ask_to_stop()
        with locks.holding(folder.runner_lock):
            raise


def _judged(folder: RunFolder, spec: Spec, *, seconds: float) -> VerifyTrial:
    exits = folder.exits
    for step in spec.steps:
        if (ending := exits.steps.get(step.name) if exits else None) and ending.succeeded:
            continue
        said = files.tail(folder.path / step.errors, evidence.FEEDBACK_LIMIT)
        if step.kind is StepKind.VERIFY:
            judged = verdict.verified(verdict.CUT_OFF, ending, said, spec)
        elif step.kind is StepKind.PREFLIGHT and ending:
            judged, said = verdict.of_preflight(ending, said, spec), ""
        else:
            judged = verdict.unfinished(f"{step.name} step", ending, said, spec)
        if ending and ending.ended is Ended.TIMEOUT:
            return VerifyTrial(
                VerifyOutcome.SLOW, f"The {step.name} step was stopped after ten minutes."
            )
        result = VerifyOutcome.FAILED if judged.code is Reason.VERIFY else VerifyOutcome.BROKEN
        return VerifyTrial(result, (judged.reason or "").removesuffix(verdict.MEND_THE_CHECK), said)
    # Its count of tests can show that some are skipped, for lack of a file.
    last = files.tail(folder.path / "verify", 500).strip().rpartition("\n")[2].strip("=- |")
    return VerifyTrial(
        VerifyOutcome.PASSED, f"It passed, in {seconds:.0f} s{f': {last}' if last else '.'}"
    )


def _clear(runtime: Runtime) -> None:
    top = runtime.paths.worktrees / NAME
    with suppress(LongwatchError):  # its repository may be gone
        tree.remove(runtime, top)
    for folder in (top, *(runtime.paths.runs / NAME).glob("*/")):
        shutil.rmtree(folder, ignore_errors=True)
