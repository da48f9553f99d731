"""A named pipe by which any process gets the pane worker's attention, without ever waiting."""

import contextlib
import json
import os
from pathlib import Path

from longwatch.host.files import Json, parse_json


def send(path: Path, note: Json) -> bool:
    """Says whether the pane worker is listening."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, json.dumps(note).encode() + b"\n")
        finally:
            os.close(descriptor)
        return True
    return False


def listen(path: Path) -> int:
    with contextlib.suppress(FileExistsError):
        os.mkfifo(path, 0o600)
    # Open for writing too, or the pipe would read as ended whenever no sender holds it.
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def notes(descriptor: int) -> list[Json]:
    try:
        return [parse_json(line) for line in os.read(descriptor, 1 << 16).splitlines()]
    except BlockingIOError:
        return []
