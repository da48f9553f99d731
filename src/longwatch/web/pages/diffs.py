"""A ticket's diff, as lines that a phone can hold."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from longwatch.claude.text import spelled_out
from longwatch.tickets.diff import Diff

MOST_FILES = 300
MOST_LINES, MOST_OF_A_FILE = 10_000, 2_000
LONGEST_LINE = 1_000  # characters
FOLDED_FROM = 400  # lines
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)")
_WORTH_SAYING = ("old mode", "new mode", "new file mode 120", "new file mode 1007", "\\")


class Line(NamedTuple):
    kind: str  # "+", "-", " ", or "" for what is no line of the file
    number: int | None
    text: str


@dataclass(frozen=True)
class File:
    path: str
    old_path: str
    status: str
    insertions: int | None
    deletions: int | None
    lines: list[Line]
    is_cut: bool
    is_held: bool

    @property
    def is_open(self) -> bool:
        return self.is_held or len(self.lines) < FOLDED_FROM


def files_of(diff: Diff, held: Container[str]) -> list[File]:
    """Those that wait for a person come first."""
    found, room = [], MOST_LINES
    in_order = sorted(diff.files, key=lambda f: f[0].path not in held and f[0].old_path not in held)
    for file, patch in in_order[:MOST_FILES]:
        rest = _lines(patch)
        lines = list(islice(rest, min(room, MOST_OF_A_FILE)))
        room -= len(lines)
        is_last_read = diff.is_cut and (not patch or patch is _last_patch(diff))
        found.append(
            File(
                spelled_out(file.path),
                spelled_out(file.old_path),
                file.status,
                file.insertions,
                file.deletions,
                lines,
                is_cut=is_last_read or next(rest, None) is not None,
                is_held=file.path in held or file.old_path in held,
            )
        )
    return found


def _last_patch(diff: Diff) -> str:
    return next((patch for _, patch in reversed(diff.files) if patch), "")


def _lines(patch: str) -> Iterator[Line]:
    old = new = 0
    is_in_a_hunk = False
    for written in patch.removesuffix("\n").split("\n"):
        line = written or " "  # with diff.suppressBlankEmpty, git leaves a blank line bare
        if hunk := _HUNK.match(line):
            old, new, is_in_a_hunk = int(hunk[1]), int(hunk[2]), True
            if max(old, new) > 1:
                yield Line("", None, f"⋯ {_shown(hunk[3])}")
        elif is_in_a_hunk and line.startswith(("+", "-", " ")):
            yield Line(line[0], old if line[0] == "-" else new, _shown(line[1:]))
            old, new = old + (line[0] != "+"), new + (line[0] != "-")
        elif line.startswith(_WORTH_SAYING):
            yield Line("", None, line.removeprefix("\\ "))
        else:
            is_in_a_hunk = False


def _shown(text: str) -> str:
    more = f"… ({len(text) - LONGEST_LINE:,} more characters)" if len(text) > LONGEST_LINE else ""
    return spelled_out(text.removesuffix("\r")[:LONGEST_LINE]) + more
