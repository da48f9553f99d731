"""Runs a check under bubblewrap, with the worktree's files at the checkout's path too.

So whatever leads back to the checkout, be it an install, a link or a script, finds the branch.
"""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from longwatch.errors import LongwatchError
from longwatch.host import confine
from longwatch.host.git import Git


class ViewOrder(NamedTuple):
    checkout: str
    top: str
    command: str
    limits: str  # their file, if it is to be confined as well


def named_in(command: str, checkout: Path, home: str) -> list[Path]:
    """The paths in the checkout that a command spells out, as far as they are plain."""
    command = re.sub(r"""["']|\\(?= )""", "", command)
    command = re.sub(r"(?<![\w/])~(?=/)|\$HOME\b|\$\{HOME\}", lambda _: home, command)
    path = rf"(?<![\w.-]){re.escape(str(checkout))}(?![\w.-])[^\s;|&()<>:$*]*"
    return [Path(os.path.normpath(found)) for found in re.findall(path, command)]


def mounts(order: ViewOrder, hidden: list[Path]) -> list[str]:
    checkout, top = Path(order.checkout), Path(order.top)
    shown = {path for path in _asked_for(order) if _stays(path, checkout, top)}
    shown = {
        path
        for path in shown
        if shown.isdisjoint(path.parents)
        and not any(one.is_relative_to(path) or path.is_relative_to(one) for one in hidden)
    }
    shown.add(checkout / ".git")
    found: list[object] = ["--tmpfs", checkout]
    for link, target in _links(checkout, top, shown):
        found += ["--symlink", target, link]
    for path in shown:
        found += ["--ro-bind" if order.limits else "--bind", path, path]
    return list(map(str, found))


def _asked_for(order: ViewOrder) -> Iterator[Path]:
    """By the command, by the PATH, or by a link that set-up has made."""
    checkout, top = Path(order.checkout), Path(order.top)
    yield from named_in(order.command, checkout, os.environ["HOME"])
    yield from map(Path, os.environ["PATH"].split(os.pathsep))
    for name in Git(top, os.environ).run("ls-files", "-z", "--others", "--directory").split("\0"):
        if (top / name).is_symlink():
            yield Path(os.path.normpath((top / name).parent / (top / name).readlink()))


def _stays(path: Path, checkout: Path, top: Path) -> bool:
    """Whether it is no part of the code, and the worktree has none of its own."""
    if checkout not in path.parents or not path.exists():
        return False
    name = path.relative_to(checkout)
    if (top / name).exists() and not (top / name).resolve().is_relative_to(checkout):
        return False
    return not Git(checkout, os.environ).run("--literal-pathspecs", "ls-files", "--", str(name))


def _links(folder: Path, counterpart: Path, shown: set[Path]) -> Iterator[tuple[Path, Path]]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for target in counterpart.iterdir():
            link = folder / target.name
            if any(link in path.parents for path in shown):
                if not target.is_symlink():
                    yield from _links(link, target, shown)
            elif link not in shown:
                yield link, target


def main() -> None:
    order, argv = ViewOrder(**json.loads(Path(sys.argv[1]).read_bytes())), sys.argv[2:]
    limits = json.loads(Path(order.limits).read_bytes()) if order.limits else {}
    try:
        view = mounts(order, [Path(path).resolve() for path in limits.get("hidden", [])])
    except LongwatchError as error:
        sys.exit(str(error))
    if limits:
        sys.exit(confine.run(limits, argv, view))
    os.execvp("bwrap", ["bwrap", "--dev-bind", "/", "/", *view, "--", *argv])
