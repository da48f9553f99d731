"""Narrows a search down by project and date."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from longwatch.clock import rfc3339
from longwatch.config import moments
from longwatch.config.text import encodable
from longwatch.runtime import Runtime


@dataclass(frozen=True)
class Filter:
    project: str | None = None  # a full path, or a part of one
    since: str | None = None
    until: str | None = None
    within: tuple[str, ...] | None = None  # the only folders that the caller may see
    alias: str | None = None  # the project's other full path, if a symbolic link gives it two

    @classmethod
    def of(
        cls, runtime: Runtime, project: str | None, since: str | None, until: str | None
    ) -> "Filter":
        project, alias = _paths_of(runtime, project) if project else (project, None)
        return cls(
            project,
            rfc3339(moments.parse(since, runtime.zone)) if since else None,
            rfc3339(moments.parse(until, runtime.zone, ends=True)) if until else None,
            alias=alias,
        )

    @property
    def folders(self) -> list[str]:
        """The project's full paths. There is none if only a part of a path was given."""
        return [path for path in (self.project, self.alias) if path and path.startswith("/")]

    def admits(self, folder: Path) -> bool:
        if paths := list(map(Path, self.folders)):
            return any(folder.is_relative_to(one) or one.is_relative_to(folder) for one in paths)
        return (self.project or "").lower() in str(folder).lower()

    def covers(self, first: str, last: str) -> bool:
        """Whether some of the time between those two moments lies within it."""
        return last >= (self.since or "") and first < (self.until or "~")

    def sql(self) -> tuple[str, list[str]]:
        """A condition on the sessions table."""
        conditions, values = ["has_events"], []
        if self.folders:
            in_any = " OR ".join("instr(project || '/', ?) = 1" for _ in self.folders)
            conditions.append(f"({in_any})")
            values += [folder.rstrip("/") + "/" for folder in self.folders]
        elif self.project:
            conditions.append("instr(lower(project), lower(?))")
            values.append(self.project)
        if self.within is not None:
            conditions.append("project IN (SELECT value FROM json_each(?))")
            values.append(json.dumps(self.within))
        for condition, moment in (("ended_at >= ?", self.since), ("started_at < ?", self.until)):
            if moment:
                conditions.append(condition)
                values.append(moment)
        return " AND ".join(conditions), values


def _paths_of(runtime: Runtime, project: str) -> tuple[str, str | None]:
    """A transcript gives the real path. One from before a move gives what is now the link."""
    preset = runtime.settings.projects.get(project)
    given = encodable(str(preset.workdir) if preset and preset.workdir else project)
    if not given.startswith((".", "~/", "/")):
        return given, None
    path = Path(given.replace("\0", "")).expanduser()
    full, real = encodable(os.path.normpath(path.absolute())), encodable(os.path.realpath(path))
    if project.startswith("/"):  # it may be meant for a peer, which has links of its own
        return full, real if real != full else None
    return real, full if real != full else None
