"""A fact, its grade and its sources."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum

from longwatch.host.files import Json
from longwatch.recall.text import citation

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

    def __post_init__(self) -> None:
        self.text = flat(self.text)
        self.id = self.id or id_for(self.kind, self.text)

    @property
    def is_a_persons(self) -> bool:
        """They wrote, promoted, reviewed or reworded it, so automation leaves it alone."""
        reworded = self.id != id_for(self.kind, self.text)
        return self.grade is Grade.CURATED or reworded or bool(self.reviewed)

    @property
    def is_standing(self) -> bool:
        return not self.replaced_by and (self.grade is Grade.CURATED or self.kind == CORRECTION)

    def as_json(self) -> Json:
        names = ("id", "kind", "text", "grade", "added", "reviewed", "by", "replaced_by")
        shown = {name: getattr(self, name) for name in names} | {"grade": self.grade.value}
        return shown | {"sources": [vars(source) for source in self.sources]}


def id_for(kind: str, text: str) -> str:
    said = f"{kind} {flat(text).casefold()}"
    return hashlib.sha256(said.encode(errors="replace")).hexdigest()[:8]


def flat(text: str) -> str:
    return " ".join(text.split())


def holds(text: str, quote: str) -> bool:
    """Word for word, whatever the line breaks."""
    return bool(flat(quote)) and flat(quote) in flat(text)
