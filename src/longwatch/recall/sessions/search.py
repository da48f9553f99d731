"""Ranks sessions by their best event, and a little by how many more they have."""

import functools
import math
import sqlite3

from longwatch.recall.hits import Hit
from longwatch.recall.sessions import lookup
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.views import MatchView, SessionHit
from longwatch.store.fts import Query, phrase
from longwatch.store.sessions_index import EVENT_BITS, ids_of

# A tool's output holds every word sooner or later, so it must not outrank what was said.
# The second factor doubles the score of a match in a prompt or a reply. Lower is better.
_SCORE = "bm25(words, 3, 2, 0.5) * (1 + (bm25(words, 1, 1, 0) < 0))"
# Whoever types a phrase from memory means the event that has it, however short the others are.
_AS_TYPED = " * iif(words.rowid IN (SELECT rowid FROM words(:wording)), 1000, 1)"


def search(db: sqlite3.Connection, query: Query, narrowed: Filter, limit: int) -> list[Hit]:
    condition, values = narrowed.sql()
    hits: dict[int, Hit] = {}
    for tier, match in enumerate(query.tiers(found=hits)):
        for session, event, matches in _ranked(db, query, tier, match, narrowed):
            if len(hits) >= limit:
                return list(hits.values())
            row = db.execute(
                f"SELECT * FROM sessions WHERE id = ? AND {condition}", (session, *values)
            ).fetchone()
            if row and session not in hits:
                [best] = db.execute("SELECT * FROM events WHERE id = ?", [event])
                shown = _as_json(db, query, row, best, matches)
                hits[session] = Hit(query.lacking(tier, best["text"]), shown)
        if len(hits) >= limit:
            break
    return list(hits.values())


def within(db: sqlite3.Connection, session: int, query: Query) -> list[int]:
    """The ids of a session's events that have all the words, or else of those that have some."""
    for tier, match in enumerate(query.tiers(found=())):
        if found := db.execute(
            "SELECT rowid FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ? "
            f"AND {_confirmed(db, query, tier)} ORDER BY rowid",
            (match, *ids_of(session)),
        ).fetchall():
            return [event for [event] in found]
    return []


def as_match(db: sqlite3.Connection, event: int, query: Query) -> MatchView:
    [row] = db.execute("SELECT * FROM events WHERE id = ?", [event])
    snippet = query.snippet(row["text"])
    return {"event": lookup.name_of(row), "kind": row["kind"], "at": row["at"], "snippet": snippet}


def _confirmed(db: sqlite3.Connection, query: Query, tier: int) -> str:
    """A condition on the table of words."""
    if not query.prefixes:
        return "1"
    db.create_function(f"confirms_{tier}", 1, functools.partial(query.confirms, tier))
    return f"confirms_{tier}((SELECT text FROM events WHERE id = words.rowid))"


def _ranked(
    db: sqlite3.Connection, query: Query, tier: int, match: str, narrowed: Filter
) -> list[tuple[int, int, int]]:
    source, score = "words", _SCORE
    # Two words are mostly keywords, which a tool's output has side by side by chance.
    columns = "{asked replied}: " if query.is_pair else ""
    if query.wording and not tier:
        score += _AS_TYPED
    if narrowed.since or narrowed.until:
        # Without CROSS, the planner may run the search once for every event.
        source += " CROSS JOIN events ON id = words.rowid"
        source += " AND coalesce(at >= :since AND at < :until, 1)"
    found = db.execute(
        # The LIMIT keeps the inner query apart, which bm25 needs.
        f"SELECT event >> {EVENT_BITS}, event, count(*), min(score) FROM "
        f"(SELECT words.rowid AS event, {score} AS score FROM {source} WHERE words MATCH :match "
        f"AND {_confirmed(db, query, tier)} LIMIT -1) GROUP BY 1",
        {
            "match": match,
            "wording": columns + phrase(query.wording),
            "since": narrowed.since or "",
            "until": narrowed.until or "~",
        },
    ).fetchall()
    found.sort(key=lambda row: (row[3] * (1 + math.log(row[2]) / 10), -row[0]))
    return [(session, event, matches) for session, event, matches, _ in found]


def _as_json(
    db: sqlite3.Connection, query: Query, session: sqlite3.Row, event: sqlite3.Row, matches: int
) -> SessionHit:
    shown = lookup.heading(db, session)
    return {
        "source": "sessions",
        "title": shown["summary"],
        "snippet": query.snippet(event["text"]),
        "session_id": shown["session_id"],
        "event": lookup.name_of(event),
        "kind": event["kind"],
        "at": event["at"] or shown["started_at"],
        "project": shown["project"],
        "ticket": shown["ticket"],
        "job": shown["job"],
        "matches": matches,
    }
