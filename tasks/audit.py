from longwatch.audit import sweep, vitals
from longwatch.remote.broker import CONTROL
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("audit.vitals", queue=CONTROL)
def take_vitals(runtime: Runtime) -> None:
    vitals.beat(runtime)
    vitals.watch(runtime)


@task("audit.sweep", queue=CONTROL)
def run_sweep(runtime: Runtime) -> None:
    sweep.run(runtime)
