"""sandbox, and its subcommands."""

from pathlib import Path
from typing import Annotated

import typer

from longwatch import runtime
from longwatch.cli import inputs, output
from longwatch.cli.output import AsJson
from longwatch.host.git import project_of
from longwatch.runs import kept_hosts

commands = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="The hosts that agents may reach.")
commands.add_typer(group, name="sandbox")


@group.command()
def hosts(as_json: AsJson = False) -> None:
    """List those from the settings, and those that an answer has kept for a project."""
    current = runtime.current()
    found: list[tuple[str, str | None]] = [(name, None) for name in current.settings.sandbox.hosts]
    with current.board.read() as db:
        found += [(host.name, host.project) for host in kept_hosts.listed(db)]
    if as_json:
        output.emit([{"host": name, "project": project} for name, project in found])
    elif found:
        output.table(("HOST", "PROJECT"), [(name, project or "all") for name, project in found])
    else:
        output.say("None; add some to sandbox.hosts, or answer a ticket with --keep.")


@group.command()
def allow(
    host: str,
    project: Annotated[Path, typer.Option(metavar="DIR", help="This one by default.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """Open a host to a project's agents, from each one's next start."""
    current, caller = runtime.current(), inputs.caller()
    with current.board.write() as db:
        kept = kept_hosts.keep(db, host, inputs.expanded(project), caller=caller)
    if as_json:
        output.emit({"host": kept.name, "project": kept.project})
        return
    output.say(f"{kept.name} is open to {kept.project}.")
    if current.settings.orchestrator.enabled and kept.project == str(project_of(current.workdir)):
        output.say(f"The orchestrator has it after `{output.command('rotate')}`.")


@group.command()
def forget(
    host: str,
    project: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only for this one; for all by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Close a kept host again, from each agent's next start."""
    folder, caller = project and inputs.expanded(project), inputs.caller()
    with runtime.current().board.write() as db:
        closed = kept_hosts.forget(db, host, folder, caller=caller)
    if as_json:
        output.emit([{"host": one.name, "project": one.project} for one in closed])
    else:
        output.say("\n".join(f"{one.name} is closed to {one.project}." for one in closed))
