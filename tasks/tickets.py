from longwatch.remote.broker import TICKETS
from longwatch.runtime import Runtime
from longwatch.tasks.base import Announcer, task
from longwatch.tickets import dispatch, settle


@task("tickets.dispatch", queue=TICKETS)
def start_due(runtime: Runtime) -> None:
    dispatch.fill(runtime)


@task("tickets.run", queue=TICKETS, shown=True)
def run(runtime: Runtime, ticket: int, title: str) -> str:
    """Lasts as long as the ticket's run, so that Flower shows it. ``title`` is for Flower."""
    pulse = Announcer(ticket=ticket, title=title)
    return settle.wait(runtime, ticket, pulse.pause)


@task("tickets.sweep", queue=TICKETS)
def sweep(runtime: Runtime) -> None:
    settle.sweep(runtime)
    dispatch.fill(runtime)
