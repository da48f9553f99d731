"""A fact, its grade and its sources."""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from longwatch.clock import rfc3339, utcnow
from longwatch.recall.text import citation
from longwatch.recall.views import FactView

TEXT_LIMIT = 2000

CORRECTION, DECISION, NOTE, DONE, TODO = "correction", "decision", "note", "done", "todo"
REQUEST, FILE, COMMIT, FAILURE = "request", "file", "commit", "failure"
# Each kind's page and its heading.
PAGES = {
    CORRECTION: ("corrections", "Corrections"),
    DECISION: ("decisions", "Decisions"),
    NOTE: ("notes", "Notes"),
    TODO: ("todos", "Open to-dos"),
    FAILURE: ("failures", "Failing commands"),
    DONE: ("done", "Work done"),
    REQUEST: ("requests", "Requests"),
    COMMIT: ("commits", "Commits"),
    FILE: ("files", "Files changed"),
}
ROUTINE = (REQUEST, FILE, COMMIT, FAILURE, TODO)  # the sessions index keeps the older ones

PASSING = timedelta(days=1)  # for which a passing correction is told to agents

_LASTING = re.compile(
    r"(?i)(?:^\W*|[,.;:!] |\b(?:we|you|i|should|must|please|and|but|also|to) )(?:never|always)\b"
    r"(?! mind)|\b(?:from (?:now|here) on|in (?:the )?future|going forward|(?:every|each) time"
    r"|whenever|as a rule|ever|any ?more|remember(?::| that)|we (?:don['\u2019]t|do not) use"
    r"|in this (?:project|repo|repository|codebase)"
    r"|(?:don['\u2019]?t|do not) [^,;]{0,99}again)(?!\w)"
)
_BOUNDED = re.compile(
    r"(?i)\b(?:(?:until|till|while) (?:i|we|the user|tomorrow|lunch|noon|\d+|\w+day)|today|tonight"
    r"|for (?:now|the moment|the time being|this (?:one|task|ticket))|right now|(?<!, )yet"
    r"|this (?:time|once|morning|afternoon|evening|week|session|run))\b"
)


class Grade(StrEnum):
    AUTO = "auto"  # by rule
    SEMI = "semi"  # from a model
    CURATED = "curated"  # from a person


@dataclass(frozen=True)
class Source:
    session_id: str
    event: str
    quote: str

    @property
    def short(self) -> str:
        return citation(self.session_id, self.event)


@dataclass
class Fact:
    kind: str
    text: str
    grade: Grade
    sources: list[Source] = field(default_factory=list)
    added: str | None = None  # these two are days
    reviewed: str | None = None
    by: str | None = None
    replaced_by: str | None = None
    id: str = ""
    said: str | None = None  # the moment of a passing correction
    repeated: str | None = None  # the day on which it was made again

    def __post_init__(self) -> None:
        self.text = flat(self.text)
        self.id = self.id or id_for(self.kind, self.text)

    @property
    def is_a_persons(self) -> bool:
        """They wrote, promoted, reviewed or reworded it, so automation leaves it alone."""
        reworded = self.id != id_for(self.kind, self.text)
        return self.grade is Grade.CURATED or reworded or bool(self.reviewed)

    @property
    def is_passing(self) -> bool:
        """A correction that nothing shows to be meant for good. A model proposes lasting ones."""
        if self.kind != CORRECTION or self.is_a_persons or self.repeated:
            return False
        if any(map(_BOUNDED.search, [self.text, *(source.quote for source in self.sources)])):
            return True
        return self.grade is Grade.AUTO and not _LASTING.search(self.text)

    @property
    def until(self) -> datetime | None:
        """When a passing correction stops being told."""
        try:
            said = datetime.fromisoformat(self.said or self.added or "")
            return said.replace(tzinfo=said.tzinfo or UTC) + PASSING if self.is_passing else None
        except (ValueError, OverflowError):
            return None

    @property
    def is_standing(self) -> bool:
        if self.replaced_by:
            return False
        if self.is_passing:  # a date that lies far ahead is a clock's mistake
            return self.until is not None and timedelta() < self.until - utcnow() < 2 * PASSING
        return self.grade is Grade.CURATED or self.kind == CORRECTION

    def as_json(self) -> FactView:
        return {
            "id": self.id,
            "kind": self.kind,
            "text": self.text,
            "grade": self.grade.value,
            "added": self.added,
            "reviewed": self.reviewed,
            "by": self.by,
            "replaced_by": self.replaced_by,
            "until": rfc3339(self.until),
            "sources": [
                {"session_id": source.session_id, "event": source.event, "quote": source.quote}
                for source in self.sources
            ],
        }


def id_for(kind: str, text: str) -> str:
    said = f"{kind} {flat(text).casefold()}"
    return hashlib.sha256(said.encode(errors="replace")).hexdigest()[:8]


def flat(text: str) -> str:
    return " ".join(text.split())


def holds(text: str, quote: str) -> bool:
    """Word for word, whatever the line breaks."""
    return bool(flat(quote)) and flat(quote) in flat(text)
