"""What a person allows: a ticket's refused calls or its change, exactly."""

import hashlib
from pathlib import Path

import msgspec
from sqlalchemy.orm import Session

from longwatch.claude import refusals
from longwatch.errors import BadInput, LongwatchError
from longwatch.host.git import project_of
from longwatch.store import activity
from longwatch.store.reasons import Reason
from longwatch.store.sandbox import KeptHost
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import protected


def held(ticket: Ticket) -> list[protected.Held]:
    return protected.load(ticket.held_change) if awaits_approval(ticket) else []


def awaits_approval(ticket: Ticket) -> bool:
    """Its work is finished, and "allow" means its change, whatever calls it was refused."""
    codes = (Reason.HELD_CHANGE, Reason.REVIEW)
    has_ended = ticket.state is TicketState.BLOCKED
    return (
        has_ended and ticket.reason_code in codes and bool(ticket.done_commit or ticket.held_change)
    )


def on_offer(ticket: Ticket) -> list[str]:
    """What "allow" would grant now, in words."""
    if not awaits_approval(ticket):
        return [str(one) for one in refusals.load(ticket.refused) if one.grantable]
    faults = list(map(str, held(ticket))) or ["has not passed review"]
    return [f"its change, which {fault}" for fault in faults]


def fingerprint(ticket: Ticket) -> str:
    """Of what "allow" would grant now."""
    if awaits_approval(ticket):
        asked = (ticket.reason_code, ticket.done_commit, ticket.held_change)
        return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:16]
    return refusals.fingerprint(refusals.load(ticket.refused))


def give(db: Session, ticket: Ticket, *, keep: bool, refused_id: str | None) -> None:
    if refused_id not in (None, fingerprint(ticket)):
        raise LongwatchError(f"Ticket {ticket.id} has other refusals by now; look at it again.")
    said = "; ".join(what[:200] for what in on_offer(ticket)[:30])
    if not awaits_approval(ticket):
        _give_calls(db, ticket, keep=keep)
    elif keep:
        raise BadInput(f"Ticket {ticket.id} waits for its change to be allowed, and for no host.")
    else:
        _give_change(ticket)
    activity.record(
        db, "ticket.allowed", f"Ticket {ticket.id} is allowed: {said}", ticket=ticket.id
    )


def _give_change(ticket: Ticket) -> None:
    if files := held(ticket):
        ticket.allowed_change = protected.dump([*protected.load(ticket.allowed_change), *files])
        ticket.held_change = None
    else:
        ticket.reviewed_diff, ticket.feedback = (ticket.changes or {}).get("digest"), None


def _give_calls(db: Session, ticket: Ticket, *, keep: bool) -> None:
    refused = refusals.load(ticket.refused)
    if not (granted := [one for one in refused if one.grantable]):
        why = (
            " A deny rule, or your earlier answer, stands against those listed." if refused else ""
        )
        raise BadInput(f"Ticket {ticket.id} has no call to allow; answer in words.{why}")
    if keep:
        _keep(db, ticket, {one.host for one in granted if one.host})
    ticket.grants = [*ticket.grants, *refusals.dump(granted)]
    ticket.refused = refusals.dump([one for one in refused if not one.grantable])
    ticket.privileged = True


def decline(ticket: Ticket) -> None:
    """They stay on show, and a later "allow" does not take them in."""
    declined = (
        msgspec.structs.replace(one, grantable=False) for one in refusals.load(ticket.refused)
    )
    ticket.refused = refusals.dump(list(declined))


def _keep(db: Session, ticket: Ticket, hosts: set[str]) -> None:
    if not hosts:
        raise BadInput(f"Only a host can be kept, and ticket {ticket.id} was refused none.")
    for host in hosts:
        db.merge(KeptHost(project=str(project_of(Path(ticket.workdir))), name=host))
