"""What the work has left in a worktree besides its commits. The runner runs this as a step.

Before the work it notes what set-up left, which is not the work's. After the work, and so before
verify can add files of its own, it notes the rest.
"""

import contextlib
import hashlib
import os
import shutil
import sys
from pathlib import Path

import msgspec

from longwatch.checkout import listing, snapshots
from longwatch.config.text import encodable
from longwatch.errors import LongwatchError
from longwatch.host.git import Git
from longwatch.runs.run_files import RunFile

MOST_NAMED = 50


class LeftoversOrder(RunFile, frozen=True):
    top: str
    prefix: list[str]  # of the git command
    unset: list[str]
    sets_aside: bool
    copied: list[str] = msgspec.field(default_factory=list)  # from the checkout


class Baseline(RunFile, frozen=True):
    uncommitted: dict[str, str]  # each with a digest of its content
    ignored: list[str]


class Leftovers(RunFile, frozen=True):
    head: str | None = None
    branch: str | None = None
    uncommitted: list[str] = msgspec.field(default_factory=list)
    set_aside: list[str] = msgspec.field(default_factory=list)  # ignored, and made by the work
    error: str | None = None


def order_in(folder: Path) -> Path:
    return folder / "leftovers-order.json"


def file_in(folder: Path) -> Path:
    return folder / "leftovers.json"


def now(git: Git) -> Leftovers:
    baseline = Baseline.read(_baseline_of(git))
    known = baseline.uncommitted if baseline else {}
    names = set(_uncommitted(git) if baseline else _changed(git))
    left = sorted(n for n in names if n not in known or known[n] != _digest(git.folder / n))
    return Leftovers(git.head(), git.branch(), [encodable(n) for n in left[: MOST_NAMED + 1]])


def put_back(folder: Path, top: Path, names: list[str]) -> None:
    """In place of whatever verify has made under the same names."""
    for name in names:
        kept, place = folder / "set-aside" / name, top.resolve() / name
        if os.path.lexists(kept) and place.parent.resolve() == place.parent:
            if place.is_dir() and not place.is_symlink():
                shutil.rmtree(place)
            place.unlink(missing_ok=True)
            _move(kept, place)


def _before(git: Git) -> None:
    if not (file := _baseline_of(git)).exists():
        found = {name: _digest(git.folder / name) for name in _uncommitted(git)}
        Baseline(found, listing.ignored_entries(git)).write(file)


def _after(git: Git, folder: Path, order: LeftoversOrder) -> None:
    baseline = Baseline.read(_baseline_of(git))
    made = _made_since(git, baseline, order.copied) if baseline and order.sets_aside else []
    # Written first, so that they are put back even if we are killed halfway.
    msgspec.structs.replace(now(git), set_aside=made).write(file_in(folder))
    for name in made:
        _move(git.folder / name, folder / "set-aside" / name)


def _made_since(git: Git, baseline: Baseline, copied: list[str]) -> list[str]:
    """Ignored files are in no commit, so verify must pass without them."""
    before = set(map(Path, [*baseline.ignored, *copied]))
    around = {parent for path in before for parent in path.parents}
    new = {
        path
        for path in map(Path, listing.ignored_entries(git))
        if path not in around and before.isdisjoint([path, *path.parents])
    }
    outermost = (path for path in sorted(new) if new.isdisjoint(path.parents))
    return [str(path) for path in outermost if listing.holds_work(git.folder / path)]


def _changed(git: Git) -> list[str]:
    flags = ("--no-renames", "--untracked-files=no", "--ignore-submodules=untracked")
    tracked = [e[3:] for e in git.run("status", "--porcelain", "-z", *flags).split("\0") if e]
    return [*tracked, *listing.unignored(git, list(listing.untracked(git, git.folder)))]


def _uncommitted(git: Git) -> list[str]:
    return [*_changed(git), *snapshots.unwatched(git)]


def _baseline_of(git: Git) -> Path:
    """In the worktree's own git folder, and so it goes when the worktree does."""
    return snapshots.git_dir(git) / "longwatch-baseline.json"


def _digest(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file():
        return ""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def main(when: str, folder: Path) -> None:
    order = LeftoversOrder.read(order_in(folder))
    assert order
    env = {name: value for name, value in os.environ.items() if name not in order.unset}
    git = Git(Path(order.top), env, timeout=300, prefix=order.prefix)
    try:
        if when == "before":
            _before(git)
        else:
            _after(git, folder, order)
    except (LongwatchError, OSError) as error:
        if when == "before":
            sys.exit(str(error))
        # No failure of this step, which would hide the worker's own report.
        so_far = Leftovers.read(file_in(folder)) or Leftovers()
        msgspec.structs.replace(so_far, error=str(error)).write(file_in(folder))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
