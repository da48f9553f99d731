"""Makes a worktree, or brings it up to date. It reads its order, as JSON, from its input."""

import contextlib
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from longwatch.errors import LongwatchError
from longwatch.host.git import Git
from longwatch.worktrees.scripts import submodules
from longwatch.worktrees.scripts.copies import LocalCopies

SET_UP = "longwatch-set-up"  # a mark in the worktree's own git folder
PATIENCE = 24 * 3600  # seconds; the runner holds the run to its own limit
# git-crypt and transcrypt look for their keys in each worktree's own git folder.
_KEYS_OF_FILTERS = ("git-crypt", "crypt")


class WorktreeOrder(NamedTuple):
    checkout: str
    top: str
    folder: str
    commit: str
    branch: str | None
    files: list[str]
    dependencies: list[str]
    reserve: int


def make(order: WorktreeOrder) -> None:
    checkout, top = Path(order.checkout), Path(order.top)
    git = Git(top, os.environ, timeout=PATIENCE)
    if not order.branch and not _git_dir(top):  # a private one holds nobody's work
        for left in top.iterdir():
            shutil.rmtree(left) if left.is_dir() and not left.is_symlink() else left.unlink()
    if not (top / ".git").exists():
        _add(Git(checkout, os.environ, timeout=PATIENCE), order)
    if not (git_dir := _git_dir(top)):
        raise LongwatchError(
            f"Git no longer knows the worktree {top}; save what you need from it, and delete it."
        )
    # Whatever held one of these was a run's, and has been ended.
    for name in ("index.lock", "HEAD.lock"):
        (git_dir / name).unlink(missing_ok=True)
    for name in _KEYS_OF_FILTERS:
        if (keys := git_dir.parent.parent / name).is_dir():
            with contextlib.suppress(FileExistsError):
                (git_dir / name).symlink_to(keys)

    _copy(order, LocalCopies(top, git_dir))  # first, since a filter may be among them
    if not order.branch:
        (git_dir / SET_UP).unlink(missing_ok=True)
        git.run(
            "checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", order.commit
        )
        kept = (literal(name) for name in (*order.files, *order.dependencies))
        git.run("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in kept))
    elif not (git_dir / "index").exists():  # it is new, or was cut off before it held any work
        git.run("reset", "--quiet", "--hard", "--no-recurse-submodules")
    submodules.fill(git, checkout, afresh=not order.branch)
    Path(order.folder).mkdir(parents=True, exist_ok=True)  # git has no empty folders


def literal(name: str) -> str:
    """A pattern for an ignore file, which matches only this path from the top."""
    return "/" + re.sub(r"([*?\[\\ ])", r"\\\1", name).replace("\n", "?")


def _add(git: Git, order: WorktreeOrder) -> None:
    if order.branch and not git.commit_of(f"refs/heads/{order.branch}"):
        git.run("branch", "--no-track", order.branch, order.commit)
    at = [order.branch] if order.branch else ["--detach", order.commit]
    # Twice, for one that git still counts as being made.
    git.run("worktree", "add", "--quiet", "--force", "--force", "--no-checkout", order.top, *at)


def _git_dir(top: Path) -> Path | None:
    with contextlib.suppress(OSError):
        named = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir: ").rstrip("\n")
        if (named / "commondir").exists():
            return named.resolve()
    return None


def _copy(order: WorktreeOrder, copies: LocalCopies) -> None:
    for name in (*order.dependencies, *order.files):
        copies.update(
            Path(order.checkout),
            name,
            is_dependency=name in order.dependencies,
            keeps_changes=bool(order.branch),
            reserve=order.reserve,
        )


def main() -> None:
    try:
        make(WorktreeOrder(**json.load(sys.stdin)))
    except (LongwatchError, OSError) as error:
        sys.exit(str(error))
