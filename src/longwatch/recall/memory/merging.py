"""Joins two versions of a memory, fact by fact, without bringing back what was removed."""

import hashlib
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass

from longwatch.recall.memory import layout, masking, state
from longwatch.recall.memory.facts import ROUTINE, Grade
from longwatch.recall.memory.layout import FORGOTTEN, STATE, Texts
from longwatch.recall.memory.page import Entry, Page

_CONFLICT = re.compile(r"(?m)^(?:[<>|]{7} .*|={7})\n")  # git's marks; both sides are merged


def digests(texts: Texts) -> dict[str, bool]:
    """One for each fact as it stands, and each other line; and whether it is a routine fact."""
    return {
        _digest(part): isinstance(part, Entry)
        and part.fact.kind in ROUTINE
        and part.fact.grade is Grade.AUTO
        for name, text in texts.items()
        for part in _parts(name, text)
    }


def fact_ids(texts: Texts) -> set[str]:
    parts = (part for name, text in texts.items() for part in _parts(name, text))
    return {part.fact.id for part in parts if isinstance(part, Entry)}


def without_lines(name: str, text: str, lines: Set[str]) -> str:
    """Takes out each fact all of whose lines are among these."""
    page = Page.parse(text, layout.kind_of(name))
    gone = [e.fact for e in page.entries if all(line.rstrip() in lines for line in e.lines)]
    for fact in gone:
        page.remove(fact)
    return page.render() if gone else text


@dataclass(frozen=True)
class Merge:
    removed: Set[str]  # digests of what was once ours
    forgotten_sessions: Set[str]
    may_be_newer: bool  # so a person's wording there, which we never had, replaces ours

    def of(self, ours: Texts, theirs: Texts) -> Texts:
        theirs = {name: _CONFLICT.sub("", text) for name, text in theirs.items()}
        known, texts = digests(ours).keys() | self.removed, dict(ours)
        for name in theirs.keys() & {STATE, FORGOTTEN}:
            new = [line for line in _parts(name, theirs[name]) if _digest(line) not in known]
            if name == STATE and name not in ours:
                texts[name] = state.masked(theirs[name])
            elif new:
                lines = [*ours.get(name, "").splitlines(), *map(str, new)]
                texts[name] = "".join(f"{line}\n" for line in lines)
        pages = {n: Page.parse(t, layout.kind_of(n)) for n, t in ours.items() if layout.is_page(n)}
        before = {name: page.render() for name, page in pages.items()}
        forgotten = set(texts.get(FORGOTTEN, "").split())
        for name in filter(layout.is_page, theirs):
            self._page(pages, name, theirs[name], known, forgotten)
        for page in pages.values():
            for fact in page.facts:
                if fact.id in forgotten and not fact.is_a_persons:
                    page.remove(fact)
        return texts | {n: p.render() for n, p in pages.items() if p.render() != before.get(n)}

    def _page(
        self, pages: dict[str, Page], name: str, text: str, known: Set[str], forgotten: Set[str]
    ) -> None:
        theirs = Page.parse(text, layout.kind_of(name))
        by_id = {entry.fact.id: entry for page in pages.values() for entry in page.entries}
        new = [e for e in theirs.entries if self._is_new(e, known) and e.fact.id not in forgotten]
        for entry in new:
            if (old := by_id.get(entry.fact.id)) and self._replaces(entry, old):
                old.take_over(entry)
        new = [entry for entry in new if entry.fact.id not in by_id]
        if name not in pages:
            kept = set(map(id, new))
            theirs.parts = [p for p in theirs.parts if isinstance(p, str) or id(p) in kept]
            pages[name] = theirs
            return
        for entry in new:
            pages[name].insert(entry)
        prose = (part for part in theirs.parts if isinstance(part, str) and part.strip())
        if lines := [line for line in prose if _digest(line) not in known]:
            pages[name].parts += ["", *lines]

    def _is_new(self, entry: Entry, known: Set[str]) -> bool:
        if _digest(entry) in known:
            return False
        masking.mask(entry)
        return entry.stop_citing(self.forgotten_sessions) and _digest(entry) not in known

    def _replaces(self, new: Entry, old: Entry) -> bool:
        if old.is_a_persons:
            return new.is_a_persons and self.may_be_newer
        return new.is_a_persons or bool(new.fact.replaced_by or new.fact.repeated)


def _parts(name: str, text: str) -> Iterator[str | Entry]:
    if name == STATE:
        yield from state.persons_lines(text)
    elif name == FORGOTTEN:
        yield from text.split()
    else:
        parts = Page.parse(text, layout.kind_of(name)).parts
        yield from (part for part in parts if isinstance(part, Entry) or part.strip())


def _digest(part: str | Entry) -> str:
    text = part if isinstance(part, str) else "".join(part.render())
    return hashlib.sha256("".join(text.split()).encode(errors="replace")).hexdigest()[:12]
