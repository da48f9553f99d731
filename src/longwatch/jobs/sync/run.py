"""One sync: commit what may leave, take in the upstream, check all that would go, and push."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import select

from longwatch.alerts import record as alerts
from longwatch.clock import utcnow
from longwatch.errors import BadInput, LongwatchError
from longwatch.host.git import Git, GitError, repository_of
from longwatch.jobs.sync import leftovers, rules, state
from longwatch.jobs.sync.checkout import Checkout, PendingChange, Upstream
from longwatch.jobs.sync.judge import Judge
from longwatch.jobs.sync.rules import HeldBack, HoldReason
from longwatch.jobs.sync.state import SyncState
from longwatch.recall import sources
from longwatch.runs.folder import TAG
from longwatch.runtime import Runtime
from longwatch.store.runs import Run

AT_WORK = "A ticket is at work; not now."
WAY_OUT = "If it is harmless, let it through with `longwatch git-sync --allow NAME`."
_EXPECTED = (HoldReason.DATA, HoldReason.EXCLUDED)  # these need no alert


@dataclass
class SyncResult:
    outcome: str = ""
    ok: bool = True
    committed: list[str] = field(default_factory=list)
    pulled: int = 0
    pushed: bool = False
    held: list[HeldBack] = field(default_factory=list)


def sync(
    runtime: Runtime, folder: Path, *, allow: Sequence[str] = (), exclude: Sequence[str] = ()
) -> SyncResult:
    """``allow`` names files and commits whose present findings a person has found harmless."""
    if not folder.is_dir() or not (top := repository_of(folder)):
        raise BadInput(f"{folder} is not in a git repository; name a folder that is.")
    _check_board(runtime)
    # With agent.env, so that git finds the same identity and keys by hand as in a job.
    env = {**os.environ, **runtime.settings.agent.env, "GIT_TERMINAL_PROMPT": "0"}
    checkout = Checkout(Git(top, env, hooks=True, timeout=240))
    with state.of(runtime, top) as remembered:
        one = _Sync(runtime, checkout, remembered, exclude)
        try:
            one.run(folder.resolve(), allow)
        except BadInput:
            raise
        except LongwatchError as error:
            one.result.outcome, one.result.ok = str(error), False
        one.alert()
    return one.result


def _check_board(runtime: Runtime) -> None:
    """On another installation's board, the tickets of this checkout would go unseen."""
    if "LONGWATCH_JOB" in os.environ:
        with runtime.board.read() as db:
            if not db.scalar(select(Run.id).filter_by(ended_at=None, tag=os.environ.get(TAG))):
                raise BadInput("This job is another installation's; name that one with --home.")


@dataclass
class _Sync:
    runtime: Runtime
    checkout: Checkout
    state: SyncState
    exclude: Sequence[str]
    result: SyncResult = field(default_factory=SyncResult)

    def run(self, folder: Path, allow: Sequence[str]) -> None:
        if self._waits():
            return
        branch = self.checkout.branch()
        upstream, changes = self.checkout.upstream(branch), self.checkout.changes()
        judge = self._judge(changes, upstream)
        for name in allow:
            self._allow(name, folder, judge, changes, upstream)
        self._commit(judge, changes)
        if self._waits():
            return
        if not upstream:
            self.result.outcome = "Committed; there is no upstream."
            return
        self.result.pulled = self.checkout.merge(upstream)
        self._push(upstream)

    def _waits(self) -> bool:
        with self.runtime.board.read() as db:
            if leftovers.is_at_work(db, self.checkout.top):
                self.result.outcome = AT_WORK
        return self.result.outcome == AT_WORK

    def _judge(self, changes: list[PendingChange], upstream: Upstream | None) -> Judge:
        top = self.checkout.top
        with self.runtime.board.read() as db:
            left = leftovers.find(db, self.state, top, [change.path for change in changes])
        configured = {vault.index for vault in self.runtime.settings.recall.vaults}
        indexes = {
            str(path.relative_to(top)): vault
            for vault in sources.vaults(self.runtime)
            if vault.index.path in configured and not vault.read_only
            if (path := vault.index.path.resolve()).is_relative_to(top)
        }
        published = self.checkout.commit_named(upstream.ref if upstream else "HEAD")
        return Judge(self.checkout, published, left, indexes, self.exclude, self.state.allowed)

    def _allow(
        self,
        name: str,
        folder: Path,
        judge: Judge,
        changes: list[PendingChange],
        upstream: Upstream | None,
    ) -> None:
        found = [held for change in changes for held in judge.change(change)]
        for commit in self.checkout.unpushed("HEAD", upstream) if upstream else []:
            found += judge.commit(commit)
        paths = {name, os.path.relpath(folder / name, self.checkout.top)}
        named = [
            held
            for held in found
            if held.path in paths or (len(name) >= 7 and (held.commit or "").startswith(name))
        ]
        if not named:
            raise BadInput(f"{name} is not held back; `longwatch git-sync` names all that is.")
        for held in named:
            self.state.allowed |= held.keys

    def _commit(self, judge: Judge, changes: list[PendingChange]) -> None:
        with ExitStack() as reading:
            for vault in judge.indexes.values():  # a reader keeps the writer out of the file
                reading.enter_context(vault.index.read())
            free = []
            for change in changes:
                self.result.held += (held := judge.change(change))
                if not held:
                    free.append(change)
            if not free or self._waits():  # one may have begun while we looked
                return
            self.checkout.stage(ours := [change.path for change in free if change.unstaged])
        message = f"Sync {utcnow().astimezone(self.runtime.zone):%F %R}"
        try:
            self.result.committed = self.checkout.commit([change.path for change in free], message)
        except GitError:
            self.checkout.unstage(ours)  # or after its next edit, a file would be partly staged
            raise

    def _push(self, upstream: Upstream) -> None:
        head = self.checkout.git.run("rev-parse", "HEAD")
        if self._waits():
            return
        # Our own commit too: a file may have changed since we read it, or a hook added one.
        judge = self._judge(self.checkout.changes(), upstream)
        commits = self.checkout.unpushed(head, upstream)
        if held := [one for commit in commits for one in judge.commit(commit)]:
            self.result.held = held + self.result.held
            raise LongwatchError("Nothing was pushed; take out of the history what must not leave.")
        if self.checkout.is_ahead(head, upstream):
            self.checkout.push(head, upstream)
            self.result.pushed = True
        self.result.outcome = "In sync."

    def alert(self) -> None:
        """Once for each finding, since a job that succeeds is not looked at."""
        found = {rules.key_of(held.name, held.reason): held for held in self.result.held}
        new = {
            key: held
            for key, held in found.items()
            if key not in self.state.told and held.reason not in _EXPECTED
        }
        if new:
            lines = [f"{held.name}: {held.detail}." for held in new.values()]
            title = f"git-sync is holding something back in {self.checkout.top}."
            with self.runtime.board.write() as db:
                key = f"git-sync:{rules.key_of(str(self.checkout.top), *new)}"
                alerts.event(db, key, title, "\n".join([WAY_OUT, *lines]))
        looked_at_all = self.result.ok and self.result.outcome != AT_WORK
        self.state.told = set(found) if looked_at_all else self.state.told | set(found)
