"""sessions list, show, forget and stats."""

from pathlib import Path
from typing import Annotated

import typer

from longwatch import runtime
from longwatch.cli import excerpts, inputs, output, progress
from longwatch.cli.output import AsJson, InProject, Limit, OnPeer, Since, Until
from longwatch.overview import peers
from longwatch.recall import forgetting
from longwatch.recall.finding import Finder, Wanted
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.text import citation, names, one_line
from longwatch.recall.views import EventView, SessionHeading, SessionView
from longwatch.store.fts import Query

commands = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="Claude Code's sessions, as they are indexed.")
commands.add_typer(group, name="sessions")

_WHO = {
    "prompt": "user",
    "command": "user",
    "reply": "agent",
    "summary": "summary",
    "title": "title",
}


@group.command("list")
def list_sessions(
    project: InProject = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List sessions, the latest last."""
    narrowed = Filter.of(runtime.current(), project, since, until)
    progress.catch_up()
    limit = limit or (None if as_json else output.SCREENFUL)
    found = _finder().latest(narrowed, limit, whole=as_json)[::-1]
    if as_json:
        output.emit(found)
    elif found:
        cells = [
            (s["session_id"][:8], output.day(s["ended_at"]), _folder(s), s["summary"])
            for s in found
        ]
        output.table(("SESSION", "LAST ACTIVE", "PROJECT", "ABOUT"), cells)
        if len(found) == limit and _finder().latest(narrowed, 1, after=limit):
            output.say(f"These are the latest {limit}; `--limit` shows more.", dim=True)
    else:
        output.say("No sessions were found.")


@group.command()
def show(
    cited: Annotated[
        str, typer.Argument(metavar="ID", help="A session's id or its beginning, or SESSION#EVENT.")
    ],
    whole: Annotated[bool, typer.Option("--events", help="All that was said and done.")] = False,
    find: Annotated[
        str | None, typer.Option(metavar="WORDS", help="The places in it that have these.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many places.")] = Wanted.limit,
    after: Annotated[int, typer.Option(min=0, help="How many places to pass by.")] = 0,
    peer: OnPeer = None,
    as_json: AsJson = False,
) -> None:
    """Show a session, or the conversation around one of its events."""
    session_id, _, ref = cited.partition("#")
    wanted = Wanted(ref or None, whole, find, limit, after)
    if peer:
        shown = peers.session(runtime.current(), peer, session_id, wanted, caller=inputs.caller())
    else:
        progress.catch_up()
        shown = _finder().session(session_id, wanted)
    if as_json:
        output.emit(shown)
        return
    _describe(shown, in_full="events" not in shown and find is None)
    for event in shown.get("events", ()):
        _show_event(event, is_chosen=names(ref, event["event"]))
    if find is not None:
        _show_matches(shown, Query.parse(find), after)


@group.command()
def forget(
    session_id: Annotated[
        str, typer.Argument(metavar="ID", help="A session's id or its beginning.")
    ],
    as_json: AsJson = False,
) -> None:
    """Take a session out of the index and of memory, for good."""
    progress.catch_up()
    done = forgetting.forget_session(runtime.current(), session_id)
    if as_json:
        output.emit(done)
        return
    output.say(
        f"Session {done['session_id']} is forgotten. "
        f"Events removed: {done['events']:,}. Facts removed: {done['facts']:,}."
    )
    for fork in done["forks"]:
        output.say(f"A fork has a copy of it; `{output.command(f'sessions forget {fork}')}`.")
    for path in done["transcripts"]:
        output.say(f"Claude Code's transcript is yours to delete: {path}")


@group.command()
def stats(
    project: InProject = None, since: Since = None, until: Until = None, as_json: AsJson = False
) -> None:
    """Count sessions and tokens."""
    narrowed = Filter.of(runtime.current(), project, since, until)
    progress.catch_up()
    found = _finder().stats(narrowed)
    if as_json:
        output.emit(found)
        return
    span = (
        found["first_at"] and f"{output.day(found['first_at'])} to {output.day(found['last_at'])}"
    )
    output.facts(
        [
            ("Sessions", f"{found['sessions']:,}"),
            ("Projects", f"{found['projects']:,}"),
            ("From", span),
            ("Tokens", _tokens(found["tokens"])),
            (
                "Passed over",
                "\n".join(f"{n:,} × {what}" for what, n in found["passed_over"].items()),
            ),
        ]
    )


def _finder() -> Finder:
    return Finder(runtime.current(), inputs.caller())


def _describe(shown: SessionView, *, in_full: bool) -> None:
    output.say(shown["summary"], colour="cyan")
    rows = [(name.capitalize(), shown[name]) for name in ("project", "branch", "ticket", "job")]
    rows += [("Time", f"{output.day(shown['started_at'])} to {output.day(shown['ended_at'])}")]
    details = [
        ("Tokens", _tokens(shown["tokens"])),
        ("Tools", ", ".join(f"{name} {count}" for name, count in shown["tool_calls"].items())),
        ("Files", "\n".join(shown["key_files"][:10])),
        ("Requests", "\n".join(f"- {one_line(r, 84)}" for r in shown["user_requests"])),
        ("Transcript", shown["transcript"] or "deleted; `--events` shows what the index keeps"),
    ]
    output.facts([("Session", shown["session_id"]), *rows, *(details if in_full else [])])


def _show_matches(shown: SessionView, query: Query, after: int) -> None:
    count, end = shown["matches"], after + len(shown["found"])
    for position, match in enumerate(shown["found"], after + 1):
        cited = citation(shown["session_id"], match["event"])
        who = _WHO.get(match["kind"], match["kind"])
        place = f"{position} of {count:,}  {cited}  {who}  {output.day(match['at'])}"
        output.say(f"\n{place}", colour="cyan")
        excerpts.show(match["snippet"], query)
    if not count:
        output.say("\nNothing in this session has those words.")
    elif end < count:
        output.say(f"\nThere are more; `--after {end}` shows the next.")


def _show_event(event: EventView, *, is_chosen: bool) -> None:
    if event["kind"] == "notice":
        output.say(f"\n{event['text']}", dim=True)
        return
    is_tool = event["kind"] not in _WHO
    ending = "failed" if event.get("failed") else "gave" if event["kind"] == "result" else "call"
    who = f"{event.get('label', 'tool')} {ending}" if is_tool else _WHO[event["kind"]]
    mark = "▶ " if is_chosen else ""
    subagent = " (subagent)" if "agent" in event else ""
    output.say(
        f"\n{mark}{who}{subagent}  {output.day(event['at'])}",
        colour="yellow" if is_chosen else "cyan",
    )
    text = event["text"] if is_chosen or not is_tool else output.shortened(event["text"], 6)
    output.say(text, dim=is_tool and not is_chosen)
    if event.get("cut"):
        output.say("(The index keeps only a part of this.)", dim=True)


def _tokens(counts: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def _folder(shown: SessionHeading) -> str:
    return Path(shown["project"] or "").name[:24]
