"""The events of a project that a pass over its memory has not yet seen."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from longwatch.claude.events import Kind
from longwatch.recall.memory import projects
from longwatch.recall.memory.facts import Source, flat
from longwatch.recall.sessions.wording import ECHO, is_recalled
from longwatch.store.sessions_index import ids_of

RULES, MODEL = "rules", "model"
# Who sent a prompt: somebody at the keyboard, or through one of these doors.
PEOPLE = (None, "cli", "telegram", "dashboard")

_COLUMNS = """events.*, session_id,
    kind = 'prompt' AND agent IS NULL AND ticket IS NULL AND job IS NULL AS is_typed"""


@dataclass(frozen=True)
class Stretch:
    """What one transcript has gained."""

    name: str
    file: int
    sessions: list[int]
    start: int
    end: int

    def events(self, db: sqlite3.Connection) -> Iterator[sqlite3.Row]:
        for session in self.sessions:
            first, last = ids_of(session)
            seen = (
                self.start
                and db.execute(
                    "SELECT id FROM events WHERE id BETWEEN ? AND ? AND file = ? AND offset < ? "
                    "AND kind <> 'title' ORDER BY id DESC",
                    (first, last, self.file, self.start),
                ).fetchone()
            )
            found = db.execute(
                f"SELECT {_COLUMNS} FROM events CROSS JOIN sessions ON sessions.id = session "
                f"WHERE events.id BETWEEN ? AND ? AND file = ? AND kind NOT IN ('{ECHO}', 'title')",
                (seen[0] + 1 if seen else first, last, self.file),
            )
            yield from (event for event in found if is_evidence(event))


def unseen(
    db: sqlite3.Connection, project: Path, others: list[Path], *, by: str | None
) -> list[Stretch]:
    """The oldest first. A project inside this one that has its own memory keeps its sessions."""
    stretches: dict[int, Stretch] = {}
    for name, file, session, start, end, cwd in db.execute(
        """SELECT files.name, file, sessions.id, coalesce(cursors.offset, 0), files.offset,
        sessions.project
        FROM sessions CROSS JOIN spans ON spans.session = sessions.id
        CROSS JOIN files ON files.id = file
        LEFT JOIN cursors ON pass = ?1 AND cursors.project = ?2 AND cursors.name = files.name
        WHERE instr(sessions.project || '/', rtrim(?2, '/') || '/') = 1 AND NOT noise
        AND files.offset IS NOT cursors.offset
        AND files.id = (SELECT max(id) FROM files AS twins WHERE twins.name = files.name)
        ORDER BY last_at, file""",
        (by, str(project)),
    ):
        if projects.holding([project, *others], Path(cwd)) == project:
            new = Stretch(name, file, [], start if start < end else 0, end)
            stretches.setdefault(file, new).sessions.append(session)
    return list(stretches.values())


def advance(db: sqlite3.Connection, project: Path, reached: Mapping[str, int], *, by: str) -> None:
    rows = [(by, str(project), name, offset) for name, offset in reached.items()]
    db.executemany("REPLACE INTO cursors VALUES (?, ?, ?, ?)", rows)


def whole(db: sqlite3.Connection, ids: Iterable[int]) -> Iterator[sqlite3.Row]:
    joined = f"SELECT {_COLUMNS} FROM events CROSS JOIN sessions ON sessions.id = session"
    for event in ids:
        yield from db.execute(f"{joined} WHERE events.id = ?", [event])


def call_of(db: sqlite3.Connection, result: sqlite3.Row) -> sqlite3.Row | None:
    found = db.execute(
        "SELECT id FROM events WHERE id BETWEEN ? AND ? AND link = ? AND kind = ? ORDER BY id DESC",
        (result["id"] - 500, result["id"], result["link"], Kind.CALL),
    ).fetchone()
    return next(whole(db, found or ()), None)


def is_evidence(event: sqlite3.Row) -> bool:
    """What memory itself returned would otherwise confirm itself."""
    return bool(event["text"]) and not is_recalled(event["label"])


def is_a_persons(event: sqlite3.Row) -> bool:
    return bool(event["is_typed"]) and event["label"] in PEOPLE


def cite(event: sqlite3.Row, quote: str, most: int = 300) -> Source:
    return Source(event["session_id"], event["ref"], flat(quote)[:most].strip())
