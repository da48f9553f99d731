"""Stores one transcript's records. None is stored twice, and none of a forgotten session."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Set
from datetime import UTC, datetime

from longwatch.claude import events
from longwatch.claude.events import Event, EventKind
from longwatch.claude.lines import Line, Record
from longwatch.clock import rfc3339
from longwatch.recall.sessions import notices, wording
from longwatch.recall.sessions.conventions import CALL_REACH, ECHO, INLINE
from longwatch.recall.sessions.spans import SessionSpan
from longwatch.recall.sessions.usage import UsageCounter
from longwatch.recall.sessions.words import PendingWords
from longwatch.scrub import scrub
from longwatch.store.sessions_index import ids_of

# An event's session, ref and part; its file and offset; its time and its agent.
Origin = tuple[int, str, int, int, int, str | None, str | None]


class Writer:
    """For one transaction, which ``finish`` completes."""

    def __init__(
        self, db: sqlite3.Connection, file: sqlite3.Row, words: PendingWords, forgotten: Set[str]
    ) -> None:
        self._words, self._forgotten = words, forgotten
        self._db, self._file, self._name = db, file["id"], file["name"]
        # The CLI's own subagents, which compact or warm up. Only their tokens are kept.
        self._noise = bool(file["noise"]) or self._name.startswith("agent-acompact-")
        self._spans: dict[str, SessionSpan] = {}
        self._calls: dict[str | None, tuple[str | None, str | None]] = {}
        self._usage = UsageCounter()
        self._oddities = Counter[str]()
        self._rows: list[tuple[object, ...]] = []
        self._last: dict[int, int] = {}  # of each session, the event that was read last
        self._seen: set[tuple[int, str, int]] = set()
        last = db.execute("SELECT session_id FROM sessions WHERE id = ?", [file["session"]])
        self._session_id: str = (last.fetchone() or [self._name.removesuffix(".jsonl")])[0]
        self.events = 0

    def add(self, lines: list[Line]) -> None:
        self._oddities.update(line.flaw for line in lines if line.flaw)
        records = [found for line in lines for found in line.records]
        said = [list(events.of(record)) for _, record in records]
        kept = [found and list(wording.kept(found)) for found in said]
        for (offset, record), found in zip(records, kept, strict=True):
            self._add(offset, record, found)

    def finish(self) -> None:
        db, file = self._flushed(), self._file
        self._usage.save(db)
        db.executemany(
            "INSERT INTO oddities VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET count = count + excluded.count",
            [(file, *counted) for counted in self._oddities.items()],
        )
        for span in self._spans.values():
            span.save(db, file)
        if self._session_id in self._forgotten:  # so that its records without an id stay its own
            db.execute("INSERT OR IGNORE INTO sessions (session_id) VALUES (?)", [self._session_id])
        db.execute(
            "UPDATE files SET noise = ?, "
            "session = (SELECT id FROM sessions WHERE session_id = ?) WHERE id = ?",
            (self._noise, self._session_id, file),
        )

    def _add(self, offset: int, record: Record, found: list[Event]) -> None:
        if record.type not in events.KNOWN_TYPES:
            self._oddities[f"record of type {str(record.type)[:40]}"] += 1
        if (
            record.leaf_uuid
            and isinstance(record.summary, str)
            and record.leaf_uuid not in self._forgotten
        ):
            self._db.execute(
                "REPLACE INTO summaries (leaf, text, file) VALUES (?, ?, ?)",
                (record.leaf_uuid, scrub(record.summary), self._file),
            )
        self._session_id = record.session_id or self._session_id
        billed = events.billed(record)
        if not (found or billed) or self._session_id in self._forgotten:
            return
        span, at = self._spans.get(self._session_id) or self._open_span(), _moment(record.timestamp)
        span.extend(record, at)
        if billed:
            self._usage.count(span.session, billed, record.uuid or f"{self._name}:{offset}")
        if found and record.is_sidechain and self._name.startswith("agent-"):
            self._noise |= found[0].text == "Warmup"
        if found and not self._noise:
            said = [event for event in found if event.kind is not EventKind.NOTICE]
            ref = _ref_of(record, (said or found)[0])
            agent = (record.agent_id or INLINE) if record.is_sidechain else None
            for part, event in enumerate(said):
                self._store(span, event, (span.session, ref, part, self._file, offset, at, agent))
            if len(said) < len(found):
                text = " ".join(one.text for one in found if one.kind is EventKind.NOTICE)
                after = self._last.get(span.session) or notices.last_event_before(
                    self._flushed(), span.session, self._file, offset
                )
                notices.store(
                    self._db, span.session, ref, after=after, agent=agent, at=at, text=text
                )

    def _store(self, span: SessionSpan, event: Event, origin: Origin) -> None:
        kind, text = str(event.kind), event.text
        if kind == "call":
            self._calls[event.link] = event.label, event.file
        elif kind == "result" and event.link:
            call = self._calls.pop(event.link, None)
            event.label, event.file = call or self._call(span, event)
        if self._is_stored(span, event, origin):
            if kind == "title":  # the last one wins, also when it was used before
                self._flushed().execute(
                    "UPDATE events SET file = ?4, offset = ?5 "
                    "WHERE session = ?1 AND ref = ?2 AND part = ?3",
                    origin[:5],
                )
            return
        if kind == "prompt" and (earlier := self._queued(span, event)):
            kind, event.queued = ECHO, False
            self._db.execute("UPDATE events SET queued = 0 WHERE id = ?", [earlier])
        facts = (kind, event.label, event.link, event.file, +event.failed, +event.queued, text)
        self._rows.append((span.next_id, *origin, *facts, +event.cut))
        self._words.append((span.next_id, kind, event.label, text))
        self._last[span.session] = span.next_id
        span.next_id += 1
        self.events += 1

    def _is_stored(self, span: SessionSpan, event: Event, origin: Origin) -> bool:
        """If so, and its file has been moved or rewritten, it is brought up to date."""
        if (key := origin[:3]) in self._seen:
            return True
        self._seen.add(key)
        query = (
            "SELECT events.id, kind, label, text, gone FROM events CROSS JOIN files "
            "ON files.id = file WHERE events.session = ? AND ref = ? AND part = ?"
        )
        if not (old := span.had_events and self._db.execute(query, key).fetchone()):
            return False
        if old["kind"] != "title":  # which the CLI writes again and again
            self._last[span.session] = old["id"]
        if old["gone"]:
            self.events += 1
            self._db.execute(
                "UPDATE events SET file = ?, offset = ?, at = ?, agent = ?, path = ?, text = ?, "
                "cut = ? WHERE id = ?",
                (*origin[3:], event.file, event.text, event.cut, old["id"]),
            )
            if old["text"] != event.text:
                PendingWords.remove_from(self._db, [old[:4]])
                self._words.append((old["id"], old["kind"], old["label"], event.text))
        return True

    def _flushed(self) -> sqlite3.Connection:
        """Rows go in together, which is three times as quick, so a query must ask for this."""
        self._db.executemany(f"INSERT INTO events VALUES ({', '.join('?' * 16)})", self._rows)
        self._rows.clear()
        return self._db

    def _queued(self, span: SessionSpan, event: Event) -> int | None:
        """The event that already shows this prompt, from when it was put in the CLI's queue."""
        if event.enqueues:
            return None
        found = self._flushed().execute(
            "SELECT min(id) FROM events INDEXED BY queued_prompts "
            "WHERE queued AND session = ? AND text = ?",
            (span.session, event.text),
        )
        earlier: int | None = found.fetchone()[0]
        return earlier

    def _call(self, span: SessionSpan, result: Event) -> tuple[str | None, str | None]:
        first = max(ids_of(span.session)[0], span.next_id - CALL_REACH)
        query = "SELECT label, path FROM events WHERE id BETWEEN ? AND ? AND link = ?"
        these = (first, span.next_id, result.link)
        found = self._flushed().execute(f"{query} ORDER BY id DESC", these).fetchone()
        return (found[0], found[1]) if found else (None, None)

    def _open_span(self) -> SessionSpan:
        span = SessionSpan.open(self._db, self._session_id, self._file)
        return self._spans.setdefault(self._session_id, span)


def _ref_of(record: Record, first: Event) -> str:
    """What a citation names. It stays the same when the file is moved or indexed afresh."""
    if record.uuid:
        return record.uuid
    said = f"{record.type}{record.timestamp}{first.text}"
    return hashlib.sha256(said.encode()).hexdigest()[:16]


def _moment(given: str | float | None) -> str | None:
    if not isinstance(given, str):
        return None
    try:
        moment = datetime.fromisoformat(given)
        if len(given) == 24 and given[23] == "Z":  # already in our form, as nearly all are
            return given
        return rfc3339(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None
