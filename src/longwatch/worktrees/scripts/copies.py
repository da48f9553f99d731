"""Keeps a worktree's copies of the checkout's untracked files up to date."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from longwatch.worktrees.scripts import relocating

RECORD = "longwatch-copies.json"


class LocalCopy(NamedTuple):
    original: str  # a digest of each, as they were when it was made
    made: str
    at: float
    is_dependency: bool


class LocalCopies:
    """Its record lies in the worktree's own git folder, and so goes when the worktree does."""

    def __init__(self, top: Path, git_dir: Path) -> None:
        self.top, self._record = top.resolve(), git_dir / RECORD
        self.known: dict[str, LocalCopy] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
            found = json.loads(self._record.read_bytes())["copies"]
            self.known = {name: LocalCopy(*values) for name, values in found.items()}

    def update(
        self, checkout: Path, name: str, *, is_dependency: bool, keeps_changes: bool, reserve: int
    ) -> None:
        source, target = checkout / name, self.top / name
        if not source.exists() or not self._is_inside(name):
            return
        original = _digest(source, is_dependency=is_dependency)
        if os.path.lexists(target):
            is_intact = self._is_intact(name)
            if self.known[name].original == original if is_intact else keeps_changes:
                return
        # Until it is whole, it is recorded as one that can be replaced.
        self._note(name, LocalCopy("", "", 0, is_dependency))
        _delete(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        relocating.copy(source, target, checkout=checkout, top=self.top, reserve=reserve)
        if is_dependency:
            relocating.rewrite_paths(source, target, checkout=checkout, top=self.top)
        made = _digest(target, is_dependency=is_dependency)
        self._record.touch()  # for the time by the file system's own clock
        self._note(name, LocalCopy(original, made, self._record.stat().st_ctime, is_dependency))

    def delete_dependencies(self) -> list[str]:
        """Those that the next run can copy again, with nothing lost."""
        found = [
            name
            for name, copy in self.known.items()
            if copy.is_dependency and self._is_inside(name) and (self.top / name).is_dir()
        ]
        for name in (found := list(filter(self._is_intact, found))):
            self._note(name, LocalCopy("", "", 0, is_dependency=True))
            _delete(self.top / name)
        return found

    def holds(self, path: Path) -> bool:
        """Whether this file, named from the top, is as it was copied."""
        copies = (self.known.get(str(one)) for one in (path, *path.parents))
        changed_at = (self.top / path).lstat().st_ctime
        return any(copy and (copy.is_dependency or changed_at <= copy.at) for copy in copies)

    def _is_intact(self, name: str) -> bool:
        if not (copy := self.known.get(name)):
            return False
        return copy.made in ("", _digest(self.top / name, is_dependency=copy.is_dependency))

    def _is_inside(self, name: str) -> bool:
        """A branch can have a link where the checkout has a folder."""
        path = self.top / name
        return self.top in path.parents and path.parent.resolve() / path.name == path.resolve()

    def _note(self, name: str, copy: LocalCopy) -> None:
        self.known[name] = copy
        draft = self._record.with_suffix(".draft")
        draft.write_text(json.dumps({"version": 1, "copies": self.known}))
        draft.replace(self._record)


def _digest(path: Path, *, is_dependency: bool) -> str:
    """Dependencies are too many to walk, and an install shows at their top."""
    found: Iterable[Path]
    if is_dependency:
        found = (one for glob in ("*", "lib*/*/site-packages/*") for one in path.glob(glob))
        found = (one for one in found if one.is_file() or not one.name.startswith((".", "__py")))
    else:
        found = [path, *path.rglob("*")]
    digest = hashlib.sha256()
    for one in sorted(found):
        digest.update(os.fsencode(one.relative_to(path)))
        if one.is_file():
            stat = one.stat()
            is_lock = is_dependency and one.name.startswith(".")  # which every install writes
            digest.update(one.read_bytes() if is_lock else b"%d" % stat.st_mtime_ns)
    return digest.hexdigest()


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
