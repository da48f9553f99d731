"""The ticket board: finding tickets, filing one, and acting on those that are selected."""

import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from longwatch.access.callers import DASHBOARD
from longwatch.errors import BadInput
from longwatch.store.board import LARGEST_ID
from longwatch.store.tickets import TicketState
from longwatch.tickets import filing, lookup, search, several
from longwatch.tickets.several import TicketAction
from longwatch.web.pages import ticket_forms, views
from longwatch.web.pages.tickets import IN_A_LIST
from longwatch.web.pages.visitors import Form, done, key_of
from longwatch.web.requests import Current

IN_A_COLUMN = 8
_ORDER = ("running", "blocked", "queued", "backlog", "failed", "done", "cancelled")
_SAID = {
    TicketAction.CANCEL: "Cancelled",
    TicketAction.RETRY: "Retried",
    TicketAction.RELEASE: "Released",
    TicketAction.CLOSE: "Closed",
    TicketAction.DISMISS: "Dismissed",
}

router = APIRouter(prefix="/tickets")


@router.get("")
def board(
    runtime: Current,
    request: Request,
    state: TicketState | None = None,
    words: Annotated[str, Query(alias="search")] = "",
    project: str = "",
    since: str = "",
    skip: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
) -> Response:
    limit, filters = (
        IN_A_LIST if state else IN_A_COLUMN,
        {"search": words, "project": project, "since": since},
    )
    with runtime.board.read() as db:
        wanted = search.TicketFilter.of(runtime, db, states=(), **filters)
        if wanted.is_narrowed:
            counts = search.counts(db, wanted, caller=DASHBOARD)
        else:
            counts = lookup.counts(db, caller=DASHBOARD)
        columns = {
            name: search.of_a_state(db, wanted, TicketState(name), limit, skip, caller=DASHBOARD)
            for name in ([state.value] if state else _ORDER)
        }
    return views.page(
        request,
        "tickets",
        counts=counts,
        columns=columns,
        only=state,
        shown_up_to=skip + limit,
        filters=filters,
        narrowed=urlencode({name: value for name, value in filters.items() if value}),
        workdir=runtime.workdir,
        **ticket_forms.choices(runtime),
    )


@router.post("")
def add(runtime: Current, request: Request, form: Form) -> Response:
    fields = {name: value for name, value in ticket_forms.fields_of(form).items() if value}
    ticket = filing.submit(runtime, fields | {"key": key_of(form, repr(fields))}, caller=DASHBOARD)
    return done(request, to=f"/tickets/{ticket.id}")


@router.post("/selected")
def act_on_selected(runtime: Current, request: Request, form: Form) -> Response:
    ids = [int(found[1]) for name in form if (found := re.fullmatch(r"ticket-([0-9]{1,9})", name))]
    if not ids or form.get("how") not in _SAID:
        raise BadInput("Select some tickets, and then what is to be done with them.")
    several.act(runtime, action := TicketAction(form["how"]), ids, caller=DASHBOARD)
    return done(request, f"{_SAID[action]}: {len(ids)} {'tickets' if ids[1:] else 'ticket'}.")
