from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse

from longwatch.host.files import Json
from longwatch.landing import actions as landings
from longwatch.store.tickets import Land, TicketState
from longwatch.tickets import (
    actions,
    artifacts,
    comments,
    detail,
    diff,
    editing,
    filing,
    lookup,
    resuming,
    search,
    several,
    states,
)
from longwatch.tickets.request import TicketRequest
from longwatch.tickets.views import CommentedView, DiffView, TicketDetail, TicketView
from longwatch.web import downloads
from longwatch.web.api import logs, shapes, waiting
from longwatch.web.api.callers import Reader, Submitter
from longwatch.web.api.shapes import Key, Paging, Wait
from longwatch.web.requests import Current, Fields, Turn

router = APIRouter(prefix="/tickets", tags=["tickets"])


@router.post(
    "", status_code=201, response_model=TicketView, openapi_extra=shapes.takes(TicketRequest)
)
def add_ticket(
    runtime: Current, caller: Submitter, fields: Fields, _: Turn, key: Key = None
) -> JSONResponse:
    """A 201 means that the ticket is committed. A repeat with the same key gets it again."""
    ticket = filing.submit(runtime, shapes.keyed(fields, key), caller=caller)
    return JSONResponse(lookup.as_json(ticket), 201, {"Location": f"/api/v1/tickets/{ticket.id}"})


@router.get("", response_model=list[TicketView])
def list_tickets(
    runtime: Current,
    caller: Reader,
    paging: Annotated[Paging, Depends()],
    state: Annotated[list[TicketState] | None, Query()] = None,
    words: Annotated[str | None, Query(alias="search", description="All must occur.")] = None,
    project: Annotated[str | None, Query(description="Its name, or a folder's path.")] = None,
    since: Annotated[str | None, Query(description="Filed or ended since, such as 7d.")] = None,
) -> Response:
    with runtime.board.read() as db:
        wanted = search.TicketFilter.of(
            runtime, db, states=state or [], search=words, project=project, since=since
        )
        found = search.find(db, wanted, paging.limit, paging.start, caller=caller)
    return paging.answer(list(map(lookup.as_json, found)))


@router.post(
    "/{action}", response_model=list[TicketView], openapi_extra=shapes.takes(shapes.Several)
)
def act_on_several(
    runtime: Current, caller: Submitter, action: several.TicketAction, fields: Fields, _: Turn
) -> list[TicketView]:
    """On all of the `ids`, or on none. Only a retry takes `allow`."""
    given = shapes.parse(shapes.Several, fields)
    found = several.act(runtime, action, given.ids, caller=caller, allow=given.allow)
    return list(map(lookup.as_json, found))


@router.get("/{ticket_id}", response_model=TicketDetail)
async def get_ticket(
    runtime: Current, caller: Reader, request: Request, ticket_id: int, wait: Wait = 0
) -> JSONResponse:
    """With its body, runs and comments."""

    def has_ended() -> bool:
        with runtime.board.read() as db:
            return lookup.get(db, ticket_id, caller=caller).state not in states.OPEN

    def show() -> TicketDetail:
        with runtime.board.read() as db:
            return detail.of(runtime, db, ticket_id, caller=caller)

    return await waiting.answer(request, wait, has_ended, show)


@router.patch(
    "/{ticket_id}", response_model=TicketView, openapi_extra=shapes.takes_some(TicketRequest)
)
def edit(
    runtime: Current, caller: Submitter, ticket_id: int, fields: Fields, _: Turn
) -> TicketView:
    """Changes the fields that are given. A null gives a field its default again."""
    return lookup.as_json(editing.edit(runtime, ticket_id, fields, caller=caller))


@router.get("/{ticket_id}/logs")
def get_logs(
    runtime: Current,
    caller: Reader,
    request: Request,
    ticket_id: int,
    follow: bool = False,
    raw: bool = False,
) -> Response:
    """JSON Lines of `run`, `kind` and `text`. With `follow` it goes on until the ticket has ended,
    and sends blank lines meanwhile."""
    return logs.of_ticket(runtime, request, ticket_id, caller, follow=follow, raw=raw)


@router.get("/{ticket_id}/diff", response_model=DiffView)
def get_diff(runtime: Current, caller: Reader, ticket_id: int) -> DiffView:
    """What it has committed, whether or not it has landed. The text is cut at 5 MB."""
    return diff.show(runtime, ticket_id, caller=caller)


@router.get("/{ticket_id}/artifacts")
def list_artifacts(runtime: Current, caller: Reader, ticket_id: int) -> list[Json]:
    """The `name` and `size` of each."""
    with runtime.board.read() as db:
        ticket = lookup.get(db, ticket_id, caller=caller)
    return artifacts.described(runtime, ticket)


@router.get("/{ticket_id}/artifacts/{name:path}")
def get_artifact(runtime: Current, caller: Reader, ticket_id: int, name: str) -> Response:
    return downloads.artifact(runtime, ticket_id, name, caller)


@router.post(
    "/{ticket_id}/comments",
    status_code=201,
    response_model=CommentedView,
    openapi_extra=shapes.takes(shapes.NewComment),
)
def comment(
    runtime: Current, caller: Submitter, ticket_id: int, fields: Fields, _: Turn, key: Key = None
) -> CommentedView:
    """A running agent hears it after its next tool call. `what_follows` says what becomes of it."""
    given = shapes.parse(shapes.NewComment, shapes.keyed(fields, key))
    ticket = comments.add(runtime, ticket_id, given.text, caller=caller, key=given.key)
    return comments.receipt(ticket)


@router.post("/{ticket_id}/cancel", response_model=TicketView)
def cancel(runtime: Current, caller: Submitter, ticket_id: int, _: Turn) -> TicketView:
    return lookup.as_json(actions.cancel(runtime, ticket_id, caller=caller))


@router.post(
    "/{ticket_id}/retry", response_model=TicketView, openapi_extra=shapes.takes(shapes.Retry)
)
def retry(
    runtime: Current, caller: Submitter, ticket_id: int, fields: Fields, _: Turn
) -> TicketView:
    """`allow` adds permission rules, and needs the admin scope."""
    allow = shapes.parse(shapes.Retry, fields).allow
    return lookup.as_json(resuming.retry(runtime, ticket_id, caller=caller, allow=allow))


@router.post(
    "/{ticket_id}/answer",
    response_model=TicketView,
    openapi_extra=shapes.takes(shapes.TicketAnswer),
)
def answer(
    runtime: Current, caller: Submitter, ticket_id: int, fields: Fields, _: Turn
) -> TicketView:
    """Resumes a blocked or failed ticket. `allow` and `keep` need the admin scope."""
    given = shapes.parse(shapes.TicketAnswer, fields).model_dump()
    return lookup.as_json(resuming.answer(runtime, ticket_id, caller=caller, **given))


@router.post("/{ticket_id}/dismiss", response_model=TicketView)
def dismiss(runtime: Current, caller: Submitter, ticket_id: int, _: Turn) -> TicketView:
    """Takes it off the list of what needs a person."""
    return lookup.as_json(actions.dismiss(runtime, [ticket_id], caller=caller)[0])


@router.post("/{ticket_id}/close", response_model=TicketView)
def close(runtime: Current, caller: Submitter, ticket_id: int, _: Turn) -> TicketView:
    """Marks it as done, with nothing verified or landed, and frees those that come after it."""
    return lookup.as_json(actions.close(runtime, [ticket_id], caller=caller)[0])


@router.post(
    "/{ticket_id}/reopen", response_model=TicketView, openapi_extra=shapes.takes(shapes.Reopening)
)
def reopen(
    runtime: Current, caller: Submitter, ticket_id: int, fields: Fields, _: Turn
) -> TicketView:
    """Goes on with a done ticket, in the same conversation."""
    text = shapes.parse(shapes.Reopening, fields).text
    return lookup.as_json(resuming.reopen(runtime, ticket_id, text, caller=caller))


@router.post("/{ticket_id}/release", response_model=TicketView)
def release(runtime: Current, caller: Submitter, ticket_id: int, _: Turn) -> TicketView:
    return lookup.as_json(actions.release(runtime, ticket_id, caller=caller))


@router.post(
    "/{ticket_id}/land", response_model=TicketView, openapi_extra=shapes.takes(shapes.Landing)
)
def land(
    runtime: Current, caller: Submitter, ticket_id: int, fields: Fields, _: Turn
) -> TicketView:
    """Lands a ticket whose work is done. It needs the admin scope."""
    given = shapes.parse(shapes.Landing, fields)
    mode = Land(given.land) if given.land else None
    return lookup.as_json(
        landings.land(runtime, ticket_id, caller=caller, mode=mode, target=given.target)
    )


@router.post("/{ticket_id}/revert", response_model=TicketView)
def revert(runtime: Current, caller: Submitter, ticket_id: int, _: Turn) -> TicketView:
    """Gives the new ticket that undoes this one's landing. It needs the admin scope."""
    return lookup.as_json(landings.revert(runtime, ticket_id, caller=caller))
