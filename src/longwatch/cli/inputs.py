"""What commands take besides their arguments: standard input, files, and time."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from longwatch import runtime
from longwatch.access import environment
from longwatch.access.callers import Caller
from longwatch.cli import output
from longwatch.config.text import decode, read_up_to
from longwatch.config.units import parse_duration
from longwatch.errors import BadInput, LongwatchError, TooLarge
from longwatch.tickets import json_values

T = TypeVar("T")

Timeout = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Stop waiting after so long, such as 10m.")
]


def caller() -> Caller:
    return environment.of_a_command()


def expanded(path: Path) -> Path:
    """As a shell does it: `~name` stays as it is where there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read(source: str, *, limit: int) -> str:
    """A file, or standard input for "-". One far over ``limit`` is not read to its end."""
    most = 4 * limit  # what UTF-16 and CRLF could make of it
    if (text := read_within(source, most)) is None:
        size = f"{limit >> 20} MB" if limit >= 1 << 20 else f"{limit >> 10} KB"
        raise TooLarge(
            f"{name_of(source)} is over the limit of {size}; send less, or name the file in it."
        )
    return text


def read_within(source: str, most: int) -> str | None:
    """None if it has more bytes than that."""
    try:
        if source == "-":
            raw = read_up_to(sys.stdin.buffer, most)
        else:
            with expanded(Path(source)).open("rb") as file:
                raw = read_up_to(file, most)
    except OSError as error:
        raise BadInput(f"Cannot read {source}: {error.strerror}.") from None
    return None if raw is None else decode(raw, name_of(source))


def name_of(source: str) -> str:
    return "Standard input" if source == "-" else source


def read_json(source: str) -> object:
    return json_values.parse(read(source, limit=json_values.SIZE_LIMIT), name_of(source))


def seconds(timeout: str | None) -> float:
    try:
        return parse_duration(timeout).total_seconds() if timeout else float("inf")
    except ValueError as error:
        raise BadInput(f"--timeout ({timeout!r}) {error}.") from None


def wait(look: Callable[[], T | None], patience: float, what: str, *, local: bool = True) -> T:
    """Wait for something on the board. It outlasts a restart of the stack."""
    began, warned, current = time.monotonic(), not local, runtime.current()
    while (found := look()) is None:
        waited = time.monotonic() - began
        if waited > patience:
            raise LongwatchError(f"{what} has not finished in time; it stays on the board.")
        if not warned and waited > 2 and current.is_down:
            output.warn("Still waiting, though Longwatch is not running.")
            warned = True
        time.sleep(min(0.5, 0.02 + waited / 20))
    return found
