"""What one file says of one session. A session's own row is the sum of its spans."""

import sqlite3
from dataclasses import dataclass

from longwatch.claude.lines import Record
from longwatch.store.sessions_index import ids_of


@dataclass(slots=True)
class SessionSpan:
    session: int
    next_id: int  # for the session's next event
    had_events: bool
    subagent_only: bool = True  # the column `aside`
    cwd: str | None = None
    branch: str | None = None
    first_at: str | None = None
    last_at: str | None = None

    @classmethod
    def open(cls, db: sqlite3.Connection, session_id: str, file: int) -> "SessionSpan":
        db.execute("INSERT OR IGNORE INTO sessions (session_id) VALUES (?)", [session_id])
        [[session, newest]] = db.execute(
            "SELECT id, newest FROM sessions WHERE session_id = ?", [session_id]
        )
        known = db.execute(
            "SELECT aside, cwd, branch, first_at, last_at FROM spans "
            "WHERE session = ? AND file = ?",
            (session, file),
        ).fetchone()
        return cls(session, ids_of(session)[0] + newest + 1, bool(newest), *(known or ()))

    def extend(self, record: Record, at: str | None) -> None:
        """A subagent's folder and branch count only until the main agent has given its own."""
        if self.subagent_only and not record.is_sidechain:
            self.subagent_only, self.cwd = False, None
        if self.subagent_only or not record.is_sidechain:
            self.cwd, self.branch = self.cwd or record.cwd, record.git_branch or self.branch
        if at:  # time can run backwards
            self.first_at, self.last_at = min(at, self.first_at or at), max(at, self.last_at or at)

    def save(self, db: sqlite3.Connection, file: int) -> None:
        """Its events must be stored first."""
        db.execute(
            "REPLACE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                self.session,
                file,
                self.subagent_only,
                self.cwd,
                self.branch,
                self.first_at,
                self.last_at,
            ),
        )
        _sum_up(db, self)
        db.execute(
            "UPDATE summaries SET session = ?1 WHERE session = 0 AND file = ?2 "
            "AND EXISTS (SELECT 1 FROM events WHERE session = ?1 AND ref = leaf)",
            (self.session, file),
        )


def _sum_up(db: sqlite3.Connection, span: SessionSpan) -> None:
    """Subagents' replies alone are no session: some versions keep only the answer to "Warmup"."""
    db.execute(
        """UPDATE sessions SET
        project = coalesce(home, (SELECT cwd FROM spans WHERE session = ?1 AND cwd NOT NULL
                                  ORDER BY aside, first_at, file DESC)),
        branch = (SELECT branch FROM spans WHERE session = ?1 AND branch NOT NULL
                  ORDER BY aside, last_at DESC, file DESC),
        started_at = (SELECT min(first_at) FROM spans WHERE session = ?1),
        ended_at = (SELECT max(last_at) FROM spans WHERE session = ?1),
        has_events = EXISTS (SELECT 1 FROM events WHERE id BETWEEN ?2 AND ?3
                             AND (kind IN ('prompt', 'call') OR kind = 'reply' AND agent IS NULL)),
        newest = ?4 - ?2
        WHERE id = ?1""",
        (span.session, *ids_of(span.session), span.next_id - 1),
    )
