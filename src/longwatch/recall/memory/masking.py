"""Masks secrets in facts that an earlier Longwatch wrote. A person's own lines stay as they are."""

import itertools
import sqlite3
from collections.abc import Iterable
from dataclasses import replace

from longwatch.recall.memory import facts, layout, state
from longwatch.recall.memory.facts import Source
from longwatch.recall.memory.layout import Texts
from longwatch.recall.memory.page import VERSION, Entry, Page
from longwatch.recall.sessions import lookup
from longwatch.scrub import MASK, scrub, secrets_in


def masked(texts: Texts) -> Texts:
    pages = {n: Page.parse(t, layout.kind_of(n)) for n, t in texts.items() if layout.is_page(n)}
    before = {name: page.render() for name, page in pages.items()}
    entries = [e for page in pages.values() if page.version <= VERSION for e in page.entries]
    old_ids = [entry.fact.id for entry in entries]
    for entry in entries:
        mask(entry)
    _follow(pages.values(), {old: e.fact.id for old, e in zip(old_ids, entries, strict=True)})
    changed = {n: page.render() for n, page in pages.items() if page.render() != before[n]}
    if layout.STATE in texts:
        changed[layout.STATE] = state.masked(texts[layout.STATE])
    return texts | changed


def mask(entry: Entry) -> None:
    """A claim may give in plain prose what its quote shows to be a secret."""
    fact = entry.fact
    if entry.is_labelled:
        _hide(entry, [secret for source in fact.sources for secret in secrets_in(source.quote)])
        fact.sources = [replace(source, quote=scrub(source.quote)) for source in fact.sources]


def mask_as_the_index(db: sqlite3.Connection, pages: Iterable[Page]) -> None:
    """A quote may hold a secret without the name that gave it away in its event."""
    pages, new_ids = list(pages), dict[str, str]()
    for entry in (entry for page in pages for entry in page.entries):
        old_id = entry.fact.id
        entry.fact.sources = [_as_the_index(db, entry, source) for source in entry.fact.sources]
        new_ids[old_id] = entry.fact.id
    _follow(pages, new_ids)


def _as_the_index(db: sqlite3.Connection, entry: Entry, source: Source) -> Source:
    events = lookup.record(db, source.session_id, source.event)
    said = facts.flat(" ".join(event["text"] for event in events))
    if MASK not in said or facts.holds(said, source.quote):
        return source
    words = source.quote.split()
    _hide(entry, [word.strip("\"'`") for word in words if word not in said and MASK not in word])
    runs = (" ".join(run) for _, run in itertools.groupby(words, key=said.__contains__))
    return replace(source, quote=max(filter(said.__contains__, runs), key=len, default=MASK))


def _hide(entry: Entry, secrets: list[str]) -> None:
    text = entry.fact.text
    for secret in sorted((one for one in secrets if len(one) >= 6), key=len, reverse=True):
        text = text.replace(secret, MASK)
    entry.reword(scrub(text))


def _follow(pages: Iterable[Page], new_ids: dict[str, str]) -> None:
    """An id is a digest of the text, so two facts may have become one."""
    seen, changed = set[str](), {new for old, new in new_ids.items() if new != old}
    for page in pages:
        for entry in reversed(page.entries):
            fact = entry.fact
            if fact.id in seen & changed and not entry.is_a_persons:
                page.remove(fact)
            seen.add(fact.id)
            successor = new_ids.get(fact.replaced_by or "", fact.replaced_by)
            fact.replaced_by = None if successor == fact.id else successor
