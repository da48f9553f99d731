"""The events of a project that a pass over its memory has not yet seen."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from longwatch.claude.events import EventKind
from longwatch.clock import utcnow
from longwatch.recall.memory import projects
from longwatch.recall.memory.facts import Fact, Source, flat, holds
from longwatch.recall.sessions.conventions import CALL_REACH, ECHO
from longwatch.recall.sessions.wording import is_recalled
from longwatch.recall.text import event_name
from longwatch.store.sessions_index import EVENT_BITS, ids_of

RULES, MODEL, ERASING = "rules", "model", "erasing"
# Who sent a prompt: somebody at the keyboard, or through one of these doors.
PEOPLE = (None, "cli", "telegram", "dashboard")

_EVENTS = """SELECT events.*, session_id,
    kind = 'prompt' AND agent IS NULL AND ticket IS NULL AND job IS NULL AS is_typed
    FROM events CROSS JOIN sessions ON sessions.id = session"""


@dataclass(frozen=True)
class NewEvents:
    """What one session has gained: the events after number ``seen``, up to ``newest``."""

    session_id: str
    session: int
    seen: int
    newest: int
    project: Path
    by: str | None  # the pass whose cursor ``seen`` is; with None, nothing counts as seen

    def events(self, db: sqlite3.Connection) -> Iterator[sqlite3.Row]:
        """Its subagents' first, since the agent that waited for them has the last word."""
        first, copied = ids_of(self.session)[0], set() if self.seen else self._copied(db)
        for whose in ("NOT NULL", "IS NULL"):
            found = db.execute(
                f"{_EVENTS} WHERE events.id > ? AND events.id <= ? AND agent {whose} "
                f"AND kind NOT IN ('{ECHO}', 'title')",
                (first + self.seen, first + self.newest),
            )
            yield from (e for e in found if is_evidence(e) and _likeness(e) not in copied)

    def _copied(self, db: sqlite3.Connection) -> set[int]:
        """A fork repeats events that were seen, and would bring back what a person has deleted."""
        found = db.execute(
            f"""SELECT at, text FROM sessions CROSS JOIN cursors CROSS JOIN events
            WHERE started_at = (SELECT started_at FROM sessions WHERE id = ?)
            AND pass = ? AND cursors.project = ? AND cursors.session_id = sessions.session_id
            AND events.id <= (sessions.id << {EVENT_BITS}) + seen
            AND events.id > sessions.id << {EVENT_BITS}""",
            (self.session, self.by, str(self.project)),
        )
        return set(map(_likeness, found))


def _likeness(event: sqlite3.Row) -> int:
    return hash((event["at"], event["text"]))  # a fork may give it a new uuid


def unseen(
    db: sqlite3.Connection, project: Path, others: list[Path], *, by: str | None
) -> list[NewEvents]:
    """The oldest first. A project inside this one that has its own memory keeps its sessions."""
    found = db.execute(
        """SELECT sessions.session_id, id, coalesce(seen, 0), newest, sessions.project
        FROM sessions LEFT JOIN cursors
        ON pass = ?1 AND cursors.project = ?2 AND cursors.session_id = sessions.session_id
        WHERE instr(sessions.project || '/', rtrim(?2, '/') || '/') = 1
        AND newest > coalesce(seen, 0) ORDER BY ended_at, id""",
        (by, str(project)),
    )
    return [
        NewEvents(session_id, session, seen, newest, project, by)
        for session_id, session, seen, newest, cwd in found
        if projects.holding([project, *others], Path(cwd)) == project
    ]


def advance(db: sqlite3.Connection, project: Path, reached: Mapping[str, int], *, by: str) -> None:
    rows = [(by, str(project), *cursor) for cursor in reached.items()]
    db.executemany("REPLACE INTO cursors VALUES (?, ?, ?, ?)", rows)


def has_reached(db: sqlite3.Connection, project: Path, mark: int, *, by: str) -> bool:
    """For a pass that has one cursor for the whole project, under no session's id."""
    query = "SELECT 1 FROM cursors WHERE pass = ? AND project = ? AND seen = ?"
    return bool(db.execute(query, (by, str(project), mark)).fetchone())


def start_over(db: sqlite3.Connection, *, by: str) -> None:
    db.execute("DELETE FROM cursors WHERE pass = ?", [by])


def whole(db: sqlite3.Connection, ids: Iterable[int]) -> Iterator[sqlite3.Row]:
    for event in ids:
        yield from db.execute(f"{_EVENTS} WHERE events.id = ?", [event])


def call_of(db: sqlite3.Connection, result: sqlite3.Row) -> sqlite3.Row | None:
    found = db.execute(
        "SELECT id FROM events WHERE id BETWEEN ? AND ? AND link = ? AND kind = ? ORDER BY id DESC",
        (result["id"] - CALL_REACH, result["id"], result["link"], EventKind.CALL),
    ).fetchone()
    return next(whole(db, found or ()), None)


def is_evidence(event: sqlite3.Row) -> bool:
    """What memory itself returned would otherwise confirm itself."""
    return bool(event["text"]) and not is_recalled(event["label"])


def is_a_persons(event: sqlite3.Row) -> bool:
    return bool(event["is_typed"]) and event["label"] in PEOPLE


def is_resent(db: sqlite3.Connection, prompt: sqlite3.Row, words: str) -> bool:
    """Sending a prompt again before any reply, as after Escape, is not saying it twice."""
    return any(is_a_persons(e) and holds(e["text"], words) for e in whole(db, [prompt["id"] - 1]))


def date(fact: Fact, event: sqlite3.Row) -> None:
    """A passing correction lasts from the moment at which it was said."""
    if fact.is_passing:
        fact.said = f"{(event['at'] or utcnow().isoformat())[:19]}Z"
        fact.added = fact.added or fact.said[:10]


def cite(event: sqlite3.Row, quote: str, most: int = 300) -> Source:
    name = event_name(event["ref"], event["part"])
    return Source(event["session_id"], name, flat(quote)[:most].strip())
