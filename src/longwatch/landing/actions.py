"""What a person asks of the queue: to land a ticket, or to revert one."""

from pathlib import Path

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from longwatch.access.callers import Caller, Right
from longwatch.config.queues import Wakeup
from longwatch.errors import BadInput, IllegalMove
from longwatch.host.diffs import Span
from longwatch.host.git import Git
from longwatch.landing import holds, merging, remotes
from longwatch.landing.merging import Merger
from longwatch.runs import records
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.runs import RunKind
from longwatch.store.tickets import Land, Stage, Ticket, TicketState
from longwatch.store.transaction import Transaction
from longwatch.tickets import (
    brakes,
    commits,
    diff,
    landing_queue,
    lookup,
    onward,
    presets,
    protected,
    targets,
)
from longwatch.tickets.request import TITLE_LIMIT

_INHERITED = (
    "project",
    "workdir",
    "profile",
    "priority",
    "setup",
    "copy",
    "protect",
    "land",
    "target",
)


def land(
    runtime: Runtime,
    ticket_id: int,
    *,
    caller: Caller,
    mode: Land | None = None,
    target: str | None = None,
) -> Ticket:
    """For one that is in the queue, it tries again now, and accepts a target that an agent has
    moved."""
    caller.require(Right.APPROVE, "land a ticket")
    with runtime.board.read() as db:
        seen = lookup.get(db, ticket_id, caller=caller)
    _check_landable(seen, mode, target)
    has_landed = seen.landed_commit and seen.state is TicketState.DONE
    # A branch that is pushed may still be merged, and what is merged may still be pushed.
    asks_for_more = mode not in (None, seen.land) and (
        seen.land is Land.BRANCH or mode is Land.PUSH
    )
    is_under_way = seen.stage is Stage.LANDING or (has_landed and not asks_for_more)
    values = {} if is_under_way else _how_it_lands(runtime, seen, mode, target)
    with runtime.board.write() as tx:
        ticket = tx.get_one(Ticket, ticket_id)
        if values and (ticket.state, ticket.finished_at) == (seen.state, seen.finished_at):
            for name, value in values.items():
                setattr(ticket, name, value)
            ticket.failures = ticket.losses = ticket.agent_retries = 0
            records.stop_counting(tx, RunKind.TICKET, ticket.id)
            onward.go_on(tx, runtime.settings, ticket, reviewed=True)
        _hurry(tx, ticket, was_waiting=seen.stage is Stage.LANDING)
    return ticket


def revert(runtime: Runtime, ticket_id: int, *, caller: Caller) -> Ticket:
    """Files a ticket whose work is a commit that undoes the landing. A repeat gets it again."""
    caller.require(Right.APPROVE, "revert a ticket")
    with runtime.board.read() as db:
        landed = lookup.get(db, ticket_id, caller=caller)
        if known := _revert_of(db, landed):
            return known
    draft = _draft_revert(runtime, landed, caller)
    with runtime.board.write() as tx:
        if known := _revert_of(tx, landed):
            return known
        tx.add(draft)
        tx.flush()
        text = f"Ticket {draft.id} added, to revert ticket {ticket_id}."
        activity.record(tx, "ticket.added", text, ticket=draft.id)
        onward.go_on(tx, runtime.settings, draft)
    return draft


def _check_landable(ticket: Ticket, mode: Land | None, target: str | None) -> None:
    name = f"Ticket {ticket.id}"
    if mode is Land.NONE:
        raise BadInput("To land a ticket, choose merge, push or branch.")
    if not ticket.worktree:
        raise BadInput(f"{name} worked in the checkout itself, so it has no branch to land.")
    if ticket.reverted_by:
        raise IllegalMove(
            f"{name} was reverted; to bring it back, revert ticket {ticket.reverted_by}."
        )
    is_on_its_target = ticket.landed_commit and ticket.land is not Land.BRANCH
    if is_on_its_target and (mode is Land.BRANCH or target not in (None, ticket.target)):
        raise IllegalMove(f"{name} has landed on {ticket.target}, and a ticket lands only once.")
    if ticket.stage is Stage.LANDING:
        if mode not in (None, ticket.land) or target not in (None, ticket.target):
            raise IllegalMove(f"{name} is already landing on {ticket.target}, by {ticket.land}.")
    elif ticket.state is not TicketState.DONE and not landing_queue.has_stopped_at_it(ticket):
        raise IllegalMove(f"{name} is {ticket.state}; only one whose work is done can land.")


def _how_it_lands(
    runtime: Runtime, ticket: Ticket, mode: Land | None, target: str | None
) -> dict[str, object]:
    git, settings = diff.repository(runtime, ticket), runtime.settings
    # One that was filed before there was a default project gets its check too.
    name = ticket.project or presets.default_for(settings, Path(ticket.workdir))
    project = settings.projects.get(name or "")
    modes = (mode, ticket.land, Land(project.land) if project else None, Land.MERGE)
    mode = next(one for one in modes if one not in (None, Land.NONE))
    assert mode
    target = targets.checked(
        git, mode, target or ticket.target or (project.target if project else None)
    )
    # Its branch as it stands, since a person may have added to it.
    work = (targets.tip(git, ticket.branch) if ticket.branch else None) or ticket.done_commit
    if ticket.landed_commit and ticket.land is not Land.BRANCH:
        work = ticket.done_commit
    if not work or not (ticket.commits or ticket.done_commit):
        raise IllegalMove(f"Ticket {ticket.id} has no commits, so there is nothing to land.")
    if not git.commit_of(f"{work}^{{commit}}"):
        raise IllegalMove(f"The branch {ticket.branch} is gone, and with it the ticket's commits.")
    return {
        "project": name,
        "land": mode,
        "branch": ticket.branch
        or (f"revert-ticket-{ticket.reverts}" if mode is Land.BRANCH else None),
        "target": target,
        "done_commit": work,
        "verified": ticket.verified if work == ticket.done_commit else None,
        **({"landed_commit": None, "landed_at": None} if ticket.land is Land.BRANCH else {}),
    }


def _hurry(tx: Transaction, ticket: Ticket, *, was_waiting: bool) -> None:
    held = landing_queue.held_target(tx, ticket)
    if held and (was_waiting or held.ticket_id == ticket.id):  # so the person knows of the hold
        tx.delete(held)
    if landing := landing_queue.of(tx, ticket.id):
        holds.release(tx, landing)
    brakes.note_person(tx)
    holds.tell(tx)
    tx.wake(Wakeup.DISPATCH)


def _revert_of(db: Session, landed: Ticket) -> Ticket | None:
    given_up = Ticket.state.in_((TicketState.CANCELLED, TicketState.FAILED))
    standing = or_(~given_up, Ticket.landed_commit.is_not(None))
    return db.scalars(select(Ticket).filter_by(reverts=landed.id).where(standing)).first()


def _draft_revert(runtime: Runtime, landed: Ticket, caller: Caller) -> Ticket:
    git, commit = diff.repository(runtime, landed), landed.landed_commit
    if not commit:
        raise IllegalMove(f"Ticket {landed.id} has not landed, so there is nothing to revert.")
    _check_revertible(git, landed, commit)
    title = f"Revert ticket {landed.id}: {landed.title}"[:TITLE_LIMIT]
    message = f"{title}\n\nThis reverts commit {commit}.\n"
    # On top of the landing itself, so that the queue's merge is what `git revert` would make.
    undoing = Merger(git, git).commit(f"{commit}^1^{{tree}}", [commit], message)
    change = [Span(commit, undoing)]
    projects_check = landing_queue.project_check(runtime.settings, landed)
    return Ticket(
        **{name: getattr(landed, name) for name in _INHERITED},
        state=TicketState.RUNNING,
        stage=Stage.WORKING,
        title=title,
        body=f"Take out what ticket {landed.id} landed as {commit}, and keep all that came later. "
        "Your branch already has the commit that reverts it.",
        verify=projects_check or landed.verify,
        worktree=True,
        reverts=landed.id,
        base_commit=commit,
        done_commit=undoing,
        commits=[undoing],
        commit_log=commits.described(git, [undoing]),
        changes=diff.summary(git, change, None),
        # To ask for the revert is to allow that much, should an agent have to finish it.
        allowed_change=protected.dump(protected.in_change(git, change, landed.protect)),
        privileged=True,
        caller=caller.name,
        fingerprint=undoing,
    )


def _check_revertible(git: Git, ticket: Ticket, commit: str) -> None:
    name, target = f"Ticket {ticket.id}", str(ticket.target)
    if ticket.land is Land.BRANCH:
        raise IllegalMove(f"{name} only pushed its own branch; close or revert its pull request.")
    targets.checked(git, ticket.land, target)
    tips = [targets.tip(git, target)]
    if ticket.land is Land.PUSH:
        tips.append(git.commit_of(remotes.tracking(targets.remote_of(git, target), target)))
    exists = git.commit_of(f"{commit}^{{commit}}")
    if not (exists and any(tip and git.contains(tip, commit) for tip in tips)):
        raise IllegalMove(f"{name} landed as {commit[:12]}, which is no longer on {target}.")
    if not merging.is_landing_of(git, commit, ticket.id):
        raise IllegalMove(
            f"{name} reached {target} together with other work; file a ticket to take it out."
        )
