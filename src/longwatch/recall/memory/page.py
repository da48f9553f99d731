"""One page of memory: a list of facts. Whatever else a person has put there stays as it is."""

import itertools
import re
from collections.abc import Set
from dataclasses import dataclass, field, replace

from longwatch.config import frontmatter
from longwatch.recall.memory.facts import Fact, Grade, Source, id_for

VERSION = 1

_BULLET = re.compile(r" ?(?:[-*+]|\d+[.)])\s+(\S.*)")
_OURS = re.compile(r"\s+[-*+]\s+(fact|source)\s*:\s*(.*)", re.IGNORECASE)
_SOURCE = re.compile(r'([^\s#]+)#(\S+)\s+["\u201c](.*)["\u201d]')
_WORDS = {
    name: name.replace("_", " ")
    for name in ("added", "said", "repeated", "reviewed", "by", "replaced_by")
}


@dataclass
class Entry:
    fact: Fact
    lines: list[str] = field(default_factory=list)  # as they were read
    as_read: Fact | None = None

    @property
    def is_labelled(self) -> bool:
        """Longwatch wrote it, or has written to it."""
        return any(map(_OURS.match, self.render()))

    @property
    def is_annotated(self) -> bool:
        """A formatter's blank lines, and its wrapping of the fact's text, are no annotation."""
        return any(line.strip() and not _OURS.match(line) for line in self._below_the_text)

    @property
    def _below_the_text(self) -> list[str]:
        lines = self.lines[1:]
        return list(itertools.dropwhile(lambda line: not _BULLET.match(line.strip()), lines))

    @property
    def is_a_persons(self) -> bool:
        return self.fact.is_a_persons or self.is_annotated

    def reword(self, text: str) -> None:
        """Its id follows, so that this does not pass for a person's rewording."""
        fact = self.fact
        if text != fact.text:
            if fact.id == id_for(fact.kind, fact.text):
                fact.id = id_for(fact.kind, text)
            fact.text = text
            self.lines = [f"- {text}", *self._below_the_text]

    def stop_citing(self, sessions: Set[str]) -> bool:
        """Says whether it stands without them."""
        cited = self.fact.sources
        self.fact.sources = [source for source in cited if source.session_id not in sessions]
        return bool(self.fact.sources) or not cited or self.is_a_persons

    def take_over(self, other: "Entry") -> None:
        self.fact, self.lines, self.as_read = other.fact, other.lines, other.as_read

    def render(self) -> list[str]:
        if self.fact == self.as_read:
            return self.lines
        fact = self.fact
        noted = (f"{word} {v}" for name, word in _WORDS.items() if (v := getattr(fact, name)))
        return [
            *([line for line in self.lines if not _OURS.match(line)] or [f"- {fact.text}"]),
            f"  - fact: {', '.join([fact.id, fact.grade, *noted])}",
            *(f'  - source: {s.session_id}#{s.event} "{s.quote}"' for s in fact.sources),
        ]


@dataclass
class Page:
    head: str
    parts: list[str | Entry]

    @classmethod
    def new(cls, title: str) -> "Page":
        return cls(f"---\nversion: {VERSION}\n---\n", ["", f"# {title}", ""])

    @classmethod
    def parse(cls, text: str, kind: str) -> "Page":
        head = found.head if (found := frontmatter.split(text)) else ""
        lines = text[len(head) :].removesuffix("\n").split("\n")
        fences = [n for n, line in enumerate(lines) if line.startswith(("```", "~~~"))]
        # One that is left open would swallow every fact that is added after it.
        paired = set(fences[: len(fences) // 2 * 2])
        groups, fenced = list[str | list[str]](), False
        for n, line in enumerate(lines):
            fenced ^= n in paired
            if not fenced and _BULLET.match(line) and not _OURS.match(line):
                groups.append([line])
            elif not fenced and line[:1].isspace() and line.strip() and (item := _open(groups)):
                item.append(line)
            else:
                groups.append(line)
        return cls(head, [g if isinstance(g, str) else _entry(g, kind) for g in groups])

    @property
    def version(self) -> int:
        found = re.search(r"(?m)^version:\s*(\d{1,9})\s*$", self.head)
        return int(found[1]) if found else VERSION

    @property
    def entries(self) -> list[Entry]:
        return [part for part in self.parts if isinstance(part, Entry)]

    @property
    def facts(self) -> list[Fact]:
        return [entry.fact for entry in self.entries]

    @property
    def paragraphs(self) -> list[str]:
        lines = (part if isinstance(part, str) and part[:1] != "#" else "" for part in self.parts)
        return [text for text in map(str.strip, "\n".join(lines).split("\n\n")) if text]

    def append(self, entry: Entry) -> None:
        if self.parts and isinstance(last := self.parts[-1], str) and last.strip():
            self.parts.append("")
        self.parts.append(entry)

    def insert(self, entry: Entry) -> None:
        """Before the first fact of a later day."""
        for position, part in enumerate(self.parts):
            if isinstance(part, Entry) and (part.fact.added or "") > (entry.fact.added or "~"):
                self.parts.insert(position, entry)
                return
        self.append(entry)

    def remove(self, fact: Fact) -> None:
        self.parts = [p for p in self.parts if isinstance(p, str) or p.fact is not fact]

    def is_annotated(self, fact: Fact) -> bool:
        return any(entry.is_annotated for entry in self.entries if entry.fact is fact)

    def render(self) -> str:
        lines = (line for p in self.parts for line in ([p] if isinstance(p, str) else p.render()))
        return self.head + "\n".join(lines) + "\n"


def _open(groups: list[str | list[str]]) -> list[str] | None:
    """The item that an indented line belongs to. A formatter may have put blank lines between."""
    for back, group in enumerate(reversed(groups)):
        if isinstance(group, list):
            group += [""] * back
            del groups[len(groups) - back :]
            return group
        if group.strip():
            break
    return None


def _entry(lines: list[str], kind: str) -> Entry:
    words, notes, sources = [_BULLET.sub(r"\1", lines[0])], list[str](), []
    for line in lines[1:]:
        if not (ours := _OURS.match(line)):
            words += [] if notes or _BULLET.match(line.strip()) else [line]
        elif ours[1].lower() == "fact":
            notes = [note.strip() for note in ours[2].split(",")]
        elif source := _SOURCE.match(ours[2]):
            sources.append(Source(*source.groups()))
        else:  # so that `verify` reports it
            sources.append(Source("?", "?", ours[2]))
    graded = (Grade(note.lower()) for note in notes if note.lower() in tuple(Grade))
    # Longwatch labels all that it writes, so a bare item is a person's.
    grade = next(graded, Grade.AUTO if notes else Grade.CURATED)
    fact = Fact(kind, " ".join(words), grade, sources, id=notes[0].lower() if notes else "")
    for name, word in _WORDS.items():
        given = (note[len(word) :].strip() for note in notes if note.lower().startswith(f"{word} "))
        setattr(fact, name, next(given, None))
    return Entry(fact, lines, replace(fact, sources=list(sources)))
