"""backup and restore."""

from pathlib import Path
from typing import Annotated

import typer

from longwatch import runtime
from longwatch.audit import backup as backups
from longwatch.audit import restore as restoring
from longwatch.cli import inputs, output
from longwatch.cli.output import AsJson

commands = typer.Typer()


@commands.command()
def backup(
    to: Annotated[Path | None, typer.Argument(help="A new file, or a folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Save the board, the sessions index, memory and settings. Longwatch can go on running."""
    path = backups.make(runtime.current(), to and inputs.expanded(to).absolute())
    output.emit({"path": str(path), "bytes": path.stat().st_size}) if as_json else output.say(path)


@commands.command()
def restore(file: Path, as_json: AsJson = False) -> None:
    """Bring a backup back. What it replaces is kept."""
    done = restoring.restore(runtime.current(), inputs.expanded(file))
    if as_json:
        output.emit(done)
        return
    output.say(f"The backup of {output.day(done['made_at'])} is restored.")
    output.facts([("Kept", done["before"]), ("Files", "\n".join(done["files"][:20]))])
