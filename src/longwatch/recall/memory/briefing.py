"""Memory as it is told to an agent, or shown on the state page."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from longwatch.errors import BadInput
from longwatch.recall.memory import facts, layout, projects, state
from longwatch.recall.memory.facts import PAGES, Fact
from longwatch.recall.memory.folder import Memory
from longwatch.recall.reach import Reach
from longwatch.recall.sessions import lookup
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.text import citation, event_name, one_line
from longwatch.runtime import Runtime
from longwatch.store.sessions_index import ids_of

STANDING = "Corrections and curated facts"
FOR_WORKERS = 4000  # characters
_CITATIONS = "`longwatch sessions show SESSION#EVENT` opens a source."
# How many of each kind are told.
_MOST = {
    facts.DECISION: 15,
    facts.NOTE: 10,
    facts.TODO: 10,
    facts.FAILURE: 3,
    facts.DONE: 8,
    facts.REQUEST: 8,
    facts.COMMIT: 6,
    facts.FILE: 15,
}
_SO_FAR = {facts.REQUEST: " that were already received, and are not to be begun again"}


def standing(memory: Memory) -> list[str]:
    """Curated facts, then corrections, the newest first."""
    kept = [fact for fact in memory.current() if fact.is_standing]
    return [line(fact) for fact in sorted(kept, key=lambda f: f.grade is not facts.Grade.CURATED)]


def recent(memory: Memory) -> list[str]:
    lines = []
    for kind, most in _MOST.items():
        if found := [fact for fact in memory.current(kind) if not fact.is_standing][:most]:
            lines += [
                f"{PAGES[kind][1]}{_SO_FAR.get(kind, '')}, the latest first:",
                *map(line, found),
            ]
    return lines


def line(fact: Fact) -> str:
    source = fact.sources[0] if fact.sources else None
    when = f"said in passing, {fact.said or fact.added}" if fact.is_passing else fact.added
    notes = ", ".join(filter(None, [fact.grade, when, source.short if source else None]))
    adds = source and (fact.kind == facts.FAILURE or fact.grade is facts.Grade.SEMI)
    quote = f': "{one_line(source.quote, 120)}"' if source and adds else ""
    most = facts.TEXT_LIMIT if fact.is_standing else 600  # an exception may stand at its end
    return f"- {one_line(fact.text, most)} ({notes}{quote})"


def within(lines: Iterable[str], room: int) -> str:
    kept: list[str] = []
    for one in lines:
        if (room := room - len(one) - 1) < 1:
            return "\n".join([*kept, "…"])
        kept.append(one)
    return "\n".join(kept)


def if_readable(project: Path | None) -> Memory | None:
    """A page that cannot be read must stop neither a run nor a reset. Indexing reports it."""
    try:
        return Memory(project) if project else None
    except (OSError, BadInput):
        return None


def for_a_worker(runtime: Runtime, folder: Path) -> str:
    reach = Reach(None if runtime.settings.recall.share else folder.resolve())
    known = list(filter(reach.admits, projects.enabled(runtime)))
    project = projects.holding(known, folder.resolve())
    if not (project and (memory := if_readable(project)) and (lines := standing(memory))):
        return ""
    told = within(lines, FOR_WORKERS)
    if told != "\n".join(lines):
        told += f" There are more: read the pages in {layout.in_use(project)} before you begin."
    return (
        "The user has said the following about this project. Keep to what still applies; where "
        f"your task says otherwise, the task is newer.\n{told}"
    )


def pasteable(db: sqlite3.Connection, memory: Memory, room: int) -> str:
    opening = f"# Brief for {memory.project}\nFrom its earlier sessions. {_CITATIONS}"
    parts = [opening]
    for title, lines in (
        (STANDING, standing(memory)),
        ("Where things stand", _last_sessions(db, memory.project)),
        ("From memory", recent(memory)),
    ):
        if lines and (left := room - len("\n\n".join([*parts, f"## {title}\n"]))) > 200:
            parts.append(f"## {title}\n{within(lines, left)}")
    nothing = "No session of this project is indexed, and it has no memory."
    return "\n\n".join(parts) if len(parts) > 1 else f"# Brief for {memory.project}\n{nothing}"


def rewrite_state(db: sqlite3.Connection, memory: Memory) -> None:
    lines = [*_last_sessions(db, memory.project), *recent(memory)]
    memory.state = state.rewritten(memory.state, lines)


def _last_sessions(db: sqlite3.Connection, project: Path) -> list[str]:
    lines = []
    for position, row in enumerate(lookup.latest(db, Filter(str(project)), 3)):
        where = ", ".join(filter(None, [(row["ended_at"] or "")[:10], row["branch"]]))
        lines.append(f"- {lookup.title(db, row['id'])} ({where}, {row['session_id'][:8]})")
        last = db.execute(
            "SELECT ref, part, text FROM events WHERE id BETWEEN ? AND ? AND kind = 'reply' "
            "AND agent IS NULL ORDER BY id DESC",
            ids_of(row["id"]),
        ).fetchone()
        if last:
            said = one_line(last["text"], 300 if position else 1200)
            cited = citation(row["session_id"], event_name(last["ref"], last["part"]))
            lines.append(f'- Its agent last said, unchecked: "{said}" ({cited})')
    return ["The latest sessions:", *lines] if lines else []
