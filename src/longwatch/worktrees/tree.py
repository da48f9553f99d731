"""Where a worktree lies, what it is made from, and its removal."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from longwatch.checkout import leftovers
from longwatch.errors import LongwatchError
from longwatch.host.git import Git, repository_of
from longwatch.runs import confinement, git_settings
from longwatch.runtime import Runtime
from longwatch.worktrees.scripts.copies import LocalCopies


@dataclass(frozen=True)
class Worktree:
    checkout: Path  # the top of the user's
    source: Path  # the folder in it that the work is about
    top: Path

    @classmethod
    def of(cls, source: Path, top: Path) -> Self:
        if not (checkout := repository_of(source)):
            raise LongwatchError(
                f"{source} is no longer in a git repository; put it back and retry."
            )
        return cls(checkout, source.resolve(), top)

    @property
    def folder(self) -> Path:
        """Its counterpart of the source, where commands run."""
        return self.top / self.source.relative_to(self.checkout)

    def holds_longwatch(self, runtime: Runtime) -> bool:
        """Whether the checkout does, as a repository of dotfiles can."""
        needed = (self.top, Path(runtime.agent_env["HOME"]))
        return any(path.resolve().is_relative_to(self.checkout) for path in needed)


def copies_in(git: Git) -> LocalCopies:
    return LocalCopies(git.folder, Path(git.run("rev-parse", "--absolute-git-dir")))


def is_committed(runtime: Runtime, top: Path) -> bool:
    """What set-up left is nobody's work. On a detached HEAD, commits could be on no branch."""
    git = replace(confinement.git(runtime, top), timeout=600)
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
    changed = git.run("status", *flags, "--ignore-submodules=none").split("\0")
    if any((top / entry[3:] / ".git").exists() for entry in changed if entry):
        return False  # a submodule has changes
    left = leftovers.now(git)
    return bool(left.branch) and not left.uncommitted


def remove(runtime: Runtime, top: Path) -> None:
    """With all that is in it. Its branch stays."""
    if (top / ".git").exists():
        git = confinement.git(runtime, top, write=[top.parent])
        git.run("worktree", "remove", "--force", str(top), timeout=600)
    with contextlib.suppress(OSError):
        top.rmdir()  # if git never came to fill it
    git_settings.forget(top)
