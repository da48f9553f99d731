"""Questions that span sessions, vaults and memory. Every door asks them here."""

import itertools
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from longwatch.clock import utcnow
from longwatch.config.load import suggest
from longwatch.errors import BadInput, LongwatchError, NotFound
from longwatch.host.files import Json
from longwatch.recall import hits, indexing
from longwatch.recall.hits import Hit
from longwatch.recall.memory import projects
from longwatch.recall.memory import search as facts
from longwatch.recall.memory.facts import ROUTINE, Grade
from longwatch.recall.memory.folder import Memory
from longwatch.recall.sessions import search as sessions
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.vaults import graph, lookup, places
from longwatch.recall.vaults.note import folded, stem_of
from longwatch.recall.vaults.places import Vault
from longwatch.runtime import Runtime
from longwatch.store.fts import Query

SESSIONS, VAULT, MEMORY = SOURCES = ("sessions", "vault", "memory")


@dataclass
class Finder:
    runtime: Runtime
    problems: list[str] = field(default_factory=list)  # with a vault that was left out

    def search(self, text: str, sources: Sequence[str], narrowed: Filter, limit: int) -> list[Hit]:
        query, found = Query.parse(text), list[list[Hit]]()
        if MEMORY in sources:
            memories = (Memory(p) for p in projects.enabled(self.runtime) if narrowed.admits(p))
            found.append(facts.search(memories, query, limit))
        if VAULT in sources:
            each = [lookup.search(db, vault, query, limit) for vault, db in self._vaults()]
            found.append(hits.merged(each, limit))
        if SESSIONS in sources:
            with indexing.sessions(self.runtime).read() as db:
                found.append(sessions.search(db, query, narrowed, limit))
        return hits.merged(found, limit)

    def note(
        self, path: str, name: str | None, *, depth: int, edge: str | None, limit: int
    ) -> Json:
        """A note with its neighbours. ``path`` may be written as a link would be."""
        wanted = path.encode(errors="replace").decode().strip().strip("[]")
        unwritten: Json = {}
        for vault, db in self._vaults(name):
            inside = wanted.removeprefix(f"{vault.root}/")
            row = lookup.get(db, inside) or lookup.get(db, graph.resolve(db, inside) or "")
            start = row["path"] if row else inside
            near = graph.neighbours(db, start, depth=depth, edge=edge)
            found = list(itertools.islice(near, limit + 1))
            around = {"neighbors": found[:limit], "more": len(found) > limit}
            if row:
                whole = {"properties": lookup.properties(row), "text": row["body"]}
                return lookup.heading(vault, row) | whole | around
            if found and not unwritten:
                unwritten = {"title": stem_of(inside), "path": inside, "vault": vault.name}
                unwritten |= {"missing": True, "properties": {}, "text": "", **around}
        if not unwritten:
            raise NotFound(f"No vault has a note {path!r}, or a link to it; search for its words.")
        return unwritten

    def having(self, wanted: Mapping[str, str], limit: int) -> Json:
        given = {folded(k): v.encode(errors="replace").decode() for k, v in wanted.items()}
        found, total = [], 0
        for vault, db in self._vaults():
            for row in lookup.having(db, given):
                found += [lookup.heading(vault, row)] if (total := total + 1) <= limit else []
        return {"total": total, "notes": found}

    def stale(self, after: timedelta, limit: int) -> Json:
        """The longest unreviewed first."""
        cutoff, found, total = (utcnow() - after).date().isoformat(), list[Json](), 0
        for item in itertools.chain(*map(_facts_upkeep, projects.enabled(self.runtime))):
            total += 1
            found += [item] if item["last_reviewed"] < cutoff else []
        for vault, db in self._vaults():
            for row in lookup.having(db, {}):
                owner, day = lookup.upkeep(row)
                item = {"path": row["path"], "vault": vault.name, "owner": owner}
                total += 1
                found += [item | {"last_reviewed": day}] if day < cutoff else []
        found.sort(key=lambda item: item["last_reviewed"])
        return {"checked": total, "stale": len(found), "oldest": found[:limit]}

    def _vaults(self, name: str | None = None) -> Iterator[tuple[Vault, sqlite3.Connection]]:
        known = places.vaults(self.runtime)
        if name and name not in (names := [vault.name for vault in known]):
            hint = suggest(name, names) if names else "add one under [[recall.vaults]]."
            raise BadInput(f"There is no vault {name!r}; {hint}")
        for vault in (vault for vault in known if name in (None, "", vault.name)):
            try:
                with vault.index.read() as db:
                    yield vault, db
            except LongwatchError as error:
                self.problems.append(str(error))


def _facts_upkeep(project: Path) -> Iterator[Json]:
    for fact in (memory := Memory(project)).current():
        if fact.grade is not Grade.AUTO or fact.kind not in ROUTINE:
            yield {
                "id": fact.id,
                "text": fact.text[:200],
                "grade": fact.grade.value,
                "project": str(project),
                "owner": fact.by,
                "last_reviewed": fact.reviewed or fact.added or memory.changed_on(fact),
            }
