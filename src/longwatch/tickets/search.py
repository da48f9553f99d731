"""Finds tickets by their words, project, state and age."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import ColumnElement, Select, func, select, union, update
from sqlalchemy.orm import Session, aliased

from longwatch.access import visibility
from longwatch.access.callers import Caller
from longwatch.config import moments
from longwatch.config.load import suggest
from longwatch.errors import BadInput, TooLarge
from longwatch.runtime import Runtime
from longwatch.store import ticket_words
from longwatch.store.board import LARGEST_ID
from longwatch.store.tickets import Comment, Ticket, TicketState
from longwatch.tickets import word_search

LIMIT = 500  # characters of a search


@dataclass(frozen=True)
class TicketFilter:
    states: Sequence[TicketState] = ()
    words: str = ""
    project: str | None = None
    folder: str | None = None
    since: datetime | None = None

    @classmethod
    def of(
        cls,
        runtime: Runtime,
        db: Session,
        *,
        states: Sequence[TicketState] = (),
        search: str | None = None,
        project: str | None = None,
        since: str | None = None,
    ) -> "TicketFilter":
        """From what a person typed. ``project`` is a project's name, or a folder's path."""
        if max(len(search or ""), len(project or ""), len(since or "")) > LIMIT:
            raise TooLarge(f"The search is over {LIMIT} characters; give a few words.")
        moment = moments.parse(since, runtime.zone) if since else None
        wanted = cls(states, (search or "").strip(), since=moment)
        if not project:
            return wanted
        if project.startswith(("/", ".", "~")):
            path = os.path.expanduser(project.replace("\0", ""))  # noqa: PTH111
            return replace(wanted, folder=os.path.realpath(path))
        known = runtime.settings.projects
        if project not in known and not db.scalar(
            select(Ticket.id).filter_by(project=project).limit(1)
        ):
            hint = suggest(project, known) if known else "give a folder's path, such as ./shop."
            raise BadInput(f"There is no project {project!r}; {hint}")
        return replace(wanted, project=project)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.words or self.project or self.folder or self.since)


def find(
    db: Session,
    wanted: TicketFilter,
    limit: int | None,
    after: int | None = None,
    before: int | None = None,
    *,
    caller: Caller,
) -> list[Ticket]:
    """Oldest first: the newest so many, or with ``after``, the next so many."""
    query, key = word_search.narrow(db, _filtered(wanted, caller), wanted.words)
    query = query.where(*_between(key, after, before))
    found = set(db.scalars(query.order_by(key.desc() if after is None else key).limit(limit)))
    if (numbered := _numbered(wanted, caller)) is not None:
        found.update(db.scalars(numbered.where(*_between(Ticket.id.expression, after, before))))
    in_order = sorted(found, key=lambda ticket: ticket.id)
    return in_order[-(limit or 0) :] if after is None else in_order[:limit]


def of_a_state(
    db: Session,
    wanted: TicketFilter,
    state: TicketState,
    limit: int,
    skip: int = 0,
    *,
    caller: Caller,
) -> list[Ticket]:
    """Those that wait are in the order in which they would run, and the rest have the latest
    first."""
    query = _matching(db, replace(wanted, states=[state]), caller)
    if state in (TicketState.QUEUED, TicketState.BACKLOG, TicketState.RUNNING):
        query = query.order_by(Ticket.priority.desc(), Ticket.id)
    else:
        query = query.order_by(Ticket.finished_at.desc(), Ticket.id.desc())
    return list(db.scalars(query.limit(limit).offset(skip)))


def counts(db: Session, wanted: TicketFilter, *, caller: Caller) -> dict[str, int]:
    query = _matching(db, replace(wanted, states=()), caller).group_by(Ticket.state)
    found = dict(db.execute(query.with_only_columns(Ticket.state, func.count())).all())
    return {state.value: found.get(state, 0) for state in TicketState}


def index(db: Session, ticket: Ticket) -> None:
    """After its text has changed. A new ticket's words are made as it is stored."""
    said = db.scalars(select(Comment.text).filter_by(ticket_id=ticket.id).order_by(Comment.id))
    words = ticket_words.of(ticket.title, ticket.key, ticket.summary, ticket.body, *said)
    changed = update(Ticket).where(Ticket.id == ticket.id, Ticket.words != words)
    db.execute(changed.values(words=words).execution_options(synchronize_session=False))


def _filtered(wanted: TicketFilter, caller: Caller) -> Select[Ticket]:
    query = select(Ticket).where(visibility.tickets(caller))
    if wanted.states:
        query = query.where(Ticket.state.in_(wanted.states))
    if wanted.project:
        query = query.where(Ticket.project == wanted.project)
    if wanted.folder:
        inside = wanted.folder.rstrip("/") + "/"
        query = query.where(func.substr(Ticket.workdir + "/", 1, len(inside)) == inside)
    if wanted.since:
        other = aliased(Ticket)
        moments = (other.created_at, other.finished_at)
        recent = union(*(select(other.id).where(moment >= wanted.since) for moment in moments))
        query = query.where(Ticket.id.in_(recent))
    return query


def _numbered(wanted: TicketFilter, caller: Caller) -> Select[Ticket] | None:
    """A search for 12 or #12 also finds ticket 12."""
    digits = wanted.words.removeprefix("#")
    if not (digits.isascii() and digits.isdigit() and int(digits) <= LARGEST_ID):
        return None
    return _filtered(wanted, caller).where(Ticket.id == int(digits))


def _matching(db: Session, wanted: TicketFilter, caller: Caller) -> Select[Ticket]:
    query, _ = word_search.narrow(db, _filtered(wanted, caller), wanted.words)
    if (numbered := _numbered(wanted, caller)) is None:
        return query
    ids = (one.with_only_columns(Ticket.id).correlate(None) for one in (query, numbered))
    return select(Ticket).where(Ticket.id.in_(union(*ids)))


def _between(
    key: ColumnElement[int], after: int | None, before: int | None
) -> list[ColumnElement[bool]]:
    bounds = [] if after is None else [key > after]
    return bounds if before is None else [*bounds, key < before]
