"""A ticket's place in the landing queue. The package ``landing`` carries the landings out."""

from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.config.queues import Wakeup
from longwatch.config.settings import Settings
from longwatch.host.git import project_of
from longwatch.runs.gate import Gate
from longwatch.runs.pauses import Candidate
from longwatch.store.landings import HeldTarget, Landing, LandingStep
from longwatch.store.reasons import Reason
from longwatch.store.tickets import Land, Stage, Ticket, TicketState
from longwatch.store.transaction import Transaction
from longwatch.tickets import presets

PROFILE = "(landing)"  # under which the gate learns how much RAM one takes
# The work of one that ended so was done, and a person may have put the rest right.
_STOPS = (Reason.LANDING, Reason.CONFLICT, Reason.VERIFY_MERGED)


def can_land(ticket: Ticket) -> bool:
    has_work = ticket.worktree and ticket.commits and not ticket.landed_commit
    return bool(has_work and (ticket.state is TicketState.DONE or has_stopped_at_it(ticket)))


def has_stopped_at_it(ticket: Ticket) -> bool:
    return bool(ticket.finished_at and ticket.done_commit and ticket.reason_code in _STOPS)


def join(tx: Transaction, ticket: Ticket, **values: object) -> None:
    leave(tx, ticket)
    tx.add(Landing(ticket_id=ticket.id, repository=_top(ticket), target=ticket.target, **values))
    tx.wake(Wakeup.DISPATCH)


def leave(tx: Transaction, ticket: Ticket) -> None:
    tx.execute(delete(Landing).filter_by(ticket_id=ticket.id))


def of(db: Session, ticket_id: int) -> Landing | None:
    return db.scalars(select(Landing).filter_by(ticket_id=ticket_id)).first()


def project_check(settings: Settings, ticket: Ticket) -> str | None:
    """As the settings have it now, so that mending a wrong one frees the queue."""
    if not (project := settings.projects.get(ticket.project or "")):
        return None
    return presets.from_folder(project.verify, project, Path(ticket.workdir))


def setup_and_copy(settings: Settings, ticket: Ticket) -> tuple[str | None, list[str]]:
    """Likewise, but for a set-up command of its own, which only a privileged ticket can have."""
    setup = ticket.next_run.get("setup", ticket.setup)
    if not (project := settings.projects.get(ticket.project or "")):
        return setup, ticket.copy
    if not (setup and ticket.privileged):
        setup = presets.from_folder(project.setup, project, Path(ticket.workdir))
    return setup, project.copy_files


def may_be_blameless(settings: Settings, ticket: Ticket) -> bool:
    """Whether its verify command, if it fails, might fail without its work too."""
    is_the_projects = not ticket.verify_is_own and project_check(settings, ticket)
    return bool(is_the_projects and ticket.worktree and ticket.target)


def hold_target(tx: Transaction, ticket: Ticket, note: str) -> None:
    """Its run has put commits on its target."""
    if not ticket.target or held_target(tx, ticket):
        return
    reason = (
        f"Ticket {ticket.id} has moved {ticket.target} by itself. {note} Move it back, or accept "
        f"it with `longwatch ticket land ID` for a ticket that waits."
    )
    where = {"repository": _top(ticket), "target": ticket.target}
    tx.add(HeldTarget(**where, ticket_id=ticket.id, reason=reason))
    if ticket.land in (Land.NONE, Land.BRANCH):  # or the queue tells of it, as this one waits there
        title = f"An agent has moved {ticket.target} in {_top(ticket)}."
        alerts.event(tx, f"ticket.{ticket.id}.moved-target", title, reason)
    tx.wake(Wakeup.REVIEW_LANDINGS)


def held_target(db: Session, ticket: Ticket) -> HeldTarget | None:
    return db.get(HeldTarget, (_top(ticket), ticket.target)) if ticket.target else None


def moves_target(landing: Landing, ticket: Ticket) -> bool:
    return ticket.land is not Land.BRANCH and landing.step is not LandingStep.BLAME_WORK


def is_kept_out(db: Session, landing: Landing, ticket: Ticket) -> HeldTarget | None:
    if not moves_target(landing, ticket):
        return None
    return db.get(HeldTarget, (landing.repository, landing.target))


def candidate(gate: Gate) -> Candidate:
    return Candidate(PROFILE, None, gate.runtime.host, is_agent=False, is_landing=True)


def hold_on(db: Session, ticket: Ticket) -> str | None:
    """Why it could not land if it were its turn."""
    if ticket.stage not in (Stage.VERIFYING, Stage.LANDING) or not (landing := of(db, ticket.id)):
        return None
    if held := is_kept_out(db, landing, ticket):
        return held.reason
    return landing.hold if landing.not_before else None


def why_it_waits(gate: Gate, ticket: Ticket) -> str | None:
    db = gate.db
    if not (landing := of(db, ticket.id)):
        return None
    ahead = next((run for run in gate.everywhere if run.work_name == landing.queue), None)
    if ahead and ahead.owner_id == ticket.id:
        return None
    if hold := hold_on(db, ticket):
        return hold
    if paused := gate.paused(candidate(gate)):
        return paused
    if ahead:
        return f"ticket {ahead.owner_id} is landing"
    editor = next((run for run in gate.everywhere if run.repository == landing.repository), None)
    if editor and moves_target(landing, ticket):
        return f"{editor.work_name} is at work in the checkout"
    if not gate.has_room(extra_slot=False):
        return f"the cap of {gate.runtime.settings.tickets.max_running} is reached"
    return None


def _top(ticket: Ticket) -> str:
    return str(project_of(Path(ticket.workdir)))
