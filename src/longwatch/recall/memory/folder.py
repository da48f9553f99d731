"""A project's memory folder. It is read afresh each time, since a person may have edited it."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from longwatch.config.text import decode_anyhow
from longwatch.errors import BadInput, LongwatchError, NotFound
from longwatch.host import files, locks
from longwatch.recall.memory.facts import NOTE, PAGES, ROUTINE, Fact, Grade
from longwatch.recall.memory.page import VERSION, Page
from longwatch.runtime import Runtime

T = TypeVar("T")

PLACE = ".longwatch/memory"
STATE = "state.md"
MOST_ROUTINE = 100  # facts of each routine kind
_FORGOTTEN = ".forgotten"
_PAGE_LIMIT = 10 << 20
_KIND_OF = {f"{page}.md": kind for kind, (page, _) in PAGES.items()}


class Memory:
    def __init__(self, project: Path) -> None:
        self.project, self.path = project, project / PLACE
        found = (p for p in sorted(self.path.glob("*.md")) if p.is_file() and p.name[0] != ".")
        names = [path.name for path in found if files.size(path) <= _PAGE_LIMIT]
        self._as_read = {name: self._read(name) for name in (*names, STATE, _FORGOTTEN)}
        self.state = decode_anyhow(self._as_read[STATE])
        self._forgotten = decode_anyhow(self._as_read[_FORGOTTEN]).split()
        self.pages = {
            name: Page.parse(decode_anyhow(self._as_read[name]), _KIND_OF.get(name, NOTE))
            for name in names
            if name != STATE
        }
        self._by_id = {fact.id: fact for fact in self.facts}  # a person may move one to any page
        self._before = self._texts()

    @property
    def facts(self) -> list[Fact]:
        return [fact for page in self.pages.values() for fact in page.facts]

    def current(self, *kinds: str) -> list[Fact]:
        """The newest first."""
        pages = (p for n, p in self.pages.items() if not kinds or _KIND_OF.get(n, NOTE) in kinds)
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
        is_outdated = known and not known.replaced_by and known.grade is fact.grade
        if not known or (is_outdated and self.drop(known)):
            page.append(fact)
            self._by_id[fact.id] = fact
        if fact.kind in ROUTINE:
            for old in [one for one in page.facts if one.grade is Grade.AUTO][:-MOST_ROUTINE]:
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

    def page_of(self, fact: Fact) -> str:
        likely = (name for name in self.pages if _KIND_OF.get(name, NOTE) == fact.kind)
        return next(name for name in likely if any(f is fact for f in self.pages[name].facts))

    def changed_on(self, fact: Fact) -> str:
        """The day on which its page was last saved."""
        saved = (self.path / self.page_of(fact)).stat().st_mtime
        return datetime.fromtimestamp(saved, UTC).date().isoformat()

    def save(self) -> bool:
        """Says no, and writes nothing, if somebody else has saved one of those pages meanwhile."""
        changed = {n: text for n, text in self._texts().items() if text != self._before.get(n)}
        if any(self._read(name) != self._as_read.get(name, b"") for name in changed):
            return False
        if newer := [name for name, page in self.pages.items() if page.version > VERSION]:
            raise LongwatchError(f"{self.path / newer[0]} is from a newer Longwatch; upgrade.")
        for name, text in changed.items():
            create(self.project)
            path = self.path / name
            files.write(path, text, mode=path.stat().st_mode & 0o777 if path.exists() else 0o600)
        return True

    def _remove(self, fact: Fact) -> None:
        self.pages[self.page_of(fact)].remove(fact)
        self._by_id.pop(fact.id, None)

    def _texts(self) -> dict[str, str]:
        texts = {name: page.render() for name, page in self.pages.items()}
        return texts | {STATE: self.state, _FORGOTTEN: "".join(f"{i}\n" for i in self._forgotten)}

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""


def create(project: Path) -> None:
    top = (project / PLACE).parent
    if not top.exists():
        top.mkdir()
        # Quotes from private sessions must not be swept up by an agent's `git add .`.
        files.write(top / ".gitignore", "# Delete this file to commit the memory.\n*\n", mode=0o644)
    (project / PLACE).mkdir(exist_ok=True)


def edit(runtime: Runtime, project: Path, change: Callable[[Memory], T]) -> T:
    """``change`` is called again if a person saved a page in the meantime."""
    with locks.holding(runtime.paths.shared / "memory.lock"):
        for _ in range(5):
            result = change(memory := Memory(project))
            if memory.save():
                return result
    raise LongwatchError(
        f"A page of {project / PLACE} keeps changing, or is over 10 MB; look at it, and try again."
    )
