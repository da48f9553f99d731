"""Which projects have a memory: the orchestrator's folder, and those that a person opted in."""

import contextlib
from pathlib import Path

from longwatch.errors import BadInput, LongwatchError
from longwatch.host import files
from longwatch.host.git import repository_of
from longwatch.recall.memory import copies, layout
from longwatch.runtime import Runtime

LIST = "memories.json"


def enabled(runtime: Runtime) -> list[Path]:
    """Whoever asks is about to read them, so what git has taken from one is put back first."""
    found = [project for project in present(runtime) if not layout.linked_folder(project)]
    for project in found:
        with contextlib.suppress(LongwatchError, OSError):  # indexing reports it
            copies.sync(runtime, project)
    return found


def present(runtime: Runtime) -> list[Path]:
    """Also those that cannot be used because of a link."""
    return [project for project in remembered(runtime) if project.is_dir()]


def remembered(runtime: Runtime) -> list[Path]:
    """Also those whose folder is not here at present."""
    listed, off = _lists(_file(runtime))
    found = [
        project
        for project in map(Path, listed)
        if (project / layout.FOLDER).is_dir() or copies.file_of(runtime, project).exists()
    ]
    if runtime.settings.recall.memory:
        found.insert(
            0, (runtime.settings.orchestrator.workdir or runtime.paths.workspace).resolve()
        )
    return [project for project in dict.fromkeys(found) if str(project) not in off]


def is_off(runtime: Runtime, project: Path) -> bool:
    return str(project) in _lists(_file(runtime))[1]


def enable(runtime: Runtime, project: Path) -> None:
    with copies.locked(runtime):
        if not copies.load(runtime, project):
            layout.create(project)
        copies.synced(runtime, project)
        listed, off = _lists(_file(runtime))
        _save(runtime, [*listed, str(project)], [one for one in off if one != str(project)])


def disable(runtime: Runtime, project: Path) -> None:
    """Its pages stay, as the user's to keep or delete."""
    if project not in present(runtime) and not is_off(runtime, project):
        raise BadInput(f"{project} has no memory; `--project` names another folder.")
    with copies.locked(runtime):
        listed, off = _lists(_file(runtime))
        _save(runtime, [one for one in listed if one != str(project)], [*off, str(project)])
        copies.file_of(runtime, project).unlink(missing_ok=True)


def merge_list(runtime: Runtime, older: Path) -> None:
    """What the user has chosen since holds."""
    with copies.locked(runtime):
        (listed, off), (were_listed, were_off) = _lists(_file(runtime)), _lists(older)
        listed += [one for one in were_listed if one not in off]
        _save(runtime, listed, off + [one for one in were_off if one not in listed])


def holding(projects: list[Path], path: Path) -> Path | None:
    """The innermost of them."""
    around = (project for project in projects if path.is_relative_to(project))
    return max(around, key=lambda project: len(project.parts), default=None)


def named(runtime: Runtime, name: str | None) -> Path:
    """A preset's folder or a path; without either, the project that the current folder is in."""
    path = folder_named(runtime, name)
    if not path.is_dir():
        raise BadInput(f"The folder {path} does not exist; name a project's folder.")
    if name:
        return path
    remembering = [top for top in (path, *path.parents) if (top / layout.FOLDER).is_dir()]
    tops = [*remembering, *enabled(runtime), *filter(None, [repository_of(path)])]
    return holding(tops, path) or path


def folder_named(runtime: Runtime, name: str | None) -> Path:
    preset = runtime.settings.projects.get(name or "")
    try:
        return ((preset and preset.workdir) or Path(name or ".").expanduser()).resolve()
    except (RuntimeError, ValueError):
        raise BadInput(f"{name!r} is not a usable path; name a folder.") from None


def _lists(file: Path) -> tuple[list[str], list[str]]:
    stored = files.read_json(file)
    return stored.get("projects", []), stored.get("off", [])


def _save(runtime: Runtime, listed: list[str], off: list[str]) -> None:
    lists = {"projects": list(dict.fromkeys(listed)), "off": list(dict.fromkeys(off))}
    files.write_json(_file(runtime), {"version": 1, **lists})


def _file(runtime: Runtime) -> Path:
    return runtime.paths.data / LIST
