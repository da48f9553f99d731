"""Memory as it is told to an agent, or shown on the state page."""

import hashlib
import re
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from longwatch.recall.memory import facts, projects
from longwatch.recall.memory.facts import PAGES, Fact
from longwatch.recall.memory.folder import Memory
from longwatch.recall.memory.page import VERSION
from longwatch.recall.sessions import lookup
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.text import citation, one_line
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
_BEGIN = "<!-- Longwatch rewrites what follows ({}); write above or below it. -->\n"
_END = "<!-- End of what Longwatch rewrites. -->\n"
_OURS = re.compile(
    re.escape(_BEGIN).replace(r"\{\}", r"(\w*)") + "(.*?)" + re.escape(_END), re.DOTALL
)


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
    notes = ", ".join(filter(None, [fact.grade, fact.added, source.short if source else None]))
    adds = source and (fact.kind == facts.FAILURE or fact.grade is facts.Grade.SEMI)
    quote = f': "{one_line(source.quote, 120)}"' if source and adds else ""
    return f"- {one_line(fact.text, 600)} ({notes}{quote})"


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
    except OSError:
        return None


def for_a_worker(runtime: Runtime, folder: Path) -> str:
    project = projects.holding(projects.enabled(runtime), folder.resolve())
    if not (lines := standing(memory) if (memory := if_readable(project)) else []):
        return ""
    return (
        "The user has said the following about this project. Keep to what still applies; where "
        f"your task says otherwise, the task is newer.\n{within(lines, FOR_WORKERS)}"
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
    """If a person has written inside our part, that version of it is kept, as theirs."""
    lines = [*_last_sessions(db, memory.project), *recent(memory)]
    body = "".join(f"{one}\n" if one[0] == "-" else f"\n{one}\n\n" for one in lines) + "\n"
    body = body.replace("<!--", "&lt;!--")  # it would hide the rest of the page
    ours = _BEGIN.format(_digest(body)) + body + _END
    if found := _OURS.search(memory.state):
        theirs = "" if found[1] == _digest(found[2]) else f"## Edited by hand\n{found[2]}"
        memory.state = memory.state[: found.start()] + ours + theirs + memory.state[found.end() :]
    elif lines:
        opening = memory.state or f"---\nversion: {VERSION}\n---\n\n# State\n"
        memory.state = f"{re.sub(r'<!-- Longwatch rewrites.*', '', opening)}\n{ours}"


def _last_sessions(db: sqlite3.Connection, project: Path) -> list[str]:
    lines = []
    for place, row in enumerate(lookup.latest(db, Filter(str(project)), 3)):
        where = ", ".join(filter(None, [(row["ended_at"] or "")[:10], row["branch"]]))
        lines.append(f"- {lookup.title(db, row['id'])} ({where}, {row['session_id'][:8]})")
        last = db.execute(
            "SELECT ref, text FROM events WHERE id BETWEEN ? AND ? AND kind = 'reply' "
            "AND agent IS NULL ORDER BY id DESC",
            ids_of(row["id"]),
        ).fetchone()
        if last:
            said = one_line(last["text"], 300 if place else 1200)
            cited = citation(row["session_id"], last["ref"])
            lines.append(f'- Its agent last said, unchecked: "{said}" ({cited})')
    return ["The latest sessions:", *lines] if lines else []


def _digest(text: str) -> str:
    """Blind to white space, which editors change by themselves."""
    return hashlib.sha256("".join(text.split()).encode(errors="replace")).hexdigest()[:8]
