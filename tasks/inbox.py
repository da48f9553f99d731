from longwatch.orchestrator import deliver, pane
from longwatch.remote.broker import CONTROL, PANE
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("inbox.deliver", queue=PANE)
def deliver_due(runtime: Runtime) -> None:
    pane.tend(runtime, deliver.deliver)


@task("inbox.check", queue=CONTROL)
def check(runtime: Runtime) -> None:
    if runtime.settings.orchestrator.enabled:
        deliver.check_draining(runtime)
