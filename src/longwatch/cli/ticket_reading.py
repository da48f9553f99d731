"""ticket list, show, logs, diff, artifacts and wait."""

import shutil
import sys
from typing import Annotated

import typer

from longwatch import runtime
from longwatch.cli import inputs, on_peer, output, run_log, ticket_reports, ticket_views
from longwatch.cli.inputs import Timeout
from longwatch.cli.output import AsJson, Limit, OnPeer
from longwatch.cli.ticket_reports import TicketId
from longwatch.config.units import spoken_size
from longwatch.store.runs import Run
from longwatch.store.tickets import TicketState
from longwatch.tickets import artifacts, detail, diff, lookup, search, states
from longwatch.tickets.views import DiffView, TicketView


def list_tickets(
    state: Annotated[list[TicketState] | None, typer.Option(help="Only these.")] = None,
    words: Annotated[
        str | None, typer.Option("--search", metavar="WORDS", help="Only with all of these.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only of this project, or in this folder.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Filed or ended since this date, or an age such as 7d."),
    ] = None,
    limit: Limit = None,
    peer: OnPeer = None,
    as_json: AsJson = False,
) -> None:
    """List tickets, oldest first."""
    filters = {"search": words, "project": project, "since": since}
    # One more than fits, to learn whether there are more.
    most = limit or (None if as_json else output.SCREENFUL + 1)
    if peer:
        found = on_peer.tickets(peer, {"state": list(map(str, state or [])), **filters}, most)
    else:
        current, caller = runtime.current(), inputs.caller()
        with current.board.read() as db:
            wanted = search.TicketFilter.of(current, db, states=state or [], **filters)
            found = list(map(lookup.as_json, search.find(db, wanted, most, caller=caller)))
    if as_json:
        output.emit(found)
    elif found:
        shown = found if limit else found[-output.SCREENFUL :]
        output.table(("ID", "STATE", "TRIES", "AGE", "TITLE"), list(map(_row, shown)))
        if len(shown) < len(found):
            output.note(f"These are the newest {len(shown)}; --search and --limit find the rest.")
    elif state or any(filters.values()):
        output.say("No ticket matches.")
    else:
        output.say("No tickets; `longwatch ticket add` files one.")


def show(ticket_id: TicketId, peer: OnPeer = None, as_json: AsJson = False) -> None:
    """Show a ticket and its runs."""
    caller = inputs.caller()
    if peer:
        ticket = on_peer.ticket(peer, ticket_id)
    else:
        with runtime.current().board.read() as db:
            ticket = detail.of(runtime.current(), db, ticket_id, caller=caller)
    if as_json:
        output.emit(ticket)
    else:
        ticket_views.show(ticket)


def logs(
    ticket_id: TicketId,
    follow: run_log.Follow = False,
    raw: run_log.Raw = False,
    peer: OnPeer = None,
    as_json: AsJson = False,
) -> None:
    """Show what a ticket's runs said and did."""
    if peer:
        run_log.show_entries(on_peer.log(peer, ticket_id, follow=follow, raw=raw), as_json=as_json)
        return
    caller = inputs.caller()
    run_log.show(
        Run.of_ticket(ticket_id),
        # Looked up first, so that an unknown id is refused without --follow too.
        lambda db: lookup.get(db, ticket_id, caller=caller).state in states.OPEN and follow,
        raw=raw,
        as_json=as_json,
    )


def show_diff(
    ticket_id: TicketId,
    stat: Annotated[bool, typer.Option("--stat", help="Only its commits and files.")] = False,
    peer: OnPeer = None,
    as_json: AsJson = False,
) -> None:
    """Show what a ticket has committed, whether or not it has landed."""
    if peer:
        found = on_peer.read(peer, f"tickets/{ticket_id}/diff", DiffView)
    else:
        found = diff.show(runtime.current(), ticket_id, caller=inputs.caller())
    if as_json:
        output.emit(found)
    else:
        ticket_views.diff(found, in_short=stat)


def get_artifacts(
    ticket_id: TicketId,
    name: Annotated[str | None, typer.Argument(help="Write this one to standard output.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the files that a ticket made besides its commits, or fetch one."""
    current = runtime.current()
    with current.board.read() as db:
        ticket = lookup.get(db, ticket_id, caller=inputs.caller())
    if name:
        with artifacts.open_one(current, ticket, name) as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
    elif as_json:
        output.emit(artifacts.described(current, ticket))
    elif found := artifacts.described(current, ticket):
        output.table(("SIZE", "NAME"), [(spoken_size(one["size"]), one["name"]) for one in found])
    else:
        output.say(f"Ticket {ticket_id} has no artifacts.")


def wait(
    ticket_id: TicketId, timeout: Timeout = None, peer: OnPeer = None, as_json: AsJson = False
) -> None:
    """Wait for a ticket. Exits 0 when it is done, and 1 when it ends otherwise."""
    ticket_reports.wait_for(ticket_id, inputs.seconds(timeout), as_json, peer)


def _row(ticket: TicketView) -> tuple[object, ...]:
    state, age = ticket_reports.state_of(ticket), output.ago(ticket["created_at"])
    return ticket["id"], state, ticket["attempts"], age, ticket["title"]
