from longwatch.orchestrator import lifecycle, pane, sightings
from longwatch.remote.broker import PANE
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("orchestrator.keepalive", queue=PANE)
def keepalive(runtime: Runtime) -> None:
    pane.tend(runtime, lifecycle.ensure_running)


@task("orchestrator.react", queue=PANE)
def react(runtime: Runtime) -> None:
    """Something happened in the pane, so every duty gets its turn."""
    pane.tend(runtime, *pane.EVERY_DUTY)


@task("orchestrator.glimpse", queue=PANE, merges=True)
def glimpse(runtime: Runtime) -> None:
    """Somebody wants to see the screen."""
    pane.tend(runtime, sightings.keep_screen)
