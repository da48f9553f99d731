"""What people and agents can do to a memory. Only a person curates."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from longwatch.access.callers import Caller, Right
from longwatch.clock import utcnow
from longwatch.config.load import suggest
from longwatch.config.text import encodable
from longwatch.errors import BadInput
from longwatch.recall.memory import evidence, facts, feed, folder, projects, proposals
from longwatch.recall.memory.facts import Fact, Grade, Source
from longwatch.recall.memory.folder import Memory
from longwatch.recall.reach import Reach
from longwatch.recall.sessions import lookup
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.views import BrokenCitation, CitationsView
from longwatch.runtime import Runtime
from longwatch.scrub import scrub
from longwatch.store.fts import phrase


def write(kind: str, text: str, *, by: str) -> Fact:
    """As a person. ``add`` stores it."""
    return Fact(_known(kind), _storable(text), Grade.CURATED, added=today(), by=by)


def propose(
    runtime: Runtime,
    db: sqlite3.Connection,
    folders: Sequence[Path],
    kind: str,
    text: str,
    *,
    quote: str,
    caller: Caller,
) -> tuple[Path, Fact]:
    """As an agent: for the first of the projects whose sessions bear it out. ``add`` stores it."""
    caller.require(Right.REMEMBER, "keep a fact")
    reach = Reach.of(caller)
    if not folders:
        raise BadInput(
            "There is no memory to keep it in; the user can run `longwatch memory init`."
        )
    text, why = _storable(text), evidence.NO_QUOTE
    for project in folders:
        for event in _events_that_say(db, reach.narrow(db, Filter(str(project))), quote):
            if not (objection := evidence.objection(_known(kind), text, [(event, quote)])):
                sources = [feed.cite(event, quote)]
                fact = Fact(kind, text, Grade.SEMI, sources, today(), by=caller.name)
                feed.date(fact, event)
                return project, fact
            why = objection if why == evidence.NO_QUOTE else why
    if why == evidence.NO_QUOTE:
        raise BadInput(
            f"No session of {' or '.join(map(str, folders))} holds that quote; copy a sentence "
            "word for word from what the user said or a tool printed."
        )
    raise BadInput(f"The fact was not kept ({why}); keep to the words of its quote.")


def add(runtime: Runtime, project: Path, fact: Fact, *, replaces: str | None = None) -> Fact:
    is_curated = fact.grade is Grade.CURATED

    def change(memory: Memory) -> Fact:
        old = memory.get(replaces) if replaces else None
        if old and old.id == fact.id:
            raise BadInput("A fact cannot replace itself; word the new one differently.")
        if old and not is_curated and not proposals.may_replace(fact, old):
            raise BadInput(f"Only a person may replace fact {old.id}; ask the user.")
        memory.add(fact)
        if not (stored := next((f for f in memory.facts if f.id == fact.id), None)):
            raise BadInput("A person has had that fact forgotten; leave it out.")
        if is_curated:
            stored.grade, stored.by, stored.replaced_by = Grade.CURATED, fact.by, None
        if old:
            if stored.replaced_by not in (None, old.id):
                raise BadInput(
                    f"That fact was replaced by {stored.replaced_by}; replace that one instead."
                )
            # Going back to an earlier fact revives it, or each would hide the other.
            old.replaced_by, stored.replaced_by = stored.id, None
        return stored

    if project not in projects.enabled(runtime) and not is_curated:
        raise BadInput(f"{project} has no memory; a person opts in with `longwatch memory init`.")
    stored = folder.edit(runtime, project, change)
    if project not in projects.enabled(runtime):
        projects.enable(runtime, project)
    return stored


def review(runtime: Runtime, project: Path, fact_id: str, *, by: str, promote: bool) -> Fact:
    def change(memory: Memory) -> Fact:
        fact = memory.get(fact_id)
        fact.reviewed, fact.by = today(), by
        fact.grade = Grade.CURATED if promote else fact.grade
        return fact

    return folder.edit(runtime, project, change)


def forget(runtime: Runtime, project: Path, fact_id: str) -> Fact:
    def change(memory: Memory) -> Fact:
        memory.forget(fact := memory.get(fact_id))
        return fact

    return folder.edit(runtime, project, change)


def verify(db: sqlite3.Connection, memory: Memory) -> CitationsView:
    """Against the index, which outlives the transcripts."""
    broken, checked = list[BrokenCitation](), 0
    for fact in memory.facts:
        checked += len(fact.sources)
        problems = [flaw(db, source) for source in fact.sources]
        if not fact.sources and fact.grade is not Grade.CURATED:
            problems.append("it has no source")
        broken += [{"id": fact.id, "text": fact.text, "problem": p} for p in problems if p]
    return {"facts": len(memory.facts), "citations": checked, "broken": broken}


def flaw(db: sqlite3.Connection, source: Source) -> str | None:
    if not (events := lookup.record(db, source.session_id, source.event)):
        return f"the index has no event {source.short}"
    if not any(facts.holds(event["text"], source.quote) for event in events):
        return f"its quote is not in event {source.short}"
    return None


def today() -> str:
    """In UTC, like the day of a fact that comes from a session."""
    return utcnow().date().isoformat()


def _events_that_say(db: sqlite3.Connection, among: Filter, quote: str) -> Iterator[sqlite3.Row]:
    """A person's words first. A call is the agent's own doing, and proves nothing."""
    condition, values = among.sql()
    found = db.execute(
        "SELECT events.id FROM words CROSS JOIN events ON events.id = words.rowid "
        "CROSS JOIN sessions ON sessions.id = session WHERE words MATCH ? AND kind <> 'call' "
        f"AND {condition} ORDER BY kind = 'reply', kind <> 'prompt', at DESC "
        "LIMIT 50",
        (phrase(quote), *values),
    )
    return feed.whole(db, [event for [event] in found])


def _known(kind: str) -> str:
    if kind not in proposals.KINDS:
        raise BadInput(f"There is no kind {kind!r}; {suggest(kind, proposals.KINDS)}")
    return kind


def _storable(text: str) -> str:
    if not (text := facts.flat(scrub(encodable(text)))):
        raise BadInput("The fact is empty; give a sentence.")
    if len(text) > facts.TEXT_LIMIT:
        raise BadInput(f"The fact is over {facts.TEXT_LIMIT:,} characters; put it in a note.")
    return text
