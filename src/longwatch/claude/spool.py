"""The reading end of the hook's spool."""

import contextlib
import json
import os
import shlex
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from longwatch.claude import decoding
from longwatch.claude.decoding import Dollars, Tokens, UnixTime
from longwatch.host import files, scripts

ROTATE_AT = 1 << 20  # bytes


class Event(msgspec.Struct, frozen=True):
    name: str = msgspec.field(default="", name="hook_event_name")
    launch: str | None = None
    at: UnixTime | None = None
    session_id: str | None = None
    source: str | None = None
    error: str | None = None
    opening: str = ""  # of a prompt
    wants_brief: str | None = None
    # From the status line
    about: str | None = None  # the session
    window: Tokens | None = None
    tokens: Tokens | None = None
    compacts_at: str | None = None
    cost: Dollars | None = None
    rate_limits: dict[str, Any] | None = None


class Author(Enum):
    LONGWATCH = auto()
    CLI = auto()
    PERSON = auto()


class Taken(NamedTuple):
    events: list[Event]  # that have yet to be acted on
    new: list[Event]  # those of them that have not been observed either
    ends: dict[str, int]


@dataclass(frozen=True)
class Spool:
    """Hooks append to it with no lock, so it is never cut. A full one is renamed, and what a late
    hook adds to it is still read."""

    folder: Path

    @property
    def _files(self) -> tuple[Path, Path]:
        return self.folder / "hooks.old", self.folder / "hooks.jsonl"

    def hook_command(self, launch: str) -> list[str]:
        return scripts.command("claude/hook.py", self.folder, launch)

    def prompt_command(self, launch: str) -> str:
        """The hook for a prompt. The shell notes our own, so they need not wait for Python."""
        event = {"version": 1, "launch": launch, "hook_event_name": "UserPromptSubmit"}
        line = shlex.quote(json.dumps(event | {"opening": "[longwatch "}))
        note = f"echo {line} >>{shlex.quote(str(self.folder / 'hooks.jsonl'))}"
        hook = f'printf %s "$given" | {shlex.join(self.hook_command(launch))}'
        ours = r"""*'"prompt":"[longwatch '* | *'\">\n[longwatch '*"""  # bare, or as a paste
        return f"given=$(cat); case $given in {ours}) {note};; *) {hook};; esac"

    def take(self) -> Taken:
        """Events come again until they are marked, so a crash loses none."""
        observed, done = self._marks("observed"), self._marks("done")
        taken = Taken([], [], {})
        for path in self._files:
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                inode = str(os.fstat(file.fileno()).st_ino)  # which a rename keeps
                at = file.seek(done.get(inode, 0))
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    at += len(line)
                    if event := decoding.decode(line, Event):
                        taken.events.append(event)
                        if at > observed.get(inode, 0):
                            taken.new.append(event)
                taken.ends[inode] = at
        return taken

    def mark_observed(self, taken: Taken) -> None:
        self._mark("observed", taken.ends)

    def mark_done(self, taken: Taken) -> None:
        self._mark("done", taken.ends)
        old, current = self._files
        if files.size(current) > ROTATE_AT:
            # The next file may get the old one's inode, so its marks go first.
            old.unlink(missing_ok=True)
            inode = str(current.stat().st_ino)
            for kind in ("observed", "done"):
                self._mark(kind, {inode: self._marks(kind).get(inode, 0)})
            current.rename(old)

    def _marks(self, kind: str) -> dict[str, int]:
        found = files.read_json(self.folder / f"hooks.{kind}")
        sizes = {str(s.st_ino): s.st_size for s in (p.stat() for p in self._files if p.exists())}
        # A power cut can leave a file shorter than its mark.
        return {
            inode: at
            for inode, at in found.items()
            if isinstance(at, int) and 0 <= at <= sizes.get(inode, -1)
        }

    def _mark(self, kind: str, ends: dict[str, int]) -> None:
        if ends != files.read_json(file := self.folder / f"hooks.{kind}"):
            files.write_json(file, ends)

    @property
    def requests(self) -> Path:
        """The folder in which the hook records each permission request."""
        return self.folder / "requests"


def state_after(event: Event, before: str | None) -> str | None:
    """The CLI's state as its hooks tell it."""
    match event.name:
        case "SessionStart" if event.source != "compact":
            return "idle"
        case "Stop" | "StopFailure" | "Interrupt":
            return "idle"
        case "UserPromptSubmit" | "PostToolUse":
            return "busy"
        case "PermissionRequest":
            return "waiting"
    return before


def prompted_by(event: Event) -> Author | None:
    """Who gave the prompt that an event tells of."""
    if event.name != "UserPromptSubmit":
        return None
    if "[longwatch " in event.opening:
        return Author.LONGWATCH
    return Author.CLI if "<task-notification>" in event.opening else Author.PERSON
