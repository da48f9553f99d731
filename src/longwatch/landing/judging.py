"""What a landing's run has come to. Whether it landed is for git to say, where it can."""

import contextlib
import logging
from dataclasses import replace
from pathlib import Path

from longwatch.errors import LongwatchError
from longwatch.host import files
from longwatch.host.git import Git, project_of
from longwatch.landing import checkouts, plan, publish, scratch
from longwatch.landing.plan import Intent
from longwatch.runs import evidence, records, verdict
from longwatch.runs.folder import RunFolder, if_readable
from longwatch.runs.run_files import Exit, Exits, Spec, Step, StepKind
from longwatch.runs.verdict import Verdict
from longwatch.runtime import Runtime
from longwatch.scrub import scrub
from longwatch.store.reasons import Reason
from longwatch.store.runs import Outcome, Run
from longwatch.store.tickets import Land, Ticket
from longwatch.tickets import artifacts, targets

log = logging.getLogger(__name__)

_BY_EXIT_CODE: dict[int | None, Reason] = {
    publish.MOVED: Reason.TARGET_MOVED,
    publish.IN_THE_WAY: Reason.IN_THE_WAY,
    publish.UNREACHABLE: Reason.UNREACHABLE,
    publish.REFUSED: Reason.LANDING,
}


def intent_of(runtime: Runtime, run: Run) -> Intent | None:
    return if_readable(Intent, records.folder_of(runtime, run).path / plan.FILE)


def inspect(runtime: Runtime, run: Run) -> Verdict:
    """Its code is VERIFY if the shared check failed, and VERIFY_MERGED if the ticket's own did."""
    with runtime.board.read() as db:
        ticket = db.get_one(Ticket, run.owner_id)
    folder, git = records.folder_of(runtime, run), runtime.git(project_of(Path(ticket.workdir)))
    _tidy(runtime, run, git, folder)
    intent, spec = intent_of(runtime, run), folder.readable_spec
    if not intent or not spec:
        return verdict.CUT_OFF
    if intent.code:
        return Verdict(Outcome.FAILED, intent.code, intent.reason)
    exits = if_readable(Exits, folder.path / "exit.json")
    endings = exits.steps if exits else {}
    judged = _by_steps(folder, spec, endings)
    # A step's file is made as it begins, and none begins unless all before it went well.
    has_published = any((folder.path / name).exists() for name in (publish.PUSH, publish.ADVANCE))
    judged = replace(judged, verified=bool(intent.checked and (has_published or intent.is_there)))
    if judged.outcome is Outcome.DONE or not intent.candidate:
        return judged
    is_pushed = intent.is_there or (publish.PUSH in endings and endings[publish.PUSH].succeeded)
    if is_pushed and ticket.land is Land.PUSH and judged.outcome is Outcome.FAILED:
        note = f"It is pushed, but your own {ticket.target} is behind; pull it. {judged.reason}"
        return Verdict(Outcome.DONE, verified=judged.verified, notes=[note])
    # Before that step, a target that has the commit may be one that has only to be pushed.
    if (folder.path / publish.ADVANCE).exists() and _has_landed(git, ticket, intent.candidate):
        return Verdict(Outcome.DONE, verified=judged.verified)
    return judged


def _tidy(runtime: Runtime, run: Run, git: Git, folder: RunFolder) -> None:
    try:
        checkouts.undo_if_cut_off(git, folder.path)
    except (LongwatchError, OSError) as error:  # the next try then names the files in its way
        log.warning("A landing that was cut off could not be undone: %s", error)
    scratch.discard(runtime, run, git.folder)
    with contextlib.suppress(OSError):
        artifacts.folder_of(runtime, run.owner_id).rmdir()  # most are empty


def _has_landed(git: Git, ticket: Ticket, candidate: str) -> bool:
    with contextlib.suppress(LongwatchError):  # the next try finds out
        tip = targets.tip(git, str(ticket.target))
        return bool(tip and git.contains(tip, candidate))
    return False


def _by_steps(folder: RunFolder, spec: Spec, endings: dict[str, Exit]) -> Verdict:
    for step in spec.steps:
        ending = endings.get(step.name)
        if not (ending and ending.succeeded):
            said = files.tail(folder.path / step.errors, evidence.FEEDBACK_LIMIT)
            return _of_a_failure(step, ending, said, spec)
    return Verdict(Outcome.DONE)


def _of_a_failure(step: Step, ending: Exit | None, said: str, spec: Spec) -> Verdict:
    who = "verify command" if step.kind is StepKind.VERIFY else f"{step.name} step"
    judged = verdict.unfinished(who, ending, said, spec)
    if not ending or judged.outcome is not Outcome.FAILED:
        return judged
    if step.kind is StepKind.PUBLISH:
        if (ending.code or 0) < 0 and not ending.ended:
            return judged.but(Outcome.LOST, Reason.CUT_OFF, judged.reason)
        code = _BY_EXIT_CODE.get(ending.code, Reason.ERROR)
        return judged.but(Outcome.FAILED, code, scrub(said.strip()) or judged.reason)
    if step.name == "worktree":
        return replace(judged, code=Reason.ERROR)
    # Set-up counts as part of the check, since a change can break it.
    code = Reason.VERIFY_MERGED if step.name == plan.OWN_CHECK else Reason.VERIFY
    return replace(judged, code=code, feedback=f"The {who} printed:\n{said}" if said else None)
