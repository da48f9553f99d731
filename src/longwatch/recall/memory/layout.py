"""Where a project's memory lies, and which files make it up."""

import os
from pathlib import Path

from longwatch.config.text import decode
from longwatch.errors import BadInput
from longwatch.host import files
from longwatch.recall.memory.facts import NOTE, PAGES
from longwatch.recall.vaults.files import is_shown

FOLDER = ".longwatch/memory"
STATE = "state.md"
FORGOTTEN = ".forgotten"
IGNORE, TOP_IGNORE = ".gitignore", ".longwatch/.gitignore"
# Git will not put a file where one already is. While it has the pages in a stash or on another
# branch, they stand in a subfolder of this name, followed by that commit.
INTERIM = "meanwhile-"

Texts = dict[str, str]  # by file name

_PAGE_LIMIT = 10 << 20
_KIND_OF = {f"{page}.md": kind for kind, (page, _) in PAGES.items()}
_IGNORE_ALL = "# Delete this file to commit the memory.\n*\n"


def kind_of(name: str) -> str:
    return _KIND_OF.get(name, NOTE)


def is_page(name: str) -> bool:
    return name not in (STATE, FORGOTTEN)


def interim_folders(project: Path) -> list[Path]:
    return sorted((project / FOLDER).glob(f"{INTERIM}*/"))


def in_use(project: Path) -> Path:
    return next(iter(interim_folders(project)), project / FOLDER)


def linked_folder(project: Path) -> Path | None:
    """An agent can make such a link, and we would read and write wherever it leads."""
    folder = project / FOLDER
    # Unlike those of Path, these checks do not raise for a folder that cannot be entered.
    inside = interim_folders(project) if os.path.isdir(folder) else []  # noqa: PTH112
    return next(filter(os.path.islink, (folder.parent, folder, *inside)), None)


def refuse_links(project: Path) -> None:
    if link := linked_folder(project):
        raise BadInput(
            f"{link} is a symbolic link, so the memory of {project} is not used; remove the link, "
            "or put a real folder in its place."
        )


def read(folder: Path) -> Texts:
    texts = {p.name: _text(p) for p in _files(folder) if not _why_left_out(p)}
    return {name: text for name, text in texts.items() if text is not None}


def left_out(folder: Path) -> list[str]:
    """A sentence for each file that `read` leaves out. `write` leaves those alone."""
    return list(filter(None, map(_why_left_out, _files(folder))))


def write(folder: Path, texts: Texts, as_read: Texts) -> bool:
    """Says no, and writes nothing, if somebody else has saved one of those files meanwhile."""
    if any(_text(folder / name) != as_read.get(name) for name in texts):
        return False
    for name, text in texts.items():
        path = folder / name
        files.write(path, text, mode=path.stat().st_mode & 0o777 if path.exists() else 0o600)
    return True


def create(project: Path) -> None:
    refuse_links(project)
    if not (project / FOLDER).exists():
        ignore(project)


def is_ignored(project: Path) -> bool:
    rules = (_text(project / TOP_IGNORE) or "").split("\n")
    return "*" in rules or (project / FOLDER / IGNORE).exists()


def ignore(project: Path) -> None:
    """Quotes from private sessions must not be swept up by an agent's `git add .`."""
    folder = project / FOLDER
    folder.parent.mkdir(exist_ok=True)
    folder.mkdir(exist_ok=True)
    if not is_ignored(project):
        is_shared = any(other != folder for other in folder.parent.iterdir())  # with a user's files
        ignore_all_in(folder if is_shared else folder.parent)


def ignore_all_in(folder: Path) -> None:
    if not (folder / IGNORE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        files.write(folder / IGNORE, _IGNORE_ALL, mode=0o644)


def remove_interim(folder: Path, as_read: Texts) -> None:
    """Whatever else a person has put there moves up."""
    for path in folder.iterdir():
        if path.name in (*as_read, IGNORE):
            path.unlink()
        else:
            is_taken = (folder.parent / path.name).exists()
            path.rename(
                folder.parent / (f"old-{folder.name}-{path.name}" if is_taken else path.name)
            )
    folder.rmdir()


def _files(folder: Path) -> list[Path]:
    pages = (path for path in sorted(folder.glob("*.md")) if path.name[0] != ".")
    return [path for path in (*pages, folder / FORGOTTEN) if path.is_file()]


def _why_left_out(path: Path) -> str | None:
    # A commit can bring a link to a key, and what is read here reaches agents.
    if path.is_symlink() and not is_shown(path.parent, str(path.parent), path.name):
        return f"{path} links to a file that is hidden or not Markdown, and is not read; remove it."
    if files.size(path) > _PAGE_LIMIT:
        return f"{path} is over the limit of {_PAGE_LIMIT >> 20} MB, and is not read; shorten it."
    return None


def _text(path: Path) -> str | None:
    try:
        return decode(path.read_bytes(), str(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
