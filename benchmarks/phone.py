"""The dashboard of a scratch installation on a phone, and what its reader sees of an event."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Page, sync_playwright

from longwatch.access import tokens
from tests.support.browser import PHONE, launch
from tests.support.rig import Rig
from tests.support.site import Site

WORD = re.compile(r"[^\W_]+")

# A word is seen if a tap on each of its lines would reach it, so nothing folds, clips or covers it.
_LOOK = r"""() => {
    const here = document.querySelector("#here"), words = [], range = new Range();
    const texts = here && document.createTreeWalker(here, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts?.nextNode()); ) {
        for (const word of text.data.matchAll(/[\p{L}\p{N}]+/gu)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const lines = [...range.getClientRects()], parent = text.parentElement;
            const box = parent.closest("div, pre, table, summary");
            const isSeen = lines.length > 0 && lines.every((line) =>
                [[line.left + 1, line.top + 3], [line.right - 1, line.bottom - 3]].every(
                    (corner) => box.contains(document.elementFromPoint(...corner))));
            words.push([word[0], isSeen, parent.closest("mark") !== null]);
        }
    }
    return words;
}"""


class Sight(NamedTuple):
    """The outlined event's words, each as `letters` gives them."""

    whole: str
    seen: str
    marked: str
    marked_and_seen: str


def letters(text: str) -> str:
    """Without the signs and spaces, which Markdown and diffs change."""
    return "".join(WORD.findall(text)).lower()


def look(page: Page) -> Sight:
    words = page.evaluate(_LOOK)
    return Sight(
        letters("".join(word for word, _, _ in words)),
        letters("".join(word for word, is_seen, _ in words if is_seen)),
        letters("".join(word for word, _, is_marked in words if is_marked)),
        letters("".join(word for word, is_seen, is_marked in words if is_seen and is_marked)),
    )


@contextmanager
def installation(model_url: str = "http://127.0.0.1:9") -> Iterator[Rig]:
    rig = Rig(Path(tempfile.mkdtemp(prefix="lw-bench-")).resolve(), model_url)
    try:
        yield rig.with_recall()
    finally:
        rig.tear_down()


@contextmanager
def signed_in(rig: Rig) -> Iterator[Page]:
    with Site(rig) as site, sync_playwright() as playwright:
        page = launch(playwright).new_context(**PHONE, has_touch=True, base_url=site.url).new_page()
        page.goto(tokens.sign_in_link(rig.runtime))
        yield page
