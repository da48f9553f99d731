"""Puts the commands together, and turns an error into one sentence and an exit code."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from sqlalchemy.exc import DBAPIError

from longwatch import runtime
from longwatch.cli import (
    alerts,
    answer,
    audit,
    context,
    doctor,
    inbox,
    init,
    jobs,
    pauses,
    stack,
    status,
    tickets,
)
from longwatch.cli.output import printable
from longwatch.errors import LongwatchError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (
    init,
    stack,
    status,
    doctor,
    alerts,
    pauses,
    answer,
    context,
    inbox,
    tickets,
    jobs,
    audit,
):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"longwatch {version('longwatch')}")
        raise typer.Exit


@app.callback()
def options(
    home: Annotated[
        Path | None,
        typer.Option(
            envvar="LONGWATCH_HOME", metavar="DIR", help="Keep everything in this folder."
        ),
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Keeps a Claude Code agent working for weeks with nobody watching.

    New here? Try `longwatch demo`, then `longwatch init` and `longwatch up`.
    """
    if home:
        os.environ["LONGWATCH_HOME"] = str(home.expanduser().resolve())


@app.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Clean up when the story ends.")] = False,
) -> None:
    """Watch the real stack work, on a scripted model with no account."""
    from longwatch.demo import story

    story.play(stay=not once and sys.stdin.isatty() and sys.stdout.isatty())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that knows only ASCII
    try:
        app(prog_name="longwatch")
    except LongwatchError as error:
        _fail(str(error), error.exit_code)
    except DBAPIError as error:
        _fail(runtime.current().board.explain(error), 1)
    except OSError as error:
        _fail(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.", 1)


def _fail(sentence: str, code: int) -> NoReturn:
    print(printable(sentence), file=sys.stderr)
    sys.exit(code)
