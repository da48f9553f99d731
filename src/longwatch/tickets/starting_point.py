"""The commit that a ticket's branch starts from: its target, with the work that it comes after."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from longwatch.errors import LongwatchError
from longwatch.host.git import Git, GitError, repository_of
from longwatch.runs import confinement
from longwatch.runtime import Runtime
from longwatch.store.reasons import Reason
from longwatch.store.tickets import Ticket
from longwatch.tickets import dependencies


@dataclass(frozen=True)
class EarlierWork:
    ticket: int
    commit: str


def of(runtime: Runtime, ticket: Ticket) -> str:
    """Work that conflicts with other work is left out, for the agent to merge."""
    git = runtime.git(Path(ticket.workdir))
    start = git.commit_of(f"refs/heads/{ticket.target}") if ticket.target else git.head()
    if not start:
        what = f"branch {ticket.target}" if ticket.target else "commit"
        raise LongwatchError(f"{ticket.workdir} no longer has a {what}; put it back and retry.")
    missing = _missing_from(runtime, git, _earlier(runtime, ticket), start)
    for work in missing:
        merged = _merged(confinement.git(runtime, git.folder), start, work)
        # If it conflicts with the target, the work matters more. Its landing brings the target in.
        start = merged or (work.commit if work is missing[0] else start)
    return start


def unmerged(runtime: Runtime, ticket: Ticket) -> list[EarlierWork]:
    """What its folder lacks of the work that it comes after."""
    if not (earlier := _earlier(runtime, ticket)):
        return []
    git = runtime.git(Path(ticket.workdir))
    if ticket.worktree:
        tip = git.commit_of(f"refs/heads/{ticket.branch}") or ticket.base_commit
    else:
        tip = git.head()
    return _missing_from(runtime, git, earlier, tip) if tip else []


def _earlier(runtime: Runtime, ticket: Ticket) -> Sequence[Ticket]:
    with runtime.board.read() as db:
        return dependencies.before(db, ticket)


def _missing_from(
    runtime: Runtime, git: Git, earlier: Sequence[Ticket], commit: str
) -> list[EarlierWork]:
    """The work of those tickets, in this repository, that this commit lacks."""
    found = []
    for one in earlier:
        work = _work_of(git, one) if _shares_a_repository(runtime, one, git) else None
        if work and not git.contains(commit, work):
            found.append(EarlierWork(one.id, work))
    return found


def _shares_a_repository(runtime: Runtime, ticket: Ticket, git: Git) -> bool:
    theirs = Path(ticket.workdir)
    is_there = theirs.is_dir() and repository_of(theirs)
    return bool(is_there) and runtime.git(theirs).common_dir() == git.common_dir()


def _work_of(git: Git, ticket: Ticket) -> str | None:
    """A person may have mended its branch since, or have deleted it."""
    if not (ticket.landed_commit or ticket.done_commit or ticket.commits):
        return None
    if ticket.reason_code is Reason.CLOSED and not ticket.landed_commit:
        return None  # it passed no check, and must not land as a part of another's work
    branch = f"refs/heads/{ticket.branch}" if ticket.worktree else None
    names = filter(None, [ticket.landed_commit, branch, ticket.done_commit, *ticket.commits[-1:]])
    return next(filter(None, (git.commit_of(f"{name}^{{commit}}") for name in names)), None)


def _merged(git: Git, start: str, work: EarlierWork) -> str | None:
    if git.contains(start, work.commit):
        return start
    if git.contains(work.commit, start):
        return work.commit
    try:
        tree = git.run("merge-tree", "--write-tree", "--no-messages", start, work.commit)
    except GitError as error:
        if error.code in (1, 129):  # a conflict, or a git from before 2.38
            return None
        raise
    message = f"Merge the work of ticket {work.ticket}"
    return git.run("commit-tree", tree, "-p", start, "-p", work.commit, "-m", message)
