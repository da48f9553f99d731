"""Makes the commit that a target is to move to. No checkout and no branch is touched."""

from dataclasses import dataclass

from longwatch.host.git import Git, GitError
from longwatch.scrub import scrub
from longwatch.store.tickets import Ticket

TRAILER = "Longwatch-Ticket"
SUMMARY_LIMIT = 2000  # characters of it in a commit's message


class Conflict(Exception):
    def __init__(self, files: list[str]) -> None:
        more = f", and {len(files) - 10} more" if len(files) > 10 else ""
        super().__init__(", ".join(files[:10]) + more)


@dataclass(frozen=True)
class Merger:
    git: Git
    confined: Git  # for merging, which runs the repository's merge drivers

    def merge(self, onto: str, work: str, message: str) -> str:
        """A merge commit, even where a fast-forward would do, so that a ticket lands as one."""
        return self.commit(self._merged_tree(onto, work), [onto, work], message)

    def join(self, ours: str, theirs: str, message: str) -> str:
        """The nearest commit that holds both."""
        if self.git.contains(ours, theirs):
            return ours
        return theirs if self.git.contains(theirs, ours) else self.merge(ours, theirs, message)

    def commit(self, tree: str, parents: list[str], message: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        if self.git.find("config", "--type=bool", "commit.gpgSign") == "true":
            options.append("-S")  # which commit-tree does not look up
        return self.git.run("commit-tree", *options, tree, stdin=message.encode(errors="replace"))

    def _merged_tree(self, ours: str, theirs: str) -> str:
        merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
        try:
            return self.confined.run(*merge, timeout=300).rstrip("\0")
        except GitError as error:
            if error.code != 1 or not error.output:
                raise
            raise Conflict(error.output.rstrip("\0").split("\0")[1:]) from None


def message_for(ticket: Ticket) -> str:
    summary = scrub(ticket.summary or "").strip()[:SUMMARY_LIMIT]  # a push cannot be taken back
    return (
        "\n\n".join(filter(None, [scrub(ticket.title), summary, f"{TRAILER}: {ticket.id}"])) + "\n"
    )


def trees_of(git: Git, *commits: str) -> list[str]:
    return git.run("rev-parse", *(f"{commit}^{{tree}}" for commit in commits)).split()


def taken_off(git: Git, target: str, onto: str, work: str) -> str | None:
    """The last commit under the work that the target once stood at, and no longer has."""
    former = set(git.run("rev-list", "--walk-reflogs", f"refs/heads/{target}", "--").split())
    new = git.run("rev-list", "--topo-order", work, f"^{onto}", "--").split()
    return next((commit for commit in new if commit in former), None)


def is_landing_of(git: Git, commit: str, ticket_id: int) -> bool:
    return bool(_landings(git, ticket_id, "--max-count=1", "--no-walk", commit))


def brought_in(git: Git, tip: str, work: str, ticket_id: int) -> str:
    """Of a branch that has the work: the ticket's landing, or else whatever came with the work."""
    since = ("--ancestry-path", f"{work}..{tip}")
    if landings := _landings(git, ticket_id, *since):
        return landings[-1]
    with_it = {work, *git.run("rev-list", *since).split()}
    on_the_branch = git.run("rev-list", "--first-parent", tip, f"^{work}^@").split()
    return [commit for commit in on_the_branch if commit in with_it][-1]


def _landings(git: Git, ticket_id: int, *commits: str) -> list[str]:
    each = f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x20)"
    lines = git.run("rev-list", "--merges", "--no-commit-header", each, *commits).splitlines()
    return [commit for commit, *ids in map(str.split, lines) if str(ticket_id) in ids]
