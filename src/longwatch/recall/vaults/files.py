"""The files in a vault's folder. Those that are not notes are its attachments."""

import os
import posixpath
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from longwatch.errors import NotFound
from longwatch.host import files


class FileKind(StrEnum):
    IMAGE = "image"
    TEXT = "text"
    DOWNLOAD = "download"


IMAGE_TYPES = {
    **{f".{name}": f"image/{name}" for name in ("avif", "bmp", "gif", "jpeg", "png", "webp")},
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
}
_PLAYED = (".3gp", ".flac", ".m4a", ".mkv", ".mov", ".mp3", ".mp4", ".ogg", ".ogv", ".wav", ".webm")
# The formats that Obsidian opens. A vault may also hold keys, so no other file is handed out.
_KINDS = {
    **dict.fromkeys(IMAGE_TYPES, FileKind.IMAGE),
    **dict.fromkeys((".base", ".canvas"), FileKind.TEXT),
    **dict.fromkeys((".pdf", *_PLAYED), FileKind.DOWNLOAD),
}


def suffix_of(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def kind_of(path: str) -> FileKind | None:
    return _KINDS.get(suffix_of(path))


def is_note(path: str) -> bool:
    return path[-3:].lower() == ".md"


def walk(root: Path) -> Iterator[str]:
    """Each file's path from the root."""
    visited = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        # A link to a folder of the vault itself would give its notes a second path.
        folders[:] = sorted(
            name
            for name in folders
            if is_shown(root, folder, name) and not _leads_into(root, folder, name)
        )
        inside, shown = folder[len(str(root)) :], (n for n in names if is_shown(root, folder, n))
        yield from (f"{inside}/{name}".lstrip("/") for name in shown)


def open_attachment(root: Path, path: str) -> BinaryIO:
    if kind_of(path) and (opened := files.open_inside(root, path)):
        file, real = opened
        if kind_of(real.name) and not any(map(_is_hidden, real.parts)):
            return file
        file.close()
    raise NotFound(
        f"{path[:200]} cannot be shown. That needs a format that Obsidian opens, and a file "
        "inside the vault's folder on this machine."
    )


def _is_hidden(name: str) -> bool:
    return name[0] == "." or name == "node_modules"


def is_shown(root: Path, folder: str, name: str) -> bool:
    """An agent can make a link to what it may not read, such as a key or another's memory."""
    if _is_hidden(name):
        return False
    if not (link := Path(folder, name)).is_symlink():
        return True
    target, top = Path(os.path.realpath(link)), root.resolve()
    beyond = target.relative_to(top) if target.is_relative_to(top) else target
    return is_note(target.name) == is_note(name) and not any(map(_is_hidden, beyond.parts))


def _leads_into(root: Path, folder: str, name: str) -> bool:
    if not (link := Path(folder, name)).is_symlink():
        return False
    target, top = link.resolve(), root.resolve()
    return target.is_relative_to(top) or top.is_relative_to(target)
