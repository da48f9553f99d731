from longwatch.orchestrator import rotation
from longwatch.remote.broker import CONTROL
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("orchestrator.rotation", queue=CONTROL)
def rotate_on_time(runtime: Runtime) -> None:
    rotation.request_if_due(runtime)
