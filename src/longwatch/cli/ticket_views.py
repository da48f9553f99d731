"""A ticket and its log, laid out for reading."""

import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from longwatch import runtime
from longwatch.claude import stream
from longwatch.cli import output
from longwatch.clock import spoken, utcnow
from longwatch.host.files import Follower, Json
from longwatch.runtime import Runtime
from longwatch.store.runs import Run
from longwatch.tickets import lookup, states

OUTPUT_LINES = 8  # of a tool's result


class Entry(NamedTuple):
    run: int
    kind: str  # heading, says, calls, output, error or raw
    text: str


def show(ticket: Json) -> None:
    is_command = not ticket["session_id"]
    retry_at = ticket["not_before"] and datetime.fromisoformat(ticket["not_before"])
    output.say(f"Ticket {ticket['id']}: {ticket['title']}\n")
    output.facts(
        [
            ("State", ticket["state"]),
            ("Next try", retry_at and runtime.current().local_time(retry_at)),
            ("Reason", ticket["reason"]),
            ("Summary", None if is_command else ticket["summary"]),
            ("Folder", ticket["workdir"]),
            ("Profile", ticket["profile"]),
            ("Priority", ticket["priority"] or None),
            ("Filed", f"{output.ago(ticket['created_at'])} ago by {ticket['caller']}"),
            ("Key", ticket["key"]),
            ("Branch", ticket["branch"]),
            ("Commits", " ".join(commit[:8] for commit in ticket["commits"])),
            ("Cost", ticket["cost_usd"] and f"${ticket['cost_usd']:.4f}"),
            ("Session", ticket["session_id"]),
            *((f"Run {n}", _run(run)) for n, run in enumerate(ticket["runs"], start=1)),
            ("Body", _shortened(ticket["body"], 20)),
            ("Output", _shortened(ticket["result"] or "", 20) if is_command else None),
        ]
    )


def log(current: Runtime, ticket_id: int, *, follow: bool, raw: bool) -> Iterator[Entry]:
    readers: dict[int, Iterator[list[Entry]]] = {}
    while True:
        with current.board.read() as db:
            is_open = lookup.get(db, ticket_id).state in states.OPEN
            runs = lookup.runs_of(db, ticket_id)
        for number, run in enumerate(runs, start=1):
            reader = readers.setdefault(run.id, _read(current, run, number, raw=raw))
            yield from next(reader, [])
        if not follow or (not is_open and all(run.ended_at for run in runs)):
            return
        time.sleep(0.2)


def print_log(entries: Iterable[Entry]) -> None:
    empty = True
    for _, kind, text in entries:
        empty = False
        if kind == "heading":
            output.say(f"── {text}", dim=True)
        elif kind in ("says", "calls"):
            output.say(
                "● " + text.replace("\n", "\n  "), colour="cyan" if kind == "calls" else None
            )
        elif kind == "raw":
            output.say(text)
        elif text.strip():
            shown = "    " + _shortened(text, OUTPUT_LINES).replace("\n", "\n    ")
            output.say(shown, colour="red" if kind == "error" else None, dim=kind != "error")
    if empty:
        output.aside("It has not run yet.")


def _read(current: Runtime, run: Run, number: int, *, raw: bool) -> Iterator[list[Entry]]:
    """Each step gives what the run has added since the last."""
    folder = lookup.folder_of(current, run)
    out, errors = Follower(folder.output), Follower(folder.errors)
    fresh = [] if raw else [("heading", f"Run {number}, {current.local_time(run.started_at)}")]
    while True:
        with current.board.read() as db:
            run = db.get_one(Run, run.id)
        ended = run.ended_at is not None
        for line in out.lines(final=ended):
            fresh += stream.narrate(line) if run.session_id and not raw else [("raw", line)]
        fresh += [("raw", line) for line in errors.lines(final=ended)]
        if ended and run.outcome and not raw:
            words = run.outcome.replace("_", " ").capitalize()
            fresh.append(("heading", f"{words}. {run.reason or ''}".strip()))
        yield [Entry(number, *pair) for pair in fresh]
        if ended:
            return
        fresh = []


def _run(run: Json) -> str:
    began = datetime.fromisoformat(run["started_at"])
    lasted = spoken(
        (datetime.fromisoformat(run["ended_at"]) if run["ended_at"] else utcnow()) - began
    )
    outcome = (run["outcome"] or "running").replace("_", " ")
    return f"{outcome}, {lasted}" + (f": {run['reason']}" if run["reason"] else "")


def _shortened(text: str, most: int) -> str:
    lines = [line if len(line) <= 300 else line[:299] + "…" for line in text.strip().split("\n")]
    more = [f"… {len(lines) - most} more lines"] if len(lines) > most else []
    return "\n".join(lines[:most] + more)
