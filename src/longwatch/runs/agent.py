"""The step that runs Claude: a new conversation, or the one that an earlier run left."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy.orm import Session

from longwatch.claude import stream, text
from longwatch.claude.invocation import Invocation
from longwatch.config.settings import Profile
from longwatch.errors import LongwatchError
from longwatch.host.files import Json
from longwatch.recall import access
from longwatch.recall.memory import briefing
from longwatch.runs import records, spending
from longwatch.runs.folder import RunFolder, Step
from longwatch.runtime import Runtime
from longwatch.store.runs import Run


@dataclass(frozen=True)
class Assignment:
    cwd: Path
    instructions: str
    report: Json
    budget_usd: float | None = None
    allow: Sequence[str] = ()
    model: str | None = None
    project: Path | None = None  # whose standing facts it is told; with one, it gets recall too
    one_shot: bool = False


def profile_named(runtime: Runtime, name: str) -> Profile:
    if profile := runtime.settings.profiles.get(name):
        return profile
    raise LongwatchError(
        f"The running Longwatch has no profile {name!r}; if it is new, "
        "restart with `longwatch down` and `longwatch up`."
    )


def session_for(runtime: Runtime, db: Session, run: Run) -> str:
    last = next(reversed(records.earlier(db, run)), None)
    if last and last.session_id and last.resumable and runtime.claude.transcript(last.session_id):
        return last.session_id
    return str(uuid.uuid4())


def resumes(runtime: Runtime, run: Run) -> bool:
    return runtime.claude.transcript(run.session_id) is not None


def step(runtime: Runtime, run: Run, folder: RunFolder, given: Assignment) -> Step:
    assert run.session_id
    with runtime.board.read() as db:
        budgets = [given.budget_usd, spending.left_today(runtime, db)]
    budget = min((budget for budget in budgets if budget is not None), default=None)
    argv = command(
        runtime, run.profile, folder.path, run.session_id, replace(given, budget_usd=budget)
    )
    return Step(argv, agent=stream.signs_of_life(runtime.claude, run.session_id))


def command(
    runtime: Runtime, profile: str, scratch: Path, session_id: str, given: Assignment
) -> list[str]:
    standing = text.inert(briefing.for_a_worker(runtime, given.project)) if given.project else ""
    role = access.READER if profile == "readonly" else access.WORKER
    server = access.server_for(runtime, role) if given.project else None
    settings = scratch / "settings.json"
    cli = Invocation(runtime.claude, runtime.settings, profile, given.cwd, settings, server)
    argv = cli.headless(
        session_id,
        resume=runtime.claude.transcript(session_id) is not None,
        instructions="\n\n".join(filter(None, [given.instructions, standing])),
        report=given.report,
        allow=given.allow,
        model=given.model,
        budget_usd=given.budget_usd,
    )
    return argv + ["--no-session-persistence"] * given.one_shot
