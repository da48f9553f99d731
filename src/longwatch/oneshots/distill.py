"""The assisted pass over a project's memory: after each rotation, and when a person asks."""

import subprocess
import tempfile
import uuid
from dataclasses import asdict
from pathlib import Path

from sqlalchemy import bindparam, exists, func, or_, select
from sqlalchemy.orm import Session

from longwatch.alerts import duties
from longwatch.alerts import record as alerts
from longwatch.claude import stream
from longwatch.claude.invocation import HEADLESS_ENV
from longwatch.clock import spoken
from longwatch.config.queues import Wakeup
from longwatch.errors import LongwatchError
from longwatch.host.files import Json
from longwatch.oneshots import lifecycle, states
from longwatch.oneshots.lifecycle import OneShotWork
from longwatch.recall import indexing
from longwatch.recall.memory import briefing, feed, folder, projects, proposals
from longwatch.recall.memory.folder import Memory
from longwatch.recall.memory.proposals import Batch
from longwatch.recall.progress import IndexProgress
from longwatch.recall.views import DistilledView
from longwatch.runs import agent, spending
from longwatch.runs.agent import Assignment
from longwatch.runs.folder import RunFolder
from longwatch.runs.verdict import REPORT
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.oneshots import OneShot, OneShotState
from longwatch.store.resets import Reset, ResetKind, ResetStep

MOST_ROUNDS = 3  # after one rotation. Older events wait for the next
NOTHING_NEW = DistilledView(events=0, added=0, dropped=0, dropped_because={}, more=False)
_FAILING = "memory.distill"


def _assignment(runtime: Runtime, project: Path) -> Assignment:
    report = REPORT | {"properties": REPORT["properties"] | proposals.FIELDS}
    model = runtime.settings.recall.distill_model
    return Assignment(project, proposals.INSTRUCTIONS, report, model=model, one_shot=True)


WORK = OneShotWork(
    "distill",
    spending.HOUSEKEEPING,
    _assignment,
    priority=-1,
    extra_slot=False,
    when_ended=Wakeup.DISTILL,
)
HAS_WORK = or_(lifecycle.HAS_WORK, exists().where(Reset.ended_at > bindparam("a_minute_ago")))


def advance(runtime: Runtime) -> None:
    """Take in the passes that have ended, and ask for one if there has been a rotation since."""
    with runtime.board.read() as db:
        ended = [e for e in WORK.unclosed(db) if e.state is OneShotState.ENDED]
        is_due = runtime.settings.recall.distill and _has_rotated_since(db)
    for oneshot in ended:
        with duties.isolated(runtime, f"taking in the memory of {oneshot.folder}"):
            _take_in(runtime, oneshot)
    if is_due and (project := runtime.workdir.resolve()) in projects.enabled(runtime):
        ask(runtime, project, rounds=MOST_ROUNDS)


def ask(runtime: Runtime, project: Path, *, rounds: int = 1) -> int:
    """Queue a pass, or return the one that is under way."""
    prompt, batch = _gather(runtime, project)
    with runtime.board.write() as db:
        if same := [e for e in WORK.unclosed(db) if e.folder == str(project)]:
            return same[0].id
        oneshot = OneShot(kind=WORK.kind, folder=str(project), prompt=prompt)
        oneshot.notes = {"batch": asdict(batch), "rounds": rounds}
        states.queue(db, oneshot)
        if not batch.cited:
            states.close(db, oneshot.id, dict(NOTHING_NEW))
    return oneshot.id


def here_and_now(runtime: Runtime, project: Path) -> DistilledView:
    """With no stack there is no gate, and a person is waiting."""
    prompt, batch = _gather(runtime, project)
    if not batch.cited:
        return NOTHING_NEW
    with tempfile.TemporaryDirectory(dir=runtime.paths.live) as scratch:
        given, output = _assignment(runtime, project), Path(scratch, "output")
        folder = RunFolder(Path(scratch), "")
        argv = agent.command(runtime, lifecycle.PROFILE, folder, str(uuid.uuid4()), given)
        try:
            done = subprocess.run(
                argv,
                input=prompt.encode(),
                cwd=project,
                env=HEADLESS_ENV | runtime.agent_env,
                capture_output=True,
                timeout=lifecycle.TIMEOUT.total_seconds(),
            )
        except subprocess.TimeoutExpired:
            raise LongwatchError(
                f"The model took over {spoken(lifecycle.TIMEOUT)}; try again."
            ) from None
        output.write_bytes(done.stdout)
        result = stream.result(output)
    if not result or result.is_error or result.report is None:
        said = (result.text if result else done.stderr.decode(errors="replace")).strip()[-300:]
        raise LongwatchError(f"The model gave no report ({said}); see `longwatch doctor`.")
    return _absorb(runtime, project, batch, result.report)


def in_words(outcome: DistilledView) -> str:
    if not outcome["events"]:
        return "There are no new events to distil."
    why = "; ".join(f"{count}: {why}" for why, count in outcome["dropped_because"].items())
    return (
        f"From {outcome['events']} events, facts added: {outcome['added']}; "
        f"proposals dropped: {outcome['dropped']}{f' ({why})' if why else ''}."
    )


def _gather(runtime: Runtime, project: Path) -> tuple[str, Batch]:
    indexing.run(runtime, IndexProgress())
    with indexing.sessions(runtime).read() as db:
        return proposals.gather(runtime, db, project)


def _absorb(runtime: Runtime, project: Path, batch: Batch, report: Json) -> DistilledView:
    with indexing.writing(runtime) as db:

        def change(memory: Memory) -> DistilledView:
            outcome = proposals.absorb(db, memory, batch, report.get("facts"))
            briefing.rewrite_state(db, memory)
            return outcome

        outcome = folder.edit(runtime, project, change)
        feed.advance(db, project, batch.reached, by=feed.MODEL)
    return outcome


def _take_in(runtime: Runtime, oneshot: OneShot) -> None:
    """After a failure the cursor stays, so the next pass has the same events."""
    project, failure, outcome = Path(oneshot.folder), oneshot.failure, NOTHING_NEW
    with runtime.board.read() as db:
        notes = db.get_one(OneShot, oneshot.id).notes
    try:
        if not failure:
            outcome = _absorb(runtime, project, Batch(**notes["batch"]), oneshot.answer)
    except (LongwatchError, OSError) as error:
        failure = str(error)
    with runtime.board.write() as db:
        states.close(db, oneshot.id, dict(outcome), failure=failure)
        if failure:
            title = f"The memory of {project} was not distilled."
            alerts.event(db, f"{_FAILING}: {project}", title, failure)
        else:
            text = f"The memory of {project} was distilled. {in_words(outcome)}"
            activity.record(db, "memory.distilled", text, **outcome)
    if outcome["more"] and notes["rounds"] > 1:
        ask(runtime, project, rounds=notes["rounds"] - 1)


def _has_rotated_since(db: Session) -> bool:
    rotations = select(func.max(Reset.ended_at)).filter_by(
        kind=ResetKind.ROTATE, step=ResetStep.DONE
    )
    if not (rotated := db.scalar(rotations)):
        return False
    since = select(OneShot.id).where(OneShot.kind == WORK.kind, OneShot.created_at >= rotated)
    under_way = select(OneShot.id).filter_by(kind=WORK.kind, closed_at=None)
    return not db.scalar(since.limit(1)) and not db.scalar(under_way.limit(1))
