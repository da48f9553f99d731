"""Printing. What agents and callers wrote is shown as text, never as markup or escapes."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated

import typer

from longwatch import runtime
from longwatch.clock import spoken, utcnow
from longwatch.config.paths import Paths

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, help="Only the newest so many.")]
Since = Annotated[
    str | None, typer.Option(metavar="WHEN", help="From this date, or an age such as 7d.")
]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Up to this date, or this age.")]
InProject = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A folder, a part of its path, or a project's name."),
]
OnPeer = Annotated[str | None, typer.Option(metavar="NAME", help="On that machine.")]
# So that a text such as "- a list" is not taken for options.
TAKES_ANY_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
SCREENFUL = 50

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    **dict.fromkeys(("done", "answered", "idle", "ok"), "green"),
    **dict.fromkeys(("running", "busy", "typed", "delivered", "starting"), "cyan"),
    **dict.fromkeys(("blocked", "waiting", "warning", "paused"), "yellow"),
    **dict.fromkeys(("failed", "dead", "down", "open"), "red"),
}


def printable(text: object) -> str:
    return _CONTROL.sub("", re.sub(r"\x1b\[[0-9;]*m", "", str(text)))


def say(text: object = "", *, colour: str | None = None, dim: bool = False) -> None:
    typer.secho(printable(text), fg=colour, dim=dim or None)


def warn(text: str) -> None:
    """For a person, without spoiling the output for a program."""
    typer.secho(printable(text), err=True, fg="yellow")


def note(text: str) -> None:
    """The same, for what is going well."""
    typer.secho(printable(text), err=True, dim=True)


def emit(value: object) -> None:
    print(json.dumps(value, indent=2))


def coloured(state: str, width: int = 0) -> str:
    return typer.style(state.ljust(width), fg=_COLOURS.get(state))


def facts(rows: Iterable[tuple[str, object]], *, indent: str = "") -> None:
    """A label and a value on each line. Empty values are left out."""
    kept = [(label, printable(value)) for label, value in rows if value not in (None, "")]
    width = max((len(label) for label, _ in kept), default=0) + 2
    for label, value in kept:
        first, comma, rest = value.replace("\n", "\n" + indent + " " * width).partition(",")
        typer.echo(
            f"{indent}{typer.style(label.ljust(width), bold=True)}{coloured(first)}{comma}{rest}"
        )


def columns() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """The last column is cut to fit a terminal."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in (headings, *rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(headings) - 1)]
    room = max(20, columns() - sum(widths) - 2 * len(widths))
    for number, (*fixed, last) in enumerate(cells):
        last = last if len(last) <= room else last[: room - 1] + "…"
        line = "  ".join([*map(coloured, fixed, widths), last])
        typer.secho(printable(line) if number == 0 else line, dim=number == 0 or None)


def shortened(text: str, most: int) -> str:
    lines = [line if len(line) <= 300 else line[:299] + "…" for line in text.strip().split("\n")]
    more = [f"… {len(lines) - most} more lines"] if len(lines) > most else []
    return "\n".join(lines[:most] + more)


def ago(moment: datetime | str) -> str:
    then = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return spoken(utcnow() - then)


def day(moment: str | None) -> str:
    if not moment:
        return "undated"
    return f"{datetime.fromisoformat(moment).astimezone(runtime.current().settings.timezone):%F %R}"


def command(words: str) -> str:
    """A command line that reaches this same installation when it is pasted."""
    given = [arg for arg in sys.argv[1:2] if arg.startswith("--home")]
    home = f" --home {shlex.quote(str(Paths.from_environment().data))}" if given else ""
    return f"longwatch{home} {words}"


def warn_if_down() -> None:
    if runtime.current().is_down:
        warn(f"It is stored, and waits: Longwatch is not running. Start it with `{command('up')}`.")
