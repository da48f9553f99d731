"""The pass that applies the rules to a project's new events."""

import sqlite3
from pathlib import Path

from longwatch.recall.memory import briefing, feed, folder, projects, rules
from longwatch.recall.memory.feed import Stretch
from longwatch.recall.memory.folder import Memory
from longwatch.recall.progress import Progress
from longwatch.runtime import Runtime


def update(runtime: Runtime, db: sqlite3.Connection, project: Path, progress: Progress) -> None:
    """The pages are saved before the cursor moves, and learning a fact twice changes nothing."""
    stretches = feed.unseen(db, project, projects.enabled(runtime), by=feed.RULES)

    def learn(memory: Memory) -> tuple[int, list[Stretch]]:
        new, read = 0, list[Stretch]()
        for stretch in stretches:
            if read and progress.is_out_of_time():
                break
            new += _learn(db, memory, stretch)
            read.append(stretch)
        briefing.rewrite_state(db, memory)
        return new, read

    if stretches:
        new, read = folder.edit(runtime, project, learn)
        feed.advance(db, project, {one.session_id: one.newest for one in read}, by=feed.RULES)
        progress.facts += new


def as_it_would_be(runtime: Runtime, db: sqlite3.Connection, project: Path) -> Memory:
    """For any project, opted in or not. Nothing is written."""
    memory, enabled = Memory(project), projects.enabled(runtime)
    for stretch in feed.unseen(db, project, enabled, by=feed.RULES if project in enabled else None):
        _learn(db, memory, stretch)
    return memory


def _learn(db: sqlite3.Connection, memory: Memory, stretch: Stretch) -> int:
    return sum(rules.apply(db, memory, event) for event in stretch.events(db))
