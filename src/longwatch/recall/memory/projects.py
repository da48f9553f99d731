"""Which projects have a memory: the orchestrator's folder, and those that a person opted in."""

from pathlib import Path

from longwatch.errors import BadInput
from longwatch.host import files, locks
from longwatch.host.git import repository_of
from longwatch.recall.memory import folder
from longwatch.runtime import Runtime


def enabled(runtime: Runtime) -> list[Path]:
    """Deleting its memory folder opts a project out."""
    listed = [path for path in map(Path, _listed(runtime)) if (path / folder.PLACE).is_dir()]
    orchestrator = runtime.settings.orchestrator
    own = orchestrator.workdir or runtime.paths.workspace
    is_on = runtime.settings.recall.memory and own.is_dir()
    return list(dict.fromkeys([own.resolve()] * is_on + listed))


def enable(runtime: Runtime, project: Path) -> None:
    folder.create(project)
    with locks.holding(runtime.paths.shared / "memory.lock"):
        if str(project) not in (listed := _listed(runtime)):
            files.write_json(_file(runtime), {"version": 1, "projects": [*listed, str(project)]})


def holding(projects: list[Path], place: Path) -> Path | None:
    """The innermost of them."""
    around = (project for project in projects if place.is_relative_to(project))
    return max(around, key=lambda project: len(project.parts), default=None)


def named(runtime: Runtime, name: str | None) -> Path:
    """A preset's folder or a path; without either, the project that the current folder is in."""
    preset = runtime.settings.projects.get(name or "")
    try:
        place = ((preset and preset.workdir) or Path(name or ".").expanduser()).resolve()
    except (RuntimeError, ValueError):
        raise BadInput(f"{name!r} is not a usable path; name a folder.") from None
    if not place.is_dir():
        raise BadInput(f"The folder {place} does not exist; name a project's folder.")
    if name:
        return place
    remembering = [top for top in (place, *place.parents) if (top / folder.PLACE).is_dir()]
    tops = [*remembering, *enabled(runtime), *filter(None, [repository_of(place)])]
    return holding(tops, place) or place


def _listed(runtime: Runtime) -> list[str]:
    listed: list[str] = files.read_json(_file(runtime)).get("projects", [])
    return listed


def _file(runtime: Runtime) -> Path:
    return runtime.paths.data / "memories.json"
