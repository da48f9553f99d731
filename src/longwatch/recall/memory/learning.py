"""The pass that applies the rules to a project's new events."""

import sqlite3
from pathlib import Path

from longwatch.recall.memory import (
    briefing,
    citations,
    copies,
    feed,
    folder,
    layout,
    masking,
    projects,
    rules,
)
from longwatch.recall.memory.feed import NewEvents
from longwatch.recall.memory.folder import Memory
from longwatch.recall.progress import IndexProgress
from longwatch.recall.sessions import forgotten
from longwatch.runtime import Runtime


def update(
    runtime: Runtime, db: sqlite3.Connection, project: Path, progress: IndexProgress
) -> None:
    """The pages are saved before the cursor moves, and learning a fact twice changes nothing."""
    copies.sync(runtime, project)
    erase(runtime, db, project)
    unseen = feed.unseen(db, project, projects.present(runtime), by=feed.RULES)

    def learn(memory: Memory) -> tuple[int, list[NewEvents]]:
        new, read = 0, list[NewEvents]()
        for gained in unseen:
            if read and progress.is_out_of_time():
                break
            new += _learn(db, memory, gained)
            read.append(gained)
        briefing.rewrite_state(db, memory)
        return new, read

    if unseen:
        new, read = folder.edit(runtime, project, learn)
        feed.advance(db, project, {one.session_id: one.newest for one in read}, by=feed.RULES)
        progress.facts += new
    progress.problems += layout.left_out(layout.in_use(project))


def as_it_would_be(runtime: Runtime, db: sqlite3.Connection, project: Path) -> Memory:
    """For any project, opted in or not. Nothing that it learns is written."""
    by = feed.RULES if project in projects.enabled(runtime) else None
    memory = Memory(project)
    for gained in feed.unseen(db, project, projects.present(runtime), by=by):
        _learn(db, memory, gained)
    return memory


def erase(runtime: Runtime, db: sqlite3.Connection, project: Path) -> int:
    """Takes out what the index has masked or forgotten since. Returns how many facts went.

    It runs once after an upgrade too, and so gives older citations their own message.
    """
    left_out = forgotten.ledger(runtime).read()
    if feed.has_reached(db, project, len(left_out), by=feed.ERASING):
        return 0

    def change(memory: Memory) -> int:
        masking.mask_as_the_index(db, memory.pages.values())
        for fact in memory.facts:
            fact.sources = [citations.pinpointed(db, source) for source in fact.sources]
        removed = memory.forget_sessions(left_out)
        if memory.state:
            briefing.rewrite_state(db, memory)
        return removed

    removed = folder.edit(runtime, project, change)
    feed.advance(db, project, {"": len(left_out)}, by=feed.ERASING)
    return removed


def _learn(db: sqlite3.Connection, memory: Memory, gained: NewEvents) -> int:
    return sum(rules.apply(db, memory, event) for event in gained.events(db))
