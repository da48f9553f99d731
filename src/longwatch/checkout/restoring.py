"""After a run: goes back to the person's branch, and puts back what the run discarded.

It can be repeated, since a crash may come before its result is stored.
"""

import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from longwatch.checkout import branches, listing, saving, snapshots, trace
from longwatch.checkout.saving import Saved, SavedCheckout
from longwatch.checkout.snapshots import Change
from longwatch.errors import LongwatchError
from longwatch.host import files
from longwatch.host.git import Git
from longwatch.runs import records
from longwatch.runs.folder import RunFolder, if_readable
from longwatch.runs.run_files import RunFile
from longwatch.runtime import Runtime
from longwatch.store.runs import Run

LATE = 60  # seconds after its end, by which a person may be at work in the checkout again


class Left(RunFile, frozen=True):
    """What a run left uncommitted, which the next run of the same work is free to undo."""

    files: dict[str, str | None]


@dataclass
class RestoreReport:
    notes: list[str] = field(default_factory=list)
    refs: list[str] = field(default_factory=list)  # that still hold something


def changed_by_runs(folder: RunFolder) -> list[str]:
    """Files of the checkout that changed during this run or an earlier one, once it is restored."""
    left = if_readable(Left, folder.path / _left_file(0))
    return list(left.files) if left else []


def restore(runtime: Runtime, run: Run, *, as_written: bool = False) -> RestoreReport:
    """``as_written`` is for the user's own command, whose deletions and branch stand."""
    folder, report = records.folder_of(runtime, run), RestoreReport()
    record = if_readable(SavedCheckout, saving.file_in(folder))
    for position, saved in enumerate(record.repositories if record else []):
        own = RestoreReport()
        try:
            trace.collect(saved.trace(folder), folder)
            git = saving.git_for(runtime, Path(saved.top))
            _Restorer(runtime, run, folder, git, saved, own, as_written, position).restore()
        except (LongwatchError, OSError) as error:
            own.notes.append(f"The checkout could not be looked over: {error}")
            if saved.commit and saved.ref not in own.refs:
                own.refs.append(saved.ref)
                own.notes.append(f"What was uncommitted before the run is in {saved.ref}.")
        report.notes += [f"In {saved.top}: {note}" if position else note for note in own.notes]
        report.refs += [ref for ref in own.refs if ref not in report.refs]
    return report


@dataclass
class _Restorer:
    runtime: Runtime
    run: Run
    folder: RunFolder
    git: Git
    saved: Saved
    report: RestoreReport
    as_written: bool
    position: int  # 0 for the checkout; more for a submodule, whose HEAD moves with its parent's

    def restore(self) -> None:
        may_write = not self._is_in_use()
        if self.saved.commit:  # the run could have deleted it
            self.git.run("update-ref", self.saved.ref, self.saved.commit)
        if may_write and not self.as_written and not self.position:
            may_write = self._go_back()
        self._stashes()
        is_needed = self._files(may_write=may_write) | self._commits()
        if is_needed:
            self.report.refs.append(self.saved.ref)
        elif self.saved.commit:
            self.git.run("update-ref", "-d", self.saved.ref)
        self._copies(may_write=may_write and not self.as_written)

    def _is_in_use(self) -> bool:
        """By another run, or by a person since this one ended while Longwatch was down."""
        with self.runtime.board.read() as db:
            others = [run for run in records.open_anywhere(db) if run.id != self.run.id]
        if any(run.repository == self.saved.top for run in others):
            return True
        exit_file, git = self.folder.path / "exit.json", self.git
        if not exit_file.exists() or time.time() < (ended := exit_file.stat().st_mtime) + LATE:
            return False
        marks = (git.run("rev-parse", "--git-path", name) for name in ("HEAD", "index"))
        touched = [*marks, *snapshots.tracked_changes(git)]
        return any(files.changed_at(git.folder / name) > ended for name in touched)

    def _go_back(self) -> bool:
        """Says whether the checkout is where it was."""
        saved, branch = self.saved, self.git.branch()
        if branch == saved.branch or not saved.head:
            return True
        was = saved.branch or saved.head[:8]
        if not branches.was_moved_by_the_run(trace.commands(self.folder), branch):
            self.report.notes.append(
                f"Somebody else took the checkout off {was}, so it is left alone."
            )
            return False
        ref = branches.go_back(self.git, saved, self._now)
        self.report.notes.append(f"The run left {was}, and the checkout is back on it.")
        if ref:
            self.report.notes.append(f"What it had on no branch is in {ref}.")
            self.report.refs.append(ref)
        return True

    def _stashes(self) -> None:
        there = {commit for commit, _ in saving.stashes(self.git)}
        lost = [stash for stash in reversed(self.saved.stashes) if stash[0] not in there]
        if lost and not self.as_written:
            for commit, subject in lost:
                self.git.run("stash", "store", "--quiet", "--message", subject, commit)
            self.report.notes.append(f"Stashes that the run dropped are back: {len(lost)}.")

    def _files(self, *, may_write: bool) -> bool:
        """Says whether the saved ref holds something that the checkout does not."""
        git, saved = self.git, self.saved
        base = saved.head or snapshots.tree(git, None, [])
        before = snapshots.changes(git, base, saved.commit) if saved.commit else {}
        by_the_run = snapshots.changes(git, saved.commit or base, self._now(*before))
        ours = self._left_by_earlier_runs()
        theirs = {p: c for p, c in before.items() if p not in ours or ours[p] != c.new}
        ours |= {path: change.new for path, change in by_the_run.items() if path not in theirs}
        Left(ours).write(self.folder.path / _left_file(self.position))
        if not saved.commit:
            return False

        touched = sorted(theirs.keys() & by_the_run.keys())
        moved = {change.new for change in by_the_run.values() if change.new and not change.old}
        back = [
            path
            for path in touched
            if may_write and self._was_discarded(path, theirs[path], by_the_run[path], moved)
        ]
        self._put_back(saved.commit, back, theirs)
        if kept := [path for path in touched if path not in back]:
            self.report.notes.append(
                f"The run changed files in which you had uncommitted work: {some(kept)}. "
                f"`git diff {saved.ref}` shows how they differ from yours."
            )
        raw = saved.unfiltered(self.folder)
        if whole := [path for path in kept if (raw / path).exists()]:
            self.report.notes.append(f"Git filters {some(whole)}; {raw} has them as they were.")
        # Nothing tells an earlier run's edits from those that a person made while it ran.
        earlier = sorted(before.keys() & by_the_run.keys() - theirs.keys())
        if undone := [
            p for p in earlier if self._was_discarded(p, before[p], by_the_run[p], moved)
        ]:
            self.report.notes.append(
                f"The run discarded what had changed during an earlier run: {some(undone)}. "
                f"If any of that was yours, it is in {saved.ref}."
            )
        return bool(kept or undone) | self._staged(base, before, back)

    def _was_discarded(self, path: str, theirs: Change, now: Change, moved: set[str]) -> bool:
        if now.new != theirs.old:
            return False
        if theirs.old:
            return True
        file = Path(self.saved.top, path)
        is_blocked = file.is_dir() or any(p.is_symlink() or p.is_file() for p in file.parents)
        return not (self.as_written or theirs.new in moved or is_blocked)

    def _put_back(self, commit: str, paths: list[str], theirs: dict[str, Change]) -> None:
        for path in paths:
            if not theirs[path].new:  # they had deleted it
                Path(self.saved.top, path).unlink()
        snapshots.restore(self.git, commit, [p for p in paths if theirs[p].new], where="--worktree")
        for path in paths:
            if (
                raw := self.saved.unfiltered(self.folder) / path
            ).is_file() and not raw.is_symlink():
                shutil.move(raw, Path(self.saved.top, path))
        if paths:
            self.report.notes.append(
                f"Your uncommitted work that the run discarded is back: {some(paths)}."
            )

    def _staged(self, base: str, before: dict[str, Change], back: list[str]) -> bool:
        """Says whether a version that was only in the index is now only in the ref."""
        git, staged = self.git, self.saved.staged
        if not staged or not (was := snapshots.changes(git, base, staged)):
            return False
        differs = snapshots.changes(git, staged, snapshots.staged_tree(git) or base)
        again = [path for path in back if path in was and path in differs]
        snapshots.restore(git, staged, again, where="--staged")
        on_disk = {path: change.new for path, change in before.items()}
        lost = [p for p in was.keys() & differs.keys() - set(again) if was[p].new != on_disk.get(p)]
        if lost:
            where = f"{self.saved.ref}^{2 if self.saved.head else 1}"
            self.report.notes.append(f"What you had staged of {some(lost)} is in {where}.")
        return bool(lost)

    def _commits(self) -> bool:
        """Says whether the ref now keeps commits that the run took off the branch."""
        git, saved = self.git, self.saved
        if self.as_written or self.position or not saved.head or git.head() == saved.head:
            return False
        if git.run(
            "for-each-ref", "--count=1", "--contains", saved.head, "refs/heads", "refs/remotes"
        ):
            return False
        git.run("update-ref", saved.ref, saved.commit or saved.head)
        self.report.notes.append(
            f"The run rewrote history. {saved.ref} keeps {saved.head[:8]}, where it began."
        )
        return True

    def _copies(self, *, may_write: bool) -> None:
        stamps, notes = self.saved.stamps, self.report.notes
        if not stamps:
            return
        rebuilt = listing.rebuilt(self.git, Path(self.saved.within), stamps)
        found = self.saved.copies(self.folder).put_back(stamps, rebuilt, may_write=may_write)
        if found.back:
            notes.append(f"Files outside git that the run removed are back: {some(found.back)}.")
        for folder, names in found.kept.items():
            notes.append(f"The run changed {some(names)}; {folder} has them as they were.")
        if found.lost:
            notes.append(f"The run changed {some(found.lost)}, of which no copy could be kept.")

    def _now(self, *also: str) -> str:
        small, _ = saving.uncommitted(self.runtime, self.git, Path(self.saved.within))
        return snapshots.tree(self.git, self.git.head(), [*small, *also])

    def _left_by_earlier_runs(self) -> dict[str, str | None]:
        with self.runtime.board.read() as db:
            earlier = records.earlier(db, self.run)
        found = (
            records.folder_of(self.runtime, run).path / _left_file(self.position)
            for run in earlier[::-1]
        )
        return next((dict(left.files) for file in found if (left := if_readable(Left, file))), {})


def _left_file(position: int) -> str:
    return f"left-{position}.json"


def some(paths: list[str]) -> str:
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
