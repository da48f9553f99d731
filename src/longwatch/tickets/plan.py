"""What the runner is to do for a ticket."""

from pathlib import Path

from sqlalchemy.orm import Session

from longwatch.claude import text
from longwatch.errors import LongwatchError
from longwatch.runs import agent, records
from longwatch.runs.agent import Assignment
from longwatch.runs.folder import VERIFY, RunFolder, Step
from longwatch.runs.verdict import REPORT
from longwatch.runs.work import Plan
from longwatch.runtime import Runtime
from longwatch.store.runs import Run
from longwatch.store.tickets import Ticket
from longwatch.tickets import lookup, worktrees

INSTRUCTIONS = f"""\
You are carrying out one ticket for Longwatch. Nobody is watching, and nobody can answer a question.
Stay within the ticket. Check your work with the project's tests where it has them, and in a git \
repository commit what you changed, and only that.
End by reporting: "done" only if the work is finished, otherwise "blocked" with what you need. The \
summary is all that the person who filed the ticket will read.
{text.NOTE}"""


def of(runtime: Runtime, run: Run, folder: RunFolder) -> Plan:
    with runtime.board.read() as db:
        ticket = db.get_one(Ticket, run.ticket_id)
        body = ticket.body  # a deferred column, so it must be read within the session
        budget, earlier = budget_left(runtime, db, ticket), records.earlier(db, run)
        comments = [f"Comment from {c.author}:\n{c.text}" for c in lookup.comments(db, ticket)]
    profile, cwd = agent.profile_named(runtime, ticket.profile), Path(ticket.workdir)
    if not cwd.is_dir():
        raise LongwatchError(f"The folder {cwd} is gone; put it back and retry.")

    steps: list[Step] = []
    base = runtime.git(cwd).head()
    if ticket.worktree:
        branch = worktrees.branch_for(runtime, ticket)
        with runtime.board.write() as db:
            db.get_one(Ticket, ticket.id).branch = branch
        steps, cwd, base = worktrees.prepare(runtime, ticket, branch)

    if run.session_id:
        given = Assignment(
            cwd, INSTRUCTIONS, REPORT, budget, ticket.allow, project=Path(ticket.workdir)
        )
        steps.append(agent.step(runtime, run, folder, given))
        opening = _opening(ticket, body, resumed=agent.resumes(runtime, run))
        stdin = text.inert(_joined(*opening, *_history(ticket, earlier), *comments))
    else:
        steps.append(Step.command(profile.command))
        feedback = earlier[-1].feedback if earlier else None
        stdin = _joined(ticket.title, body, feedback, *comments).removesuffix("\n") + "\n"
    if ticket.verify:
        steps.append(Step.shell(VERIFY, ticket.verify))
    env = {"LONGWATCH_TICKET_ID": str(ticket.id)}
    return Plan(steps, stdin, cwd, runtime.settings.tickets.timeout, env, base)


def budget_left(runtime: Runtime, db: Session, ticket: Ticket) -> float | None:
    if (budget := runtime.settings.tickets.budget_usd) is None:
        return None
    runs = records.matching(db, Run.ticket_id == ticket.id)
    return budget - sum(run.cost_usd or 0 for run in runs if run.counts)


def _opening(ticket: Ticket, body: str, *, resumed: bool) -> list[str | None]:
    heading = f"Ticket {ticket.id}: {ticket.title}"
    if resumed:
        return [heading, "This is the same ticket. Check how far you got, and continue."]
    check = (
        ticket.verify
        and f"It is done only when this passes, as Longwatch will check: {ticket.verify}"
    )
    return [heading, body, check]


def _history(ticket: Ticket, earlier: list[Run]) -> list[str | None]:
    if not earlier:
        return []
    feedback = next((run.feedback for run in reversed(earlier[-3:]) if run.feedback), None)
    return [
        f"An earlier run may have left part of the work done. It ended with: {earlier[-1].reason}",
        feedback,
        f"You are now also allowed: {', '.join(ticket.allow)}" if ticket.allow else None,
    ]


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
