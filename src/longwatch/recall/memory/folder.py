"""A project's memory folder. It is read afresh each time, since a person may have edited it."""

from collections.abc import Callable, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from longwatch.errors import BadInput, LongwatchError, NotFound
from longwatch.recall.memory import copies, layout
from longwatch.recall.memory.facts import CORRECTION, PAGES, ROUTINE, Fact, Grade
from longwatch.recall.memory.layout import FORGOTTEN, STATE, Texts, kind_of
from longwatch.recall.memory.page import VERSION, Entry, Page
from longwatch.runtime import Runtime

T = TypeVar("T")

MOST_ROUTINE = 100  # facts of each routine kind, and passing corrections


class Memory:
    def __init__(self, project: Path) -> None:
        layout.refuse_links(project)
        self.project, self.path = project, layout.in_use(project)
        self.as_read = layout.read(self.path)
        self.state = self.as_read.get(STATE, "")
        self._forgotten = self.as_read.get(FORGOTTEN, "").split()
        self.pages = {
            name: Page.parse(text, kind_of(name))
            for name, text in self.as_read.items()
            if layout.is_page(name)
        }
        self._by_id = {fact.id: fact for fact in self.facts}  # a person may move one to any page
        self._before = self._texts()

    @property
    def facts(self) -> list[Fact]:
        return [fact for page in self.pages.values() for fact in page.facts]

    def current(self, *kinds: str) -> list[Fact]:
        """The newest first."""
        pages = (p for n, p in self.pages.items() if not kinds or kind_of(n) in kinds)
        return [fact for page in pages for fact in page.facts if not fact.replaced_by][::-1]

    def get(self, fact_id: str) -> Fact:
        start = fact_id.strip().lower()
        found = {fact.id: fact for fact in self.facts if start and fact.id.startswith(start)}
        if len(found) > 1:
            raise BadInput(f"Several facts begin with {start!r}; give more of the id.")
        if not found:
            raise NotFound(
                f"There is no fact {fact_id!r} in {self.path}; `longwatch memory list` shows them."
            )
        return found.popitem()[1]

    def add(self, fact: Fact) -> bool:
        """Says whether it is new. One that is learnt again moves to the end, cited anew."""
        if fact.id in self._forgotten:
            if fact.grade is not Grade.CURATED:
                return False
            self._forgotten.remove(fact.id)
        name, title = PAGES[fact.kind]
        page = self.pages.get(f"{name}.md") or self.pages.setdefault(f"{name}.md", Page.new(title))
        known = self._by_id.get(fact.id)
        if known and fact.kind == CORRECTION and fact.grade is known.grade is Grade.AUTO:
            again = fact.added if known.is_passing and _is_said_again(known, fact) else None
            fact.repeated = known.repeated = known.repeated or again
        is_outdated = known and not known.replaced_by and known.grade is fact.grade
        if not known or (is_outdated and self.drop(known)):
            page.append(Entry(fact))
            self._by_id[fact.id] = fact
        if _is_routine(fact):
            for old in list(filter(_is_routine, page.facts))[:-MOST_ROUTINE]:
                self.drop(old)
        return not known

    def drop(self, fact: Fact) -> bool:
        """For automation, which may not take away what a person has touched."""
        if fact.is_a_persons or self.pages[self.page_of(fact)].is_annotated(fact):
            return False
        self._remove(fact)
        return True

    def forget(self, fact: Fact) -> None:
        """It is not learnt again, either."""
        self._remove(fact)
        self._forgotten.append(fact.id)

    def forget_sessions(self, sessions: Set[str]) -> int:
        """Their quotes go, and the facts that rest on nothing else. Returns how many those are."""
        entries = (entry for page in self.pages.values() for entry in page.entries)
        baseless = [entry.fact for entry in entries if not entry.stop_citing(sessions)]
        for fact in baseless:
            self._remove(fact)
        return len(baseless)

    def page_of(self, fact: Fact) -> str:
        likely = (name for name in self.pages if kind_of(name) == fact.kind)
        return next(name for name in likely if any(f is fact for f in self.pages[name].facts))

    def changed_on(self, fact: Fact) -> str:
        """The day on which its page was last saved."""
        saved = (self.path / self.page_of(fact)).stat().st_mtime
        return datetime.fromtimestamp(saved, UTC).date().isoformat()

    def changes(self) -> Texts:
        if newer := [name for name, page in self.pages.items() if page.version > VERSION]:
            raise LongwatchError(f"{self.path / newer[0]} is from a newer Longwatch; upgrade.")
        return {n: text for n, text in self._texts().items() if text != self._before.get(n)}

    def _remove(self, fact: Fact) -> None:
        self.pages[self.page_of(fact)].remove(fact)
        self._by_id.pop(fact.id, None)

    def _texts(self) -> Texts:
        texts = {name: page.render() for name, page in self.pages.items()}
        return texts | {STATE: self.state, FORGOTTEN: "".join(f"{i}\n" for i in self._forgotten)}


def _is_routine(fact: Fact) -> bool:
    return fact.grade is Grade.AUTO and (fact.kind in ROUTINE or fact.is_passing)


def _is_said_again(known: Fact, new: Fact) -> bool:
    """A fork gives an event a new id, and not a new time."""
    events = {source.event for source in known.sources}
    return new.said != known.said and any(source.event not in events for source in new.sources)


def edit(runtime: Runtime, project: Path, change: Callable[[Memory], T]) -> T:
    """``change`` is called again if a person or git changed a page in the meantime."""
    with copies.locked(runtime):
        for _ in range(copies.TRIES):
            copy, memory = copies.synced(runtime, project), Memory(project)
            if memory.as_read != copy.texts:
                continue
            result = change(memory)
            if not (changes := memory.changes()):
                return result
            layout.create(project)
            if layout.write(memory.path, changes, memory.as_read):
                copy.take(copy.texts | changes)
                copy.save(runtime)
                return result
    raise copies.keeps_changing(project)
