from longwatch.orchestrator import rotation
from longwatch.remote.broker import CONTROL, TICKETS
from longwatch.runs import shedding
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("pressure.shed", queue=TICKETS)
def shed(runtime: Runtime) -> None:
    shedding.check(runtime)


@task("pressure.orchestrator", queue=CONTROL)
def rotate_if_bloated(runtime: Runtime) -> None:
    rotation.request_if_bloated(runtime)
