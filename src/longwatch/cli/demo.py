"""demo."""

import sys
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Clean up when the story ends.")] = False,
) -> None:
    """Watch the real stack work, on a scripted model with no account."""
    from longwatch.demo import story

    story.play(stay=not once and sys.stdin.isatty() and sys.stdout.isatty())
