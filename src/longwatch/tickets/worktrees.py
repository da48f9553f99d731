"""A git worktree and branch for each ticket that asks. Uncommitted work is never deleted."""

from pathlib import Path

from longwatch.errors import LongwatchError
from longwatch.host.git import repository_of
from longwatch.runs.folder import Step
from longwatch.runtime import Runtime
from longwatch.store.tickets import Ticket

# A worktree with no index was cut off while it was being checked out, and holds no work yet.
_MAKE = """
if [ ! -e "$1/.git" ]; then
    git show-ref --quiet "refs/heads/$2" || git branch "$2" "$3" || exit
    git worktree add --force "$1" "$2"
elif [ ! -e "$(git -C "$1" rev-parse --absolute-git-dir)/index" ]; then
    git -C "$1" reset --hard
fi
"""
# The mark lies in the worktree's own git folder, and so goes when the worktree does.
_SET_UP_ONCE = """
mark="$(git rev-parse --absolute-git-dir)/longwatch-set-up"
[ -e "$mark" ] || { sh -c "$1" && touch "$mark"; }
"""


def path_of(runtime: Runtime, ticket: Ticket) -> Path:
    return runtime.paths.worktrees / f"ticket-{ticket.id}"


def branch_for(runtime: Runtime, ticket: Ticket) -> str:
    """Another board may have had a ticket of this number."""
    if ticket.branch:
        return ticket.branch
    git, name = runtime.git(Path(ticket.workdir)), f"longwatch/ticket-{ticket.id}"
    return f"{name}-{ticket.created_at:%Y%m%d%H%M%S}" if git.commit_of(name) else name


def prepare(runtime: Runtime, ticket: Ticket, branch: str) -> tuple[list[Step], Path, str]:
    """The steps that make it ready, the folder to work in, and the commit that it starts from."""
    source = Path(ticket.workdir)
    git, repository, tree = runtime.git(source), repository_of(source), path_of(runtime, ticket)
    base = git.ask("merge-base", "HEAD", branch) or git.head()
    if not repository or not base:
        raise LongwatchError(f"{source} is no longer in a git repository; put it back and retry.")
    steps = [Step.shell("worktree", _MAKE, tree, branch, base, cwd=source)]
    if ticket.setup:
        steps.append(Step.shell("set-up", _SET_UP_ONCE, ticket.setup))
    return steps, tree / source.relative_to(repository), base


def remove_if_committed(runtime: Runtime, ticket: Ticket) -> bool:
    """Its branch stays. Files that git ignores go with it."""
    tree = path_of(runtime, ticket)
    git = runtime.git(tree)
    # On a detached HEAD, commits could be on no branch. Git itself refuses if a file is changed
    # or new, unless it is configured not to look for new ones.
    if (tree / ".git").exists() and git.branch():
        strict = ("-c", "status.showUntrackedFiles=normal")
        git.ask(*strict, "worktree", "remove", str(tree), timeout=600)
    return not tree.exists()
