"""audit."""

import typer

from longwatch import runtime
from longwatch.cli import output
from longwatch.cli.output import AsJson

commands = typer.Typer()


@commands.command()
def audit(as_json: AsJson = False) -> None:
    """Run the half-hourly sweep now, and say what it did."""
    from longwatch.audit import sweep

    done = sweep.run(runtime.current())
    output.emit(done) if as_json else output.say("\n".join(done) or "There was nothing to mend.")
