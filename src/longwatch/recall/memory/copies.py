"""A copy of each memory in the data folder, where git cannot reach it.

What a person changes on a page passes to the copy. What git removes or sets back is filled in from
the copy.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from longwatch.errors import LongwatchError
from longwatch.host import files, locks
from longwatch.recall.memory import layout, masking, merging
from longwatch.recall.memory.in_git import InGit
from longwatch.recall.memory.layout import FOLDER, Texts
from longwatch.recall.memory.merging import Merge
from longwatch.recall.sessions import forgotten
from longwatch.runtime import Runtime

VERSION = 1
TRIES = 5
_MOST_ROUTINE = 2000


@dataclass
class MemoryCopy:
    project: str
    texts: Texts = field(default_factory=dict)
    folder: str = FOLDER  # where those were last written
    ignored: bool = True  # until the user deletes the .gitignore
    # Digests of what was taken out, so that an older page cannot bring it back.
    removed: list[str] = field(default_factory=list)
    removed_routine: list[str] = field(default_factory=list)  # the latest only

    def take(self, texts: Texts) -> None:
        changed = [
            name for name in {*self.texts, *texts} if self.texts.get(name) != texts.get(name)
        ]
        old, new = (
            merging.digests({name: side[name] for name in changed if name in side})
            for side in (self.texts, texts)
        )
        self.texts = texts
        self.removed += [digest for digest, is_routine in old.items() if not is_routine]
        self.removed_routine += [digest for digest, is_routine in old.items() if is_routine]
        self.removed = [one for one in dict.fromkeys(self.removed) if one not in new]
        self.removed_routine = [one for one in self.removed_routine if one not in new]
        del self.removed_routine[:-_MOST_ROUTINE]

    def merge(self, runtime: Runtime, theirs: Texts, *, may_be_newer: bool) -> None:
        removed = {*self.removed, *self.removed_routine}
        merge = Merge(removed, forgotten.ledger(runtime).read(), may_be_newer)
        self.take(merge.of(self.texts, theirs))

    def save(self, runtime: Runtime) -> None:
        (path := file_of(runtime, Path(self.project))).parent.mkdir(mode=0o700, exist_ok=True)
        files.write_json(path, {"version": VERSION, "copy": vars(self)})


def file_of(runtime: Runtime, project: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:12]
    return runtime.paths.memory_copies / f"{digest}.json"


def load(runtime: Runtime, project: Path) -> MemoryCopy | None:
    """One that a power cut has torn is made again from the pages."""
    if not (stored := files.read_json(path := file_of(runtime, project))):
        return None
    if stored["version"] > VERSION:
        raise LongwatchError(f"{path} is from a newer Longwatch; upgrade.")
    return MemoryCopy(**stored["copy"])


@contextlib.contextmanager
def locked(runtime: Runtime) -> Iterator[None]:
    with locks.holding(runtime.paths.shared / "memory.lock"):
        yield


def sync(runtime: Runtime, project: Path) -> None:
    layout.refuse_links(project)
    if not _agrees(project, load(runtime, project)):
        with locked(runtime):
            synced(runtime, project)


def synced(runtime: Runtime, project: Path, backup: Texts | None = None) -> MemoryCopy:
    """Under the lock. Afterwards the pages equal the copy, and have the backup's facts."""
    for _ in range(TRIES):
        layout.refuse_links(project)
        copy = load(runtime, project)
        if backup is None and _agrees(project, copy):
            return copy or MemoryCopy(str(project))
        git = InGit(runtime, project)
        found = {f: layout.read(f) for f in (project / FOLDER, *layout.interim_folders(project))}
        if copy:
            _take_in(runtime, git, copy, found)
        else:
            copy = _first(git, project, found)
        if backup:
            copy.merge(runtime, backup, may_be_newer=False)
        # Making a project's folder would stand in the way of its clone.
        if not project.is_dir() or _put_back(git, copy, found):
            copy.save(runtime)
            return copy
    raise keeps_changing(project)


def keeps_changing(project: Path) -> LongwatchError:
    otherwise = f"A page of {project / FOLDER} keeps changing; look at it, and try again."
    return LongwatchError(" ".join(layout.left_out(layout.in_use(project))) or otherwise)


def _agrees(project: Path, copy: MemoryCopy | None) -> bool:
    if not (project / FOLDER).is_dir():
        return copy is None
    if not copy or copy.folder != FOLDER or layout.interim_folders(project):
        return False
    return (copy.texts, copy.ignored) == (layout.read(project / FOLDER), layout.is_ignored(project))


def _first(git: InGit, project: Path, found: dict[Path, Texts]) -> MemoryCopy:
    """Pages that are in git are there because the user wants them to be."""
    if project.is_dir() and not git.tracked():
        layout.ignore(project)
    texts = masking.masked(found[layout.in_use(project)])
    return MemoryCopy(
        str(project), texts, ignored=not project.is_dir() or layout.is_ignored(project)
    )


def _take_in(runtime: Runtime, git: InGit, copy: MemoryCopy, found: dict[Path, Texts]) -> None:
    project = Path(copy.project)
    here = found.get(project / copy.folder, {})
    changed = {name: text for name, text in here.items() if text != copy.texts.get(name)}
    by_git = git.written_by_git(copy.folder, changed) if changed else set()
    is_whole = copy.texts.keys() <= here.keys() and (project / copy.folder).is_dir()
    is_ignored = layout.is_ignored(project) if copy.folder == FOLDER else copy.ignored
    may_be_wiped = not is_whole or (copy.ignored and not is_ignored)
    anew = {name for name in changed if may_be_wiped and _is_made_anew(copy, name, here[name])}
    edited = {name: text for name, text in changed.items() if name not in by_git | anew}
    if is_whole and not any(map(layout.is_page, anew - by_git)):
        copy.ignored = is_ignored
    copy.take(copy.texts | edited)
    if pages := set(filter(layout.is_page, by_git & copy.texts.keys())):
        lines = git.deleted_lines() - {line for text in here.values() for line in text.split("\n")}
        copy.take(copy.texts | {n: merging.without_lines(n, copy.texts[n], lines) for n in pages})
    others = [texts for folder, texts in found.items() if folder != project / copy.folder]
    for texts in ({name: changed[name] for name in changed.keys() - edited.keys()}, *others):
        if texts:
            copy.merge(runtime, texts, may_be_newer=True)
    if any(here.values()):
        _drop_the_moved(copy, here)


def _is_made_anew(copy: MemoryCopy, name: str, text: str) -> bool:
    """It lacks our facts because it never had them, and not because a person deleted them."""
    if not layout.is_page(name):
        return True
    had = merging.fact_ids({name: copy.texts.get(name, "")})
    return bool(had) and not had & merging.fact_ids({name: text})


def _drop_the_moved(copy: MemoryCopy, here: Texts) -> None:
    """A page that was renamed does not come back beside itself."""
    present = merging.digests(here).keys()
    missing = filter(layout.is_page, copy.texts.keys() - here.keys())
    moved = {
        name for name in missing if merging.digests({name: copy.texts[name]}).keys() <= present
    }
    copy.texts = {name: text for name, text in copy.texts.items() if name not in moved}


def _put_back(git: InGit, copy: MemoryCopy, found: dict[Path, Texts]) -> bool:
    project = Path(copy.project)
    present = found[target := project / FOLDER]
    is_in_place = bool(present) and present == copy.texts
    if not is_in_place and (in_the_way := git.obstacle(on_branches=not (present or copy.ignored))):
        layout.ignore_all_in(target := target / f"{layout.INTERIM}{in_the_way[:8]}")
    elif copy.ignored:
        layout.ignore(project)
    else:
        target.mkdir(parents=True, exist_ok=True)
    as_read = found.get(target, {})
    changed = {name: text for name, text in copy.texts.items() if text != as_read.get(name)}
    if not layout.write(target, changed, as_read):
        return False
    copy.folder = str(target.relative_to(project))
    for folder in found.keys() - {target, project / FOLDER}:
        layout.remove_interim(folder, found[folder])
    return True
