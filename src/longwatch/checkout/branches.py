"""Goes back to the person's branch, if it was the run that left it."""

import contextlib
from collections.abc import Callable, Iterable

from longwatch.checkout import snapshots
from longwatch.checkout.saving import Saved
from longwatch.checkout.trace import MOVE_HEAD, Command
from longwatch.host.git import Git, GitError


def was_moved_by_the_run(commands: Iterable[Command], branch: str | None) -> bool:
    """A person may switch branches while a ticket runs, and is not to be fought."""
    for command in commands:
        words = command.words
        names_it = any(word in ("-", branch) or word.endswith(f"/{branch}") for word in words)
        can_detach = command.name != "branch" and "--" not in words[:-1]  # paths follow that
        if command.name in MOVE_HEAD and (names_it if branch else can_detach):
            return True
    return False


def go_back(git: Git, saved: Saved, files: Callable[[], str]) -> str | None:
    """Returns a ref for what the run had on no branch, if anything. ``files`` makes their tree."""
    assert saved.head
    branch, left_at, ref = git.branch(), git.head(), f"{saved.ref}-left"
    if saved.branch and not git.commit_of(f"refs/heads/{saved.branch}"):
        git.run("branch", saved.branch, saved.head)
    back = ["--no-guess", saved.branch] if saved.branch else ["--detach", saved.head]
    if not branch and left_at not in (None, saved.head):
        git.run("update-ref", ref, str(left_at))
    try:
        git.run("switch", "--quiet", "--no-recurse-submodules", *back)
    except GitError:  # what it left uncommitted is in the way
        git.run("update-ref", ref, snapshots.commit(git, files(), [left_at], "Left by the run"))
        for procedure in ("rebase", "merge", "cherry-pick", "am"):
            with contextlib.suppress(GitError):
                git.run(procedure, "--quit")
        git.run("checkout", "--quiet", "--force", "--no-recurse-submodules", *back, "--")
    return ref if git.commit_of(ref) else None
