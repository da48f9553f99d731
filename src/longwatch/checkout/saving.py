"""Before a run: saves what is uncommitted, under a ref and in the run's folder."""

import itertools
import os
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec

from longwatch.checkout import copies, listing, snapshots, trace
from longwatch.checkout.copies import SavedCopies, Stamp
from longwatch.errors import LongwatchError
from longwatch.host.git import Git, repository_of
from longwatch.runs import confinement, records
from longwatch.runs.folder import RunFolder, if_readable
from longwatch.runs.run_files import RunFile
from longwatch.runtime import Runtime
from longwatch.store import ageing
from longwatch.store.runs import Run

REFS = "refs/longwatch/saved"
LARGE = 10 << 20  # bytes; a larger untracked file would bloat the repository for good
MOST_UNTRACKED, MOST_IGNORED = 20_000, 5_000
PATIENCE = 300  # seconds for one git call


class Saved(msgspec.Struct, frozen=True):
    """Of one repository: the checkout, or a submodule of it."""

    top: str
    git_dir: str
    within: str  # where untracked files were looked for
    branch: str | None
    head: str | None
    stashes: list[tuple[str, str]]  # each one's commit and subject, the latest first
    ref: str
    commit: str | None  # of the files, if any was uncommitted
    staged: str | None  # the index's tree
    stamps: dict[str, Stamp]  # of the files that are kept outside git

    def copies(self, folder: RunFolder) -> SavedCopies:
        return _copies(folder, Path(self.top), Path(self.git_dir))

    def unfiltered(self, folder: RunFolder) -> Path:
        return _copies(folder, Path(self.top), Path(self.git_dir), "unfiltered").folder

    def trace(self, folder: RunFolder) -> Path:
        """Git lists the run's own commands here, where the sandbox lets it write."""
        return Path(self.git_dir, f"longwatch-trace-{folder.tag}")


class SavedCheckout(RunFile, frozen=True):
    repositories: list[Saved]  # the checkout first


def file_in(folder: RunFolder) -> Path:
    return folder.path / "checkout.json"


def collect_trace(folder: RunFolder) -> bool:
    """Says whether the run was traced."""
    if record := if_readable(SavedCheckout, file_in(folder)):
        trace.collect(record.repositories[0].trace(folder), folder)
    return bool(record)


def git_for(runtime: Runtime, top: Path) -> Git:
    return replace(confinement.git(runtime, top), timeout=PATIENCE)


def save(runtime: Runtime, run: Run, cwd: Path, *, lightly: bool = False) -> dict[str, str]:
    """Returns variables for the run. ``lightly`` is for what may run every minute: it copies
    nothing, and leaves ignored files out."""
    if not (top := repository_of(cwd)):
        return {}
    folder, git = records.folder_of(runtime, run), git_for(runtime, top)
    # That setting marks a repository which is a small part of its folder, as of a whole home.
    is_sparse = git.find("config", "status.showUntrackedFiles") == "no"
    repositories, found = [(git, cwd.resolve() if is_sparse else top)], []
    for git, within in repositories:  # it grows, down the submodules
        found.append(_save_one(runtime, run, git, within, lightly=lightly))
        repositories += [(git_for(runtime, path), path) for path in snapshots.submodules(git)]
    SavedCheckout(found).write(file_in(folder))
    return trace.variables(found[0].trace(folder))


def _save_one(runtime: Runtime, run: Run, git: Git, within: Path, *, lightly: bool) -> Saved:
    folder, git_dir = records.folder_of(runtime, run), snapshots.git_dir(git)
    small, large = uncommitted(runtime, git, within)
    if not lightly:
        ignored = listing.ignored(git, within, but=runtime.paths.data)
        large += itertools.islice(ignored, MOST_IGNORED)
    room = 0 if lightly else copies.TOTAL_LIMIT
    stamps = _copies(folder, git.folder, git_dir).keep(dict.fromkeys(large), room=room)

    ref, commit, staged, head, stashed = (
        f"{REFS}/{ref_name(run)}",
        None,
        None,
        git.head(),
        stashes(git),
    )
    if small or stashed:
        raw = _copies(folder, git.folder, git_dir, "unfiltered")
        raw.keep(snapshots.filtered(git, small))
        shutil.rmtree(raw.links, ignore_errors=True)  # a filter for such large files loses nothing
        staged, what = snapshots.staged_tree(git), f"before run {run.id} of {run.work_name}"
        index = staged and snapshots.commit(git, staged, [head], f"The index {what}")
        parents = [head, index, *(one for one, _ in stashed)]  # so that no gc takes a dropped one
        commit = snapshots.commit(
            git, snapshots.tree(git, head, small), parents, f"Uncommitted files {what}"
        )
        git.run("update-ref", ref, commit)
    paths = (str(git.folder), str(git_dir), str(within))
    return Saved(*paths, git.branch(), head, stashed, ref, commit, staged, stamps)


def _copies(folder: RunFolder, top: Path, git_dir: Path, kind: str = "saved") -> SavedCopies:
    own = f"{top.name}-{zlib.crc32(os.fsencode(top)):08x}"
    return SavedCopies(top, folder.path / kind / own, git_dir / f"longwatch-{kind}-{folder.tag}")


def uncommitted(runtime: Runtime, git: Git, within: Path) -> tuple[list[str], list[str]]:
    """Those for a snapshot, and those that are too large for one or that git cannot hold."""
    top = git.folder
    found = list(
        itertools.islice(listing.untracked(git, within, but=runtime.paths.data), MOST_UNTRACKED + 1)
    )
    if len(found) > MOST_UNTRACKED:
        raise LongwatchError(
            f"{within} has over {MOST_UNTRACKED:,} untracked files, which is too many to keep "
            "safe; commit or ignore them, or use a worktree."
        )
    small, large = [*snapshots.tracked_changes(git), *snapshots.unwatched(git)], list[str]()
    for name in listing.unignored(git, found):
        path = top / name
        if not (path.is_symlink() or os.access(path, os.R_OK)):
            continue
        is_nested = repository_of(path.parent) != top
        (large if is_nested or path.lstat().st_size > LARGE else small).append(name)
    return small, large


def stashes(git: Git) -> list[tuple[str, str]]:
    lines = git.run("stash", "list", "--format=%H %gs").splitlines()
    return [(line[: line.index(" ")], line[line.index(" ") + 1 :]) for line in lines]


def ref_name(run: Run) -> str:
    """With the tag, since another board may have had a run of this number."""
    return f"{run.kind}-{run.owner_id}-{run.tag[:8]}"


def forget_old_job_refs(runtime: Runtime, cwd: Path) -> None:
    """A job that runs every minute could leave one every minute."""
    git = runtime.git(cwd)
    listed = git.run("for-each-ref", "--format=%(committerdate:unix) %(refname)", f"{REFS}/job-*")
    if not listed:
        return
    with runtime.board.read() as db:
        cutoff = ageing.cutoff(db, runtime.settings.audit.keep).timestamp()
    for made_at, ref in map(str.split, listed.splitlines()):
        if int(made_at) < cutoff:
            git.run("update-ref", "-d", ref)
