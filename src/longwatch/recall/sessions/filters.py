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

    @classmethod
    def of(
        cls, runtime: Runtime, project: str | None, since: str | None, until: str | None
    ) -> "Filter":
        preset = runtime.settings.projects.get(project or "")
        if preset and preset.workdir:
            project = str(preset.workdir.resolve())  # as a transcript gives it
        elif project and project.startswith((".", "~/")):
            project = os.path.realpath(os.path.expanduser(project.replace("\0", "")))  # noqa: PTH111
        return cls(
            project and encodable(project),
            rfc3339(moments.parse(since, runtime.zone)) if since else None,
            rfc3339(moments.parse(until, runtime.zone, ends=True)) if until else None,
        )

    def admits(self, folder: Path) -> bool:
        if self.project and self.project.startswith("/"):
            return folder.is_relative_to(self.project) or Path(self.project).is_relative_to(folder)
        return (self.project or "").lower() in str(folder).lower()

    def covers(self, first: str, last: str) -> bool:
        """Whether some of the time between those two moments lies within it."""
        return last >= (self.since or "") and first < (self.until or "~")

    def sql(self) -> tuple[str, list[str]]:
        """A condition on the sessions table."""
        conditions, values = ["has_events"], []
        if self.project and self.project.startswith("/"):
            conditions.append("instr(project || '/', ?) = 1")
            values.append(self.project.rstrip("/") + "/")
        elif self.project:
            conditions.append("instr(lower(project), lower(?))")
            values.append(self.project)
        if self.within is not None:
            conditions.append("project IN (SELECT value FROM json_each(?))")
            values.append(json.dumps(self.within))
        for condition, moment in (("ended_at >= ?", self.since), ("started_at < ?", self.until)):
            conditions += [condition] if moment else []
            values += [moment] if moment else []
        return " AND ".join(conditions), values
