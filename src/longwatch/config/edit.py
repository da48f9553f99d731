"""Changes a few settings in config.toml, and keeps the rest of it as its owner wrote it."""

from collections.abc import Mapping
from pathlib import Path

import tomlkit

from longwatch.config import load
from longwatch.config.settings import Settings
from longwatch.config.text import read_text

HEADER = "# Longwatch's settings. docs/settings.md lists them all.\n"


def changed(path: Path, changes: Mapping[str, object]) -> tuple[str, Settings]:
    """The file's new text and the settings that it gives. ``changes`` has dotted keys."""
    document = tomlkit.parse(read_text(path) if path.exists() else HEADER)
    for dotted, value in changes.items():
        section, key = dotted.split(".")
        document.setdefault(section, tomlkit.table())[key] = value
    text = tomlkit.dumps(document)
    return text, load.parse(text, path.name)
