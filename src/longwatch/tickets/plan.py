"""Writes down what the runner is to do for a ticket."""

from pathlib import Path

from longwatch.claude import stream, text
from longwatch.claude.invocation import HEADLESS_ENV, Invocation
from longwatch.errors import LongwatchError
from longwatch.runs.folder import RunFolder, Step
from longwatch.runs.verdict import REPORT
from longwatch.runtime import Runtime
from longwatch.store.tickets import Ticket

INSTRUCTIONS = f"""\
You are carrying out one ticket for Longwatch. Nobody is watching, and nobody can answer a question.
Stay within the ticket. Check your work with the project's tests where it has them, and in a git \
repository commit what you changed, and only that.
End by reporting: "done" only if the work is finished, otherwise "blocked" with what you need. The \
summary is all that the person who filed the ticket will read.
{text.NOTE}"""


def prepare(runtime: Runtime, folder: RunFolder, ticket: Ticket, body: str) -> dict[str, str]:
    """Fill the run's folder, and return the environment to start it in."""
    workdir, profile = Path(ticket.workdir), runtime.settings.profiles.get(ticket.profile)
    if profile is None:
        raise LongwatchError(
            f"The running Longwatch has no profile {ticket.profile!r}; if it is new, "
            "restart with `longwatch down` and `longwatch up`."
        )
    if not workdir.is_dir():
        raise LongwatchError(f"The folder {workdir} is gone; put it back and retry.")

    env = runtime.agent_env | {"LONGWATCH_TICKET_ID": str(ticket.id)}
    if ticket.session_id:
        settings = folder.path / "settings.json"
        cli = Invocation(runtime.claude, runtime.settings, ticket.profile, workdir, settings)
        argv = cli.headless(ticket.session_id, INSTRUCTIONS, REPORT)
        step = Step(argv, agent=stream.signs_of_life(runtime.claude, ticket.session_id))
        stdin, env = _prompt(ticket, body), HEADLESS_ENV | env
    else:
        program, *arguments = profile.command
        step = Step(
            [str(Path(program).expanduser()) if program[:1] == "~" else program, *arguments]
        )
        stdin = "\n\n".join(filter(None, (ticket.title, body))).removesuffix("\n") + "\n"

    limits = runtime.settings.tickets
    folder.prepare(
        [step],
        stdin=stdin,
        cwd=workdir,
        timeout=limits.timeout,
        stall_after=limits.stall_after,
        base_commit=runtime.git(workdir).head(),
    )
    return env


def _prompt(ticket: Ticket, body: str) -> str:
    parts = [f"Ticket {ticket.id}: {ticket.title}", body]
    if ticket.reason:
        parts.append(
            "An earlier run of this ticket did not finish, and may have left part of the work "
            f"done. It ended with: {ticket.reason}"
        )
    return text.inert("\n\n".join(filter(None, parts)))
