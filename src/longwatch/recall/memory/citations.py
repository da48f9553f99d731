"""Finds what a citation quotes: which event of its record, and where in that event's text."""

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace

from longwatch.recall.memory.facts import Source, holds
from longwatch.recall.sessions import lookup
from longwatch.store.highlight import Span

_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Quote:
    text: str

    def marks(self, text: str) -> list[Span]:
        """Word for word. If rendering has changed the signs between them, by its words alone."""
        for pieces, gap in ((self.text.split(), r"\s+"), (_WORD.findall(self.text), r"[\W_]*+")):
            if pieces and (found := re.search(gap.join(map(re.escape, pieces)), text)):
                return [found.span()]
        return []

    def best(self, text: str, marks: Sequence[Span]) -> int:
        return marks[0][0] if marks else 0


def pinpointed(db: sqlite3.Connection, source: Source) -> Source:
    """The first release cited a whole record, which in a digest holds several messages."""
    events = lookup.record(db, source.session_id, source.event)
    holding = [lookup.name_of(event) for event in events if holds(event["text"], source.quote)]
    return source if source.event in holding or not holding else replace(source, event=holding[0])
