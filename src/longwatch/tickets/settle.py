"""Closes runs that have ended, whoever started them and however they went."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from sqlalchemy import update
from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.claude import stream
from longwatch.clock import utcnow
from longwatch.host import files, locks
from longwatch.host.files import Json
from longwatch.remote.broker import PANE, TICKETS, on_host
from longwatch.runs import pauses, verdict
from longwatch.runs.folder import Exit, RunFolder
from longwatch.runs.verdict import Verdict
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.runs import Outcome, Run
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import lookup, states

RESULT_LIMIT = 64 << 10
RUNNER_PATIENCE = 60  # seconds that a runner gets to act on a stop or a deadline


def send_waiter(runtime: Runtime, run: Run, title: str) -> None:
    queue = on_host(TICKETS, runtime.host)
    runtime.broker.wake("tickets.run", queue, ticket=run.ticket_id, title=title)


def wait(runtime: Runtime, ticket_id: int, pause: Callable[[], bool]) -> str:
    """Stay with a ticket's run until it ends or ``pause`` says no, and say how things stand."""
    with runtime.board.read() as db:
        runs = [run for run in lookup.open_runs(db, runtime.host) if run.ticket_id == ticket_id]
    for run in runs:
        folder = lookup.folder_of(runtime, run)
        with locks.if_free(folder.waiter_lock) as first:
            while first and folder.has_runner and pause():
                pass
            close_if_ended(runtime, run)
    with runtime.board.read() as db:
        return lookup.get(db, ticket_id).state.value


def sweep(runtime: Runtime) -> None:
    """Close this host's ended runs, and adopt the living ones."""
    with runtime.board.read() as db:
        found = [
            (run, db.get_one(Ticket, run.ticket_id)) for run in lookup.open_runs(db, runtime.host)
        ]
    for place, (run, ticket) in enumerate(found):
        folder = lookup.folder_of(runtime, run)
        if ticket.state is not TicketState.RUNNING:
            folder.ask_to_stop()
        if not folder.has_runner:
            close_if_ended(runtime, run)
        elif _runner_is_stuck(folder, run):
            folder.end_processes()
        elif place < runtime.settings.tickets.max_running and not locks.is_held(folder.waiter_lock):
            # More runs than that, from before the cap was lowered, would take every thread.
            send_waiter(runtime, run, ticket.title)


def close_if_ended(runtime: Runtime, run: Run) -> None:
    folder = lookup.folder_of(runtime, run)
    folder.path.mkdir(parents=True, exist_ok=True)
    # Under a lock, and only while the run is open: the ticket's next run shares the work lock,
    # and a late second closer would take that run's processes for leftovers.
    with locks.holding(folder.path / "closing.lock"):
        with runtime.board.read() as db:
            is_open = db.get_one(Run, run.id).ended_at is None
        if not is_open or folder.has_runner:
            return
        ending = folder.exit
        if (ending and not locks.is_held(folder.work_lock)) or folder.end_processes():
            record(runtime, run, _judge(run, folder, ending), _git_facts(runtime, folder))
        else:
            with runtime.board.write() as db:
                title = f"Ticket {run.ticket_id} has left a process that cannot be ended."
                cause = f"It keeps its place until nothing holds {folder.work_lock}."
                alerts.fault(db, f"run.{run.id}.undying", title, cause)


def record(runtime: Runtime, run: Run, judged: Verdict, git: Json | None = None) -> None:
    with runtime.board.write() as db:
        ended = {"outcome": judged.outcome, "reason": judged.reason, "cost_usd": judged.cost_usd}
        still_open = update(Run).filter_by(id=run.id, ended_at=None)
        if not db.scalar(still_open.values(ended_at=utcnow(), **ended).returning(Run.id)):
            return
        alerts.recovered(
            db, f"run.{run.id}.undying", f"ticket {run.ticket_id}'s process has ended."
        )
        ticket = db.get_one(Ticket, run.ticket_id)
        if judged.cost_usd is not None:
            ticket.cost_usd = round((ticket.cost_usd or 0) + judged.cost_usd, 6)
        if git:
            ticket.branch = git["branch"]
            ticket.commits = list(dict.fromkeys([*ticket.commits, *git["commits"]]))
        if judged.pause_for:
            profile = runtime.settings.profiles.get(ticket.profile)
            pauses.begin(runtime, db, judged.pause_for, profile.model if profile else None)
        if ticket.state is TicketState.RUNNING:
            _advance(runtime, db, ticket, judged)
    runtime.broker.wake("tickets.dispatch", TICKETS)
    if ticket.unreported_since:
        runtime.broker.wake("inbox.deliver", PANE)


def _advance(runtime: Runtime, db: Session, ticket: Ticket, judged: Verdict) -> None:
    now, limits = utcnow(), runtime.settings.tickets
    to = states.after(judged.outcome, failures=ticket.failures, losses=ticket.losses, limits=limits)
    finished = to.state not in states.OPEN
    has_listener = runtime.settings.orchestrator.enabled
    states.move(
        db,
        ticket,
        to.state,
        attempts=ticket.attempts - (judged.outcome is Outcome.CALLED_OFF),
        failures=to.failures,
        losses=to.losses,
        not_before=now + to.delay if to.delay else None,
        finished_at=now if finished else None,
        unreported_since=now if finished and has_listener else None,
        summary=judged.summary,
        result=judged.result,
        reason=judged.reason,
    )
    headline = f"Ticket {ticket.id} is {to.state if finished else 'queued again'}."
    text = f"{headline} {judged.reason or ''}".strip()
    activity.record(db, f"ticket.{to.state}", text, ticket=ticket.id)
    if finished and to.state is not TicketState.DONE and not has_listener:
        alerts.event(db, f"ticket.{ticket.id}", headline, f"{ticket.title}\n{judged.reason}")


def _judge(run: Run, folder: RunFolder, ending: Exit | None) -> Verdict:
    spec, errors = folder.spec, files.tail(folder.errors, 4096)
    limits = verdict.Limits(
        *(timedelta(seconds=spec.get(n, 0)) for n in ("timeout", "stall_after"))
    )
    if run.session_id:
        return verdict.of_agent(ending, stream.result(folder.output), errors, limits)
    return verdict.of_command(ending, files.tail(folder.output, RESULT_LIMIT), errors, limits)


def _git_facts(runtime: Runtime, folder: RunFolder) -> Json | None:
    if not (spec := folder.spec):
        return None
    git = runtime.git(Path(spec["cwd"]))
    return {"branch": git.branch(), "commits": git.commits_since(spec.get("base_commit"))}


def _runner_is_stuck(folder: RunFolder, run: Run) -> bool:
    deadline = run.started_at.timestamp() + folder.spec.get("timeout", 0)
    return time.time() > min(deadline, folder.asked_to_stop_at or deadline) + RUNNER_PATIENCE
