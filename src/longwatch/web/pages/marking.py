"""Marks what was sought in a piece of a page. Templates have it as the filter `marked`."""

import html
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Protocol

from markupsafe import Markup, escape

from longwatch.store.fts import Query
from longwatch.store.highlight import Span

_TAG = re.compile(r"(<[^>]*>)")  # we rendered it, so every other < and > is escaped
_ANCHOR = '<mark id="found">'


class Sought(Protocol):
    """A search's `Query`, or a citation's `Quote`."""

    def marks(self, text: str) -> list[Span]: ...

    def best(self, text: str, marks: Sequence[Span]) -> int: ...


def query_in(typed: str) -> Query | None:
    return Query.parse(typed) if typed.strip() else None


def marked(shown: str, sought: Sought | None, *, anchor: bool = False) -> Markup:
    """Takes plain text or markup. With ``anchor``, a link to `#found` leads to the best mark."""
    if not sought:
        return escape(shown)
    pieces = _TAG.split(str(escape(shown)))
    texts = list(map(html.unescape, pieces[::2]))
    whole = " ".join(texts)  # so that a phrase is found across tags
    spans = deque(sought.marks(whole))
    best = sought.best(whole, list(spans)) if anchor else None
    start = 0
    for position, text in enumerate(texts):
        pieces[2 * position] = "".join(_with_marks(text, start, spans, best))
        start += len(text) + 1
    return Markup("".join(pieces))


def is_anchored(shown: str) -> bool:
    return _ANCHOR in shown


def loses(shown: str, sought: Sought | None, written: str) -> bool:
    """Whether markup lacks a wording that its source has, as when it hides a list's numbers."""
    if not isinstance(sought, Query) or sought.as_typed(written) is None:
        return False
    return sought.as_typed(html.unescape(_TAG.sub(" ", shown))) is None


def _with_marks(text: str, offset: int, spans: deque[Span], best: int | None) -> Iterator[str]:
    """Takes the spans that begin in this text, and leaves what reaches beyond it."""
    at, limit = 0, offset + len(text)
    while spans and spans[0][0] <= limit:
        start, end = spans.popleft()
        if end > limit + 1:
            spans.appendleft((limit + 1, end))
        if (words := text[start - offset : end - offset]).strip():
            opening = _ANCHOR if start == best else "<mark>"
            yield f"{escape(text[at : start - offset])}{opening}{escape(words)}</mark>"
            at = end - offset
    yield escape(text[at:])
