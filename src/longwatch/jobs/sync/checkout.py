"""What git-sync asks of a checkout, and does to it. Nothing here decides what may leave."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from longwatch.claude import placeholders
from longwatch.errors import LongwatchError
from longwatch.host.git import Git, GitError

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


@dataclass(frozen=True)
class PendingChange:
    path: str
    staged: bool
    unstaged: bool
    untracks: bool = False  # by `git rm --cached`, so the file may still be there
    moved_from: str | None = None  # the commit in the index, of a submodule that is at another


@dataclass(frozen=True)
class Blob:
    path: str
    id: str
    size: int


@dataclass(frozen=True)
class Upstream:
    ref: str
    remote: str
    push_remote: str
    push_ref: str  # the remote's own name for the branch


@dataclass(frozen=True)
class Checkout:
    git: Git

    @property
    def top(self) -> Path:
        return self.git.folder

    def branch(self) -> str:
        """Refuses a checkout that is in the middle of something."""
        if any(self._git_path(mark).exists() for mark in _UNFINISHED) or self.git.run(
            "ls-files", "--unmerged"
        ):
            raise LongwatchError("A merge or a rebase is unfinished; finish it by hand.")
        if not (name := self.git.run("branch", "--show-current")):
            raise LongwatchError("No branch is checked out; switch to one.")
        return name

    def changes(self) -> list[PendingChange]:
        flags = ("--porcelain=v2", "--untracked-files=all", "--ignore-submodules=dirty")
        found: dict[str, PendingChange] = {}
        for line in self._list("--no-optional-locks", "status", "-z", "--no-renames", *flags):
            if line.startswith("1 "):
                _, state, submodule, *_, in_index, path = line.split(" ", 8)
                found[path] = PendingChange(
                    path,
                    staged=state[0] != ".",
                    unstaged=state[1] != ".",
                    untracks=state == "D.",
                    moved_from=in_index if submodule.startswith("SC") else None,
                )
            elif line.startswith("? ") and not placeholders.is_one(self.top / line[2:]):
                found.setdefault(line[2:], PendingChange(line[2:], staged=False, unstaged=True))
        return list(found.values())

    def ignored(self, folder: Path) -> list[str]:
        """Paths from the top. A folder that is ignored whole is one, and ends in a slash."""
        flags = ("--others", "--ignored", "--exclude-standard", "--directory")
        return self._list("--literal-pathspecs", "ls-files", "-z", *flags, "--", str(folder))

    def stage(self, paths: Sequence[str]) -> None:
        # `git add` refuses a tracked file in an ignored folder.
        names = os.fsencode("".join(f"{path}\0" for path in paths))
        self.git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)

    def unstage(self, paths: Sequence[str]) -> None:
        _on_paths(self.git, paths, "reset", "--quiet")

    def has_moved_on(self, submodule: str, recorded: str) -> bool:
        """To a new commit after the recorded one. A merge leaves a submodule where it was."""
        inner = replace(self.git, folder=self.top / submodule)
        if not (inner.commit_of(f"{recorded}^{{commit}}") and inner.contains("HEAD", recorded)):
            return False
        find = f"--find-object={inner.run('rev-parse', 'HEAD')}"
        return not self.git.run("--literal-pathspecs", "log", "-1", find, "HEAD", "--", submodule)

    def commit(self, paths: Sequence[str], message: str) -> list[str]:
        """Those of these paths that are staged. Whatever else is staged stays so."""
        with self._copy_of_the_index() as git:
            staged = git.run("diff", "--cached", "--name-only", "--no-renames", "-z").split("\0")
            _on_paths(git, list(set(staged) - {"", *paths}), "reset", "--quiet")
            if not (chosen := sorted(set(staged) & set(paths))):
                return []
            git.run("commit", "--quiet", "--message", message)
        # A hook may have changed these, or added others, in the copy alone.
        made = self._paths_of("HEAD")
        self.unstage(list({*chosen, *made}))
        return made

    def upstream(self, branch: str) -> Upstream | None:
        atoms = "%(upstream) %(upstream:remotename) %(push:remotename) %(push) ."
        line = self.git.run("for-each-ref", f"--format={atoms}", f"refs/heads/{branch}")
        ref, remote, push_remote, tracking, *_ = line.split(" ") if line else [""] * 4
        if not ref or remote == ".":
            return None
        push_remote = push_remote or remote
        if not tracking and push_remote == remote:
            raise LongwatchError(
                f"Git would not push {branch}, whose upstream is {ref}; see `git push --dry-run`."
            )
        name = tracking.removeprefix(f"refs/remotes/{push_remote}/") or branch
        return Upstream(ref, remote, push_remote, f"refs/heads/{name}")

    def merge(self, upstream: Upstream) -> int:
        """Returns how many commits came. The files change only by a fast-forward, since no other
        merge spares an ignored file."""
        self.git.run("fetch", "--quiet", "--no-recurse-submodules", upstream.remote)
        ours, target = self.git.run("rev-parse", "HEAD", upstream.ref).split()
        span = f"{ours}...{target}"
        ahead, behind = map(int, self.git.run("rev-list", "--left-right", "--count", span).split())
        if not behind:
            return 0
        if ahead:
            if not (tree := self.git.find("merge-tree", "--write-tree", ours, target)):
                raise LongwatchError("There is a conflict with the upstream; merge it by hand.")
            signs = self.git.find("config", "--type=bool", "commit.gpgSign") == "true"
            options = ["-p", ours, "-p", target, "-m", f"Merge {upstream.ref.split('/', 2)[-1]}"]
            target = self.git.run("commit-tree", *options, *(["-S"] if signs else []), tree)
        try:
            self.git.run(
                "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", target
            )
        except GitError as error:
            raise LongwatchError(f"The upstream was not merged. {error}") from None
        return behind

    def unpushed(self, head: str, upstream: Upstream) -> list[str]:
        """Oldest first."""
        known = (upstream.ref, f"--remotes={upstream.push_remote}")
        return self.git.run("rev-list", "--reverse", head, "--not", *known).split()

    def is_ahead(self, head: str, upstream: Upstream) -> bool:
        tracking = upstream.push_ref.replace("heads", f"remotes/{upstream.push_remote}", 1)
        return self.git.commit_of(tracking) != head

    def push(self, head: str, upstream: Upstream) -> None:
        """That commit alone: no later one, no tag and no submodule has been checked."""
        flags = ("--quiet", "--no-follow-tags", "--recurse-submodules=check")
        self.git.run("push", *flags, upstream.push_remote, f"{head}:{upstream.push_ref}")

    def blobs(self, commit: str) -> dict[str, Blob]:
        found = {}
        for line in self._list("ls-tree", "-r", "-l", "-z", commit):
            facts, _, path = line.partition("\t")
            _, kind, name, size = facts.split()
            if kind == "blob":
                found[path] = Blob(path, name, int(size))
        return found

    def blobs_added_by(self, commit: str) -> list[Blob]:
        """Of a merge, those that are in neither parent."""
        blobs = self.blobs(commit)
        return [blobs[path] for path in self._paths_of(commit) if path in blobs]

    def text_of(self, blob: Blob) -> str:
        return os.fsencode(self.git.run("cat-file", "blob", blob.id)).decode(errors="replace")

    def message_of(self, commit: str) -> str:
        return self.git.run("log", "-1", "--no-show-signature", "--format=%B", commit)

    def commit_named(self, name: str) -> str | None:
        return self.git.commit_of(f"{name}^{{commit}}")

    def _paths_of(self, commit: str) -> list[str]:
        flags = ("--no-commit-id", "--name-only", "--no-renames", "--root")
        return self._list("diff-tree", "-r", "-c", "-z", *flags, commit)

    def _list(self, *args: str) -> list[str]:
        return [item for item in self.git.run(*args).split("\0") if item]

    def _git_path(self, name: str) -> Path:
        return self.top / self.git.run("rev-parse", "--git-path", name)

    @contextmanager
    def _copy_of_the_index(self) -> Iterator[Git]:
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copy2(self._git_path("index"), folder)
            yield replace(self.git, env={**self.git.env, "GIT_INDEX_FILE": str(copy)})


def _on_paths(git: Git, paths: Sequence[str], *args: str) -> None:
    """Names are no patterns, and may be too many for a command line."""
    if not paths:
        return  # git would take that for all of them
    with tempfile.NamedTemporaryFile() as file:
        file.write(os.fsencode("\0".join(paths)))
        file.flush()
        git.run(
            "--literal-pathspecs", *args, f"--pathspec-from-file={file.name}", "--pathspec-file-nul"
        )
