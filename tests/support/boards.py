"""An empty SQLite board, migrated once for each pytest process and then copied."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

from longwatch.store.board import Board


def provide(path):
    """Unless there is one. By a link, so that a command that is starting never sees half of it."""
    if path.exists():
        return
    with tempfile.NamedTemporaryFile(dir=path.parent) as copy, contextlib.suppress(FileExistsError):
        copy.write(_migrated())
        copy.flush()
        os.link(copy.name, path)


@functools.cache
def _migrated():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "board")
        with contextlib.closing(Board(None, path, path.parent)) as board:
            board.open()
        return path.read_bytes()
