"""This host's copies of the CLI, and its record of what is installed, tested and kept."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Literal

import msgspec

from longwatch.claude.builds import Build, stamp_of
from longwatch.host import files, locks

_NPM = "node_modules/@anthropic-ai"
_LEAST_SIZE = 20 << 20  # bytes; a smaller program only starts the CLI


class KeptBuild(msgspec.Struct, frozen=True):
    path: str
    stamp: str
    build: Build  # that it was made from
    command: list[str]  # the setting that named that build
    may_update: bool  # whether its own updater would update the installed one

    @property
    def is_intact(self) -> bool:
        try:
            return stamp_of(self.path) == self.stamp
        except OSError:
            return False


class TrialOutcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNTESTED = "untested"  # for a cause that is not the build's


class Trial(msgspec.Struct, frozen=True):
    """How the latest self-test went."""

    build: Build
    outcome: TrialOutcome
    at: datetime
    since: datetime  # when this build first had this outcome
    check: str | None = None  # that it failed
    detail: str | None = None


class Record(msgspec.Struct):
    version: Literal[1] = 1
    installed: Build | None = None
    kept: KeptBuild | None = None
    trial: Trial | None = None
    due_since: datetime | None = None  # of the self-test that has yet to be made


@dataclass(frozen=True)
class Copies:
    folder: Path
    private: Path  # for the record, which quotes agent.command and so is hidden from agents

    def read(self) -> Record:
        """A damaged record costs a self-test, which writes it anew."""
        try:
            return msgspec.convert(files.read_json(self.private / "cli.json"), Record)
        except msgspec.ValidationError:
            return Record()

    @contextlib.contextmanager
    def changing(self) -> Iterator[Record]:
        with locks.holding(self.private / "cli.lock"):
            yield (record := self.read())
            files.write_json(self.private / "cli.json", msgspec.to_builtins(record))

    def folder_of(self, copy: KeptBuild) -> Path:
        return self.folder / Path(copy.path).relative_to(self.folder).parts[0]


def is_a_binary(file: Path) -> bool:
    """Or else a script or a shim, whose copy would run whatever is installed."""
    with file.open("rb") as opened:
        return opened.read(4) == b"\x7fELF" and files.size(file) >= _LEAST_SIZE


def make(build: Build, command: list[str], folder: Path, *, disk_reserve: int) -> KeptBuild:
    source = Path(build.argv[0]).resolve()
    is_native = source.parent.parts[-2:] == ("claude", "versions")
    is_npm = f"/lib/{_NPM}/" in str(source)
    # The CLI tells by its own path how it was installed, and so how to update itself.
    target = folder / (_NPM if is_npm else "") / "claude"
    target.parent.mkdir(parents=True, exist_ok=True)
    # These two installers never write into a file. Others may, and would change a link with it.
    if is_native or is_npm:
        with contextlib.suppress(OSError):  # another file system, or another user's file
            os.link(source, target)
    if not target.exists():
        if shutil.disk_usage(folder).free < files.size(source) + disk_reserve:
            raise OSError("There is no room on the disk for a copy")
        shutil.copy(source, target)
        with target.open("rb") as file:
            os.fsync(file.fileno())  # or a power cut could leave a record of half a file
    return KeptBuild(str(target), stamp_of(target), build, command, may_update=is_native or is_npm)
