"""Decides, for each changed file and each commit that is not pushed, whether it stays here."""

import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from longwatch.jobs.sync import rules
from longwatch.jobs.sync.checkout import Blob, Checkout, PendingChange
from longwatch.jobs.sync.leftovers import UnfinishedWork
from longwatch.jobs.sync.rules import HeldBack, HoldReason
from longwatch.recall.sources import Vault


@dataclass(frozen=True)
class Judge:
    checkout: Checkout
    published: str | None  # a commit whose files have already left
    leftovers: UnfinishedWork
    indexes: dict[str, Vault]  # by path. Their notes were masked when they were indexed
    exclude: Sequence[str]
    allowed: set[str]

    def change(self, change: PendingChange) -> list[HeldBack]:
        return self._standing(self._of_a_change(change))

    def commit(self, commit: str) -> list[HeldBack]:
        return [replace(held, commit=commit) for held in self._standing(self._of_a_commit(commit))]

    def _standing(self, found: Iterator[HeldBack | None]) -> list[HeldBack]:
        return [held for held in found if held and not (held.keys and held.keys <= self.allowed)]

    def _of_a_change(self, change: PendingChange) -> Iterator[HeldBack | None]:
        path, file = change.path, self.checkout.top / change.path
        tails = [path.lower().split("/", n)[-1] for n in range(path.count("/") + 1)]
        if any(rules.matches(tail, [one.lower() for one in self.exclude]) for tail in tails):
            yield HeldBack(path, HoldReason.EXCLUDED, "--exclude names it")
            return
        if change.staged and change.unstaged:
            detail = "another version of it is staged; stage it again, or commit it"
            yield HeldBack(path, HoldReason.PARTLY_STAGED, detail)
        if path.endswith("/"):
            yield HeldBack(
                path, HoldReason.REPOSITORY, "it is a repository; add it by hand, or ignore it"
            )
            return
        if change.moved_from and not self.checkout.has_moved_on(path, change.moved_from):
            detail = "it is not at the recorded commit; run `git submodule update`, or stage it"
            yield HeldBack(path, HoldReason.REPOSITORY, detail)
        if vault := self.indexes.get(path):
            yield self._of_an_index(path, vault)
            return
        if who := self.leftovers.paths.get(path):
            key = rules.key_of(path, who.partition(" (")[0], self._version_of(file))
            yield HeldBack(path, HoldReason.UNFINISHED, f"{who} may have left it", frozenset({key}))
        if not change.untracks and file.is_file() and not file.is_symlink():
            yield from self._of_a_file(path, file)

    def _of_a_file(self, path: str, file: Path) -> Iterator[HeldBack | None]:
        yield (named := rules.by_name(path))
        if named and named.reason is HoldReason.DATA and not named.keys <= self.allowed:
            return  # not worth reading a database at every run
        if file.stat().st_size > rules.LARGEST:
            yield rules.too_large(path)
        else:
            yield self._by_content(path, file.read_bytes().decode(errors="replace"))

    def _of_an_index(self, path: str, vault: Vault) -> HeldBack | None:
        root = vault.root.resolve()
        if not root.is_relative_to(self.checkout.top):
            return None  # the user has put it here on purpose, without its notes
        with vault.index.read() as db:
            notes = [root / row["path"] for row in db.execute("SELECT path FROM notes")]
        ignored = {self.checkout.top / name for name in self.checkout.ignored(root)}
        private = [str(note.relative_to(root)) for note in notes if ignored & {note, *note.parents}]
        keys = {rules.key_of(path, note): note for note in private}
        if not (new := sorted(note for key, note in keys.items() if key not in self.allowed)):
            return None
        detail = f"it holds the text of notes that git ignores, such as {new[0]}"
        return HeldBack(path, HoldReason.IGNORED_NOTES, detail, frozenset(keys))

    def _of_a_commit(self, commit: str) -> Iterator[HeldBack | None]:
        if who := self.leftovers.commits.get(commit):
            yield HeldBack(None, HoldReason.UNFINISHED, f"{who} made it", frozenset({commit}))
        if keys := rules.secret_lines("", self.checkout.message_of(commit)):
            yield HeldBack(
                None, HoldReason.SECRET, "its message seems to hold a secret", frozenset(keys)
            )
        for blob in self.checkout.blobs_added_by(commit):
            if blob.path in self.indexes or blob == self._published.get(blob.path):
                continue
            named = rules.by_name(blob.path)
            if named and named.reason is HoldReason.CREDENTIALS:  # data was committed on purpose
                yield named
            if blob.size > rules.LARGEST:
                yield rules.too_large(blob.path)
            else:
                yield self._by_content(blob.path, self.checkout.text_of(blob))

    def _by_content(self, path: str, text: str) -> HeldBack | None:
        found = rules.secret_lines(path, text)
        old = self._published.get(path) if found else None
        public = old and old.size <= rules.LARGEST and self.checkout.text_of(old)
        known = self.allowed | rules.secret_lines(path, public or "").keys()
        if not (new := {key: line for key, line in found.items() if key not in known}):
            return None
        lines = ", ".join(map(str, sorted(new.values())[:5])) + (
            " and more" if len(new) > 5 else ""
        )
        detail = f"it seems to hold a secret, at line {lines}"
        return HeldBack(path, HoldReason.SECRET, detail, frozenset(new))

    @functools.cached_property
    def _published(self) -> dict[str, Blob]:
        return self.checkout.blobs(self.published) if self.published else {}

    @staticmethod
    def _version_of(file: Path) -> str:
        return str(file.lstat().st_ctime_ns) if os.path.lexists(file) else ""
