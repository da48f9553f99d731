from longwatch.orchestrator import dialogs, frozen, pane, watchdog
from longwatch.remote.broker import PANE
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("orchestrator.watchdog", queue=PANE)
def watch(runtime: Runtime) -> None:
    pane.tend(runtime, dialogs.attend, frozen.attend, watchdog.watch)
