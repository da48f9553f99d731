from longwatch.orchestrator import deliver, pane, watchdog
from longwatch.remote.broker import CONTROL, PANE
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("inbox.deliver", queue=PANE, merges=True)
def deliver_due(runtime: Runtime) -> None:
    pane.tend(runtime, watchdog.watch, deliver.deliver)  # a full context takes no more


@task("inbox.check", queue=CONTROL)
def check(runtime: Runtime) -> None:
    if runtime.settings.orchestrator.enabled:
        deliver.check_draining(runtime)
