"""Narrows a vault's notes down: by property, folder, time and project."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from longwatch.claude.install import Claude
from longwatch.config.text import encodable
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.sources import Vault
from longwatch.recall.vaults.note import facet, folded


@dataclass(frozen=True)
class Condition:
    """On the table of notes."""

    sql: str
    values: tuple[str, ...] = ()

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(f"{self.sql} AND {other.sql}", self.values + other.values)

    def __or__(self, other: "Condition") -> "Condition":
        return Condition(f"({self.sql} OR {other.sql})", self.values + other.values)


ALL, NONE = Condition("1"), Condition("0")


def having(wanted: Mapping[str, str]) -> Condition:
    """A tag also finds those that nest under it."""
    among = ALL
    for given, value in wanted.items():
        name = folded(encodable(given))
        form = facet(encodable(value.lstrip("#") if name == "tags" else value))[0]
        # "0" is the character after "/", so the range holds the value and all that nests under it.
        test = "value BETWEEN ? AND ? AND (value = ? OR instr(value, ?) = 1)"
        among &= _facet(name, test, form, f"{form}0", form, f"{form}/" if name == "tags" else "\0")
    return among


def in_folder(folder: str, *, directly: bool = False) -> Condition:
    start = f"{encodable(folder)}/" if folder else ""
    among = Condition("path > ? AND path < ?", (start, f"{start[:-1]}0")) if folder else ALL
    if directly:
        among &= Condition("NOT instr(substr(path, length(?) + 1), '/')", (start,))
    return among


def narrowed_to(vault: Vault, narrowed: Filter, claude: Claude) -> Condition:
    """A note's time is that of its last change."""
    among = _of_the_project(vault, narrowed, claude)
    if narrowed.since:
        among &= Condition("changed_at >= ?", (narrowed.since,))
    if narrowed.until:
        among &= Condition("changed_at < ?", (narrowed.until,))
    return among


def _of_the_project(vault: Vault, narrowed: Filter, claude: Claude) -> Condition:
    """Those that lie in its folder or its auto-memory, and those that name it."""
    if not (project := narrowed.project):
        return ALL
    if not narrowed.folders:
        root = encodable(f"{vault.root}/")
        lies_there = Condition("instr(lower(? || path), lower(?))", (root, project))
        return lies_there | _facet("project", "instr(value, ?)", folded(project))
    among = NONE
    for folder in map(Path, narrowed.folders):
        if vault.is_auto_memory and vault.root.parent.name == claude.folder_for(folder).name:
            return ALL
        among |= _facet("project", "value = ?", folded(folder.name))
        for top in {str(vault.root), os.path.realpath(vault.root)}:
            start = str(folder).rstrip("/") + "/"
            among |= Condition("instr(? || path, ?) = 1", (encodable(f"{top}/"), start))
    return among


def _facet(name: str, test: str, *values: str) -> Condition:
    return Condition(f"id IN (SELECT note FROM facets WHERE name = ? AND {test})", (name, *values))
