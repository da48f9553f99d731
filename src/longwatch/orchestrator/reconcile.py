"""The one way to the pane: take its lock, observe once, and run each step apart from the others."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from longwatch.alerts import disks, duties
from longwatch.claude.spool import Taken
from longwatch.errors import Unavailable
from longwatch.host import locks, wakeup_pipe
from longwatch.host.tmux_errors import TmuxError
from longwatch.orchestrator import observation
from longwatch.orchestrator.context import advance, readings, token_usage, watchdog
from longwatch.orchestrator.cycle import Cycle
from longwatch.orchestrator.dialogs import refused_hosts, responding, start_up
from longwatch.orchestrator.inbox import audiences, deliver, tracking
from longwatch.orchestrator.process import frozen, keepalive, launch, recording
from longwatch.runtime import Runtime

log = logging.getLogger(__name__)

Duty = Callable[[Cycle], None]

# Only these two lists read the hooks' events, so every cycle runs them. The first sees each event
# once, and the second sees it again after a crash.
ONCE_PER_EVENT = (recording.record, token_usage.count_cost, audiences.note_typing)
EVERY_CYCLE = (
    start_up.get_past,
    tracking.follow_up,
    readings.measure,  # after that, so that the context is as fresh as any answer
    token_usage.count,
    tracking.note_person,
    frozen.note_turn_end,
    refused_hosts.report,
    advance.answer_hook,
)
# A task names the duties that it wants. In this order, a brief comes before any message.
EVERY_DUTY = (
    keepalive.ensure_running,
    responding.respond,
    frozen.unfreeze,
    watchdog.watch,
    deliver.deliver,
)


def run(runtime: Runtime, *wanted: Duty) -> None:
    if not runtime.settings.orchestrator.enabled:
        return
    # What we typed now would leave no proof, and a CLI that starts now may empty its own settings.
    if disks.are_transcripts_lost(runtime) or disks.own_problem(runtime):
        return
    with _locked(runtime) as (cycle, taken):
        try:
            cycle = cycle.observing(observation.observe(runtime, cycle.process, taken))
            _each_alone(cycle, *ONCE_PER_EVENT)
            with duties.isolated(runtime, "marking the hooks' events as observed"):
                runtime.spool.mark_observed(taken)
            _each_alone(cycle, *EVERY_CYCLE)
            with duties.isolated(runtime, "marking the hooks' events as done"):
                runtime.spool.mark_done(taken)
            _each_alone(cycle, *wanted)
            keepalive.note_working_tmux(cycle)
        except TmuxError as error:
            keepalive.note_failing_tmux(cycle, error)
    report = {"watch": cycle.process.process, "again_in": min(cycle.delays, default=None)}
    wakeup_pipe.send(runtime.paths.wakeup_pipe, report)


def close(runtime: Runtime) -> None:
    """End the orchestrator and all that it started. Its conversation resumes at the next start."""
    with _locked(runtime) as (cycle, taken):
        try:
            cycle = cycle.observing(observation.observe(runtime, cycle.process, taken))
            recording.record(cycle)
        except TmuxError as error:
            log.warning("%s", error)
        launch.end(cycle)
        launch.end_leftovers(runtime)
        cycle.restarts.stop_on_purpose()
        cycle.save()
        if cycle.seen.pane:
            runtime.tmux.close(cycle.seen.pane)


def take_over(runtime: Runtime, session_id: str) -> None:
    """Make a stopped conversation the one that the orchestrator resumes."""
    with _locked(runtime) as (cycle, taken):
        cycle.process.take_over(session_id)
        cycle.context.note_work(cycle.now)  # no hand-off covers what it holds
        cycle.save()
        runtime.spool.mark_done(taken)


@contextmanager
def _locked(runtime: Runtime) -> Iterator[tuple[Cycle, Taken]]:
    with locks.holding(runtime.paths.live / "pane.lock"):
        taken = Taken([], [], {})
        with duties.isolated(runtime, "reading the hooks' events"):
            taken = runtime.spool.take()
        yield (cycle := Cycle.load(runtime)), taken
        cycle.save()


def _each_alone(cycle: Cycle, *steps: Duty) -> None:
    for step in steps:
        name = f"{step.__module__.rpartition('.')[2]}.{step.__name__}"
        # Without tmux or the board, no other step could do anything either.
        with duties.isolated(cycle.runtime, name, but=(TmuxError, OperationalError, Unavailable)):
            try:
                step(cycle)
                cycle.save()
            except TmuxError:
                raise
            except Exception:
                cycle.discard_unsaved()
                raise
