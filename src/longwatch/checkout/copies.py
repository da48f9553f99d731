"""Keeps the files that do not belong in git's objects: ignored ones, and very large ones."""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

FILE_LIMIT, TOTAL_LIMIT = 20 << 20, 100 << 20  # bytes that are copied
# A program that removes one of these means to. A stale journal would even damage its database.
_PASSING = ("-wal", "-shm", "-journal", ".lock", ".pid", ".swp", ".tmp", "~")
_BY_PRODUCTS = (".log", ".pyc", ".o", ".class", ".coverage", ".DS_Store")

Stamp = tuple[int, int]  # a file's size, and the time of its last change


@dataclass
class CopyReport:
    back: list[str] = field(default_factory=list)
    kept: dict[Path, list[str]] = field(default_factory=dict)  # by the folder that has them
    lost: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SavedCopies:
    top: Path
    folder: Path
    # For what is too large to copy. A link costs no space, and is enough against git, which never
    # writes into a file. It must lie on the checkout's own file system.
    links: Path

    def keep(self, names: Iterable[str], *, room: int = TOTAL_LIMIT) -> dict[str, Stamp]:
        stamps = {}
        for name in names:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                size, _ = stamps[name] = _stamp(self.top / name)
                target = (self.folder if size <= min(FILE_LIMIT, room) else self.links) / name
                target.parent.mkdir(parents=True, exist_ok=True)
                if target.is_relative_to(self.links):
                    link(self.top / name, target)
                else:
                    shutil.copy2(self.top / name, target, follow_symlinks=False)
                    room -= size
        return stamps

    def put_back(
        self, stamps: Mapping[str, Stamp], rebuilt: list[Path], *, may_write: bool
    ) -> CopyReport:
        """``rebuilt`` are ignored folders that the run has filled anew."""
        gone, outcome = (
            {name for name in stamps if not os.path.lexists(self.top / name)},
            CopyReport(),
        )
        moot = {name for name in stamps if self._is_moot(name, gone)}
        for name, stamp in stamps.items():
            folder = self.folder if os.path.lexists(self.folder / name) else self.links
            copy, file = folder / name, self.top / name
            may_go_back = may_write and name in gone and set(rebuilt).isdisjoint(file.parents)
            if name in moot or (name not in gone and _stamp(file) == stamp):
                copy.unlink(missing_ok=True)
            elif not os.path.lexists(copy) or (folder == self.links and _stamp(copy) != stamp):
                outcome.lost.append(name)
                copy.unlink(missing_ok=True)
            elif _is_same(copy, file):
                copy.unlink()
            elif may_go_back and self._move_back(copy, name):
                outcome.back.append(name)
            else:
                outcome.kept.setdefault(folder, []).append(name)
        if self.links not in outcome.kept:
            shutil.rmtree(self.links, ignore_errors=True)
        return outcome

    def _is_moot(self, name: str, gone: set[str]) -> bool:
        """Whether what the run did to it is the ordinary work of some program."""
        if ".git" in (parts := Path(name).parts):  # a repository comes back whole, or not at all
            return self.top.joinpath(*parts[: parts.index(".git") + 1]).exists()
        stem = next((name.removesuffix(end) for end in _PASSING if name.endswith(end)), name)
        return stem not in gone and (stem != name or name.endswith(_BY_PRODUCTS))

    def _move_back(self, copy: Path, name: str) -> bool:
        target = self.top / name
        # The run may have left a link, or a file, where a folder was.
        if target.parent.resolve() != self.top.resolve() / Path(name).parent:
            return False
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(copy, target)
        except OSError:
            return False
        return True


def link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # as on another file system
        return False
    return True


def _stamp(path: Path) -> Stamp:
    found = path.lstat()
    return found.st_size, found.st_mtime_ns


def _is_same(copy: Path, file: Path) -> bool:
    if copy.is_symlink() or file.is_symlink():
        return copy.is_symlink() and file.is_symlink() and copy.readlink() == file.readlink()
    return file.is_file() and filecmp.cmp(copy, file, shallow=False)
