import sqlite3
from contextlib import closing
from pathlib import Path

from longwatch.errors import LongwatchError


def snapshot(source: Path, target: Path) -> Path:
    """A consistent copy of a SQLite file that is in use."""
    try:
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True, timeout=30)) as old,
            closing(sqlite3.connect(target)) as new,
        ):
            old.backup(new)
    except sqlite3.Error as error:
        raise LongwatchError(f"Cannot copy {source} ({error}); check it, and the room.") from None
    return target
