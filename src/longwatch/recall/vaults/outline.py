"""Places in a note's text: a heading's section, a block, and the parts of a long note."""

import bisect
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from longwatch.recall.vaults.note import LIST_ITEM, folded, prose_lines
from longwatch.store.fts import Query

PART = 60_000  # characters that are shown at once

BLOCK_ID = re.compile(r"(?:^|\s)\^([A-Za-z0-9-]+)[ \t]*\Z")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*)")


class Stretch(NamedTuple):
    start: int
    end: int

    def of(self, body: str) -> str:
        return body[self.start : self.end]


def anchor(fragment: str) -> str:
    """The same for a heading and for a link to it, though a link cannot hold every sign."""
    if fragment.startswith("^"):
        return f"b-{fragment[1:].strip().lower()}"
    return "h-" + ("-".join(re.findall(r"[^\W_]+", folded(fragment))) or fragment.strip())


def find(body: str, wanted: str) -> Stretch | None:
    """The section or the block that has this anchor."""
    return _block(body, wanted) if wanted.startswith("b-") else _section(body, wanted)


def parts(body: str) -> list[Stretch]:
    """Each ends between two paragraphs, or failing that between two lines or words."""
    if len(body) <= PART:
        return [Stretch(0, len(body))]
    gaps = [at for at, line in prose_lines(body) if not line and body[at : at + 1] == "\n"]
    found, start = [], 0
    while len(body) - start > PART:
        early, late = start + PART // 2, start + PART
        gap = max(gaps[bisect.bisect(gaps, early) : bisect.bisect(gaps, late)], default=0)
        cuts = (gap, body.rfind("\n", early, late), body.rfind(" ", early, late), late)
        found.append(Stretch(start, start := 1 + next(cut for cut in cuts if cut > 0)))
    return [*found, Stretch(start, len(body))]


def best_part(body: str, among: Sequence[Stretch], query: Query) -> Stretch:
    """The one that holds the words as they were typed, or else the most of them."""
    if len(among) == 1:
        return among[0]
    if (at := query.as_typed(body)) is not None:
        return next(part for part in among if at < part.end)
    stems = query.stems()

    def lacking(part: Stretch) -> int:
        lower = part.of(body).lower()
        return sum(stem not in lower for stem in stems)

    likely = sorted(among, key=lacking)
    return next((part for part in likely[:10] if query.marks(part.of(body))), likely[0])


def _section(body: str, wanted: str) -> Stretch | None:
    start = level = None
    for at, heading in _headings(body):
        if start is not None and level and len(heading[1]) <= level:
            return Stretch(start, at)
        if start is None and anchor(heading[2]) == wanted:
            start, level = at, len(heading[1])
    return None if start is None else Stretch(start, len(body))


def _headings(body: str) -> Iterator[tuple[int, re.Match[str]]]:
    return ((at, found) for at, line in prose_lines(body) if (found := _HEADING.match(line)))


def _block(body: str, wanted: str) -> Stretch | None:
    """An id on a line of its own names all of the list, table or quotation above it."""
    whole = item = 0
    is_apart = True
    for at, line in prose_lines(body):
        named = BLOCK_ID.search(line) if "^" in line else None
        is_alone = bool(named and not line[: named.start()].strip())
        if line and not is_alone:
            whole = at if is_apart else whole
            item = at if is_apart or LIST_ITEM.match(line) else item
        if named and anchor(f"^{named[1]}") == wanted:
            return Stretch(whole if is_alone else item, at + len(line))
        is_apart = not line or bool(_HEADING.match(line))
    return None
