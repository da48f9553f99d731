"""What needs a person, and the report, as plain text that suits a phone."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from longwatch.alerts.outbox import ROOM
from longwatch.clock import spoken
from longwatch.overview.views import (
    IncidentView,
    JobTotalsView,
    NeedAction,
    NeedKind,
    NeedView,
    ReportView,
)
from longwatch.recall.text import masked_line
from longwatch.remote import telegram
from longwatch.runtime import Runtime
from longwatch.scrub import scrub
from longwatch.tickets.views import TicketView

MOST_PUSHED = 8
# A phone shows about thirty lines of this width.
WIDTH, MOST_LINES = 60, 22


class ReportSection(NamedTuple):
    heading: str
    lines: list[str]


def commands(need: NeedView) -> dict[str, str]:
    """For each action, the words that follow `longwatch`.

    A key's command is the longer, and is given where there is no other or it guards a grant.
    """
    found = {}
    for action in need["actions"]:
        is_plain = need["key"].startswith("ticket-") and action != NeedAction.ALLOW
        words = (
            f"ticket {action} {need['ticket']}" if is_plain else f"settle {need['key']} {action}"
        )
        found[action] = f"{words} TEXT" if action == NeedAction.ANSWER else words
    return found


def push(runtime: Runtime, found: Sequence[NeedView]) -> tuple[str, Sequence[NeedView]]:
    """One message, and the items that it names."""
    shown, rest = found[:MOST_PUSHED], len(found) - MOST_PUSHED
    room, has_buttons = (ROOM - 200) // len(shown), runtime.settings.telegram.commands
    parts = [_in_full(need, room, has_buttons=has_buttons) for need in shown]
    if len(found) > 1:
        parts.insert(0, f"{len(found):,} things need you.")
    if rest > 0:
        parts.append(f"And {rest:,} more. {_where_to_settle(runtime)}")
    return "\n\n".join(parts), shown


def _where_to_settle(runtime: Runtime) -> str:
    status = "/status" if runtime.settings.telegram.commands else "`longwatch status`"
    return f"Settle what needs you with {status}"


def _in_full(need: NeedView, room: int, *, has_buttons: bool) -> str:
    """What "allow" would grant is given whole, or not at all."""
    heading, allows = masked_line(need["text"], 120), ""
    offered = commands(need)
    if need["allows"]:
        allows = "\n".join(["Allowing it grants:", *need["allows"]])
        if telegram.length(heading + allows) > room - 170 or scrub(allows) != allows:
            allows = "What it asks to be allowed cannot be shown whole here."
            del offered[NeedAction.ALLOW]
    means = "" if has_buttons else f"$ longwatch {next(iter(offered.values()))}"
    left = max(60, room - telegram.length(heading + allows + means) - 5)
    detail = telegram.shortened(scrub(need["detail"]), left)
    return "\n".join(filter(None, [heading, detail, allows, means]))


def report(runtime: Runtime, view: ReportView) -> str:
    """It fits one screen, however much has happened."""
    lines = [heading(runtime, view)]
    for section in fitted(sections(view), MOST_LINES):
        lines += ["", section.heading, *(f"- {masked_line(s, WIDTH)}" for s in section.lines)]
    means = [_where_to_settle(runtime)] if view["needs_you"] else []
    return "\n".join([*lines, "", *means, *closing(view)])


def heading(runtime: Runtime, view: ReportView) -> str:
    since = runtime.local_time(datetime.fromisoformat(view["since"]))
    return f"Report since {since}" + ("" if view["needs_you"] else "\nNothing needs you.")


def sections(view: ReportView) -> list[ReportSection]:
    """Those that have anything in them, each with its count."""
    asking = {need["ticket"] for need in view["needs_you"] if need["kind"] == NeedKind.FAILED}
    to_land = {need["ticket"] for need in view["to_land"]}
    unlanded = [ticket for ticket in view["done"] if ticket["id"] in to_land]
    done = [ticket for ticket in view["done"] if ticket["id"] not in to_land]
    failed = [ticket for ticket in view["failed"] if ticket["id"] not in asking]
    jobs = sorted(view["jobs"], key=lambda job: not job["failed"])
    every = {
        "Needs you": [need["text"] for need in view["needs_you"]],
        "Landed": list(map(_ticket, view["landed"])),
        "Done, not landed": list(map(_ticket, unlanded)),
        "Done": list(map(_ticket, done)),
        "Failed, and dismissed": list(map(_ticket, failed)),
        "Messages for you": [note["text"] for note in view["notes"]],
        "Jobs": list(map(_job, jobs)),
        "Incidents": list(map(incident, view["incidents"])),
        "New corrections, to keep or forget": [
            f"{one['id']} in {Path(one['project']).name}: {one['text']}"
            for one in view["corrections"]
        ],
    }
    return [
        ReportSection(f"{name} ({len(lines):,})", lines) for name, lines in every.items() if lines
    ]


def fitted(found: Sequence[ReportSection], most: int) -> list[ReportSection]:
    """Shares out so many lines. A heading with its gap takes two, and the first section leads."""
    shares, left = [0] * len(found), most - 2 * len(found)
    turns = [0, *range(len(found))] if found else []
    while left > 0 and (hungry := [n for n in turns if shares[n] < len(found[n].lines)]):
        for n in hungry:
            if left > 0 and shares[n] < len(found[n].lines):
                shares[n], left = shares[n] + 1, left - 1
    return [
        ReportSection(
            one.heading + (", the first:" if 0 < share < len(one.lines) else ""), one.lines[:share]
        )
        for one, share in zip(found, shares, strict=True)
    ]


def closing(view: ReportView) -> list[str]:
    lines, waiting = [], view["waiting"]
    if waiting["running"] or waiting["queued"]:
        lines.append(f"Still to do: {waiting['running']:,} running, {waiting['queued']:,} queued.")
    if waiting["why"] and not waiting["running"]:
        lines.append(masked_line(f"The next, {waiting['why']}", 2 * WIDTH))
    costs = dict(view["cost_usd"])
    total = _dollars(costs.pop("total"))
    causes = ", ".join(f"{cause} {_dollars(usd)}" for cause, usd in costs.items() if usd)
    return [*lines, f"Cost: {total} ({causes})" if causes else f"Cost: {total}"]


def incident(one: IncidentView) -> str:
    """Whether it is over comes first, since the rest is worded as it was at the time."""
    times = f", {one['count']:,} times" if one["count"] > 1 else ""
    if not one["ended_at"]:
        return f"Still so: {one['text']}"
    lasted = datetime.fromisoformat(one["ended_at"]) - datetime.fromisoformat(one["at"])
    if times or not lasted:
        return f"Over{times}: {one['text']}"
    return f"Over after {spoken(lasted)}: {one['text']}"


def _ticket(ticket: TicketView) -> str:
    """A summary may claim what a refused call was to do."""
    refused = "(a call was refused) " if ticket["refused"] else ""
    return f"#{ticket['id']} {refused}{ticket['title']}"


def _job(job: JobTotalsView) -> str:
    counts = {"failed": job["failed"], "done": job["done"]}
    return f"{job['job']}: " + ", ".join(f"{n:,} {state}" for state, n in counts.items() if n)


def _dollars(usd: float) -> str:
    return "under $0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"
