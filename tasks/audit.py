from longwatch.audit import backup, services, sweep, timers, vitals
from longwatch.config.queues import CONTROL, TICKETS
from longwatch.runtime import Runtime
from longwatch.tasks.base import task


@task("audit.vitals", queue=CONTROL)
def take_vitals(runtime: Runtime) -> None:
    vitals.take(runtime)


@task("audit.watch", queue=CONTROL)
def watch_services(runtime: Runtime) -> None:
    services.watch(runtime)


@task("audit.timers", queue=CONTROL)
def reset_timers(runtime: Runtime) -> None:
    timers.reset_those_ahead(runtime)


@task("audit.sweep", queue=CONTROL)
def run_sweep(runtime: Runtime) -> None:
    sweep.run(runtime)


@task("audit.host", queue=TICKETS)
def tidy_this_host(runtime: Runtime) -> None:
    if runtime.is_shared:  # otherwise there is one host, and the sweep sees to it
        sweep.tidy_host(runtime)


@task("audit.backup", queue=CONTROL)
def keep_a_daily_backup(runtime: Runtime) -> None:
    backup.daily(runtime)
