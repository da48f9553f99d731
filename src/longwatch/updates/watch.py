"""Looks at what is installed, and says when a self-test is due."""

import contextlib
import subprocess
from datetime import datetime, timedelta

from longwatch.alerts import duties
from longwatch.claude import builds
from longwatch.claude.builds import Build
from longwatch.claude.install import PATIENCE
from longwatch.claude.kept import KeptBuild, Record, TrialOutcome
from longwatch.clock import utcnow
from longwatch.config.queues import Wakeup
from longwatch.errors import LongwatchError, Unavailable
from longwatch.runtime import Runtime
from longwatch.updates import account, pruning, waiting

ASK_AGAIN = timedelta(minutes=10)  # for its version, which is all that shows behind a wrapper
RETEST = timedelta(days=1)  # after a failure, which an upgrade of Longwatch may have mended
SHORTEST_GAP, LONGEST_GAP = timedelta(seconds=10), timedelta(hours=1)  # after one with no verdict


def check(runtime: Runtime) -> None:
    with duties.isolated(runtime, "watching the Claude account"):
        account.check(runtime)
    with duties.isolated(runtime, "deleting old copies of Claude Code"):
        pruning.prune(runtime)
    look(runtime)
    if build := due(runtime):
        with runtime.board.write() as tx:
            tx.wake(Wakeup.DISPATCH, host=runtime.host)
    waiting.tell_if_long(runtime, build)


def look(runtime: Runtime, *, anew: bool = False) -> Build | None:
    """The installed build, if there is one. It is asked only if it may have changed."""
    claude = runtime.claude
    known = claude.copies.read().installed
    try:
        found: Build | None = _examine(runtime, claude.program(), None if anew else known)
    except (Unavailable, FileNotFoundError):
        found = None
    if found != known:
        # A full disk has an alert of its own, and must not keep Longwatch from starting.
        with contextlib.suppress(OSError), claude.copies.changing() as record:
            record.installed = found
    return found


def _examine(runtime: Runtime, argv: list[str], known: Build | None) -> Build:
    stamp = builds.stamp_of(argv[0])
    same = known if known and (known.argv, known.stamp) == (argv, stamp) else None
    if same and abs(utcnow() - same.asked_at) < ASK_AGAIN:
        return same
    with contextlib.suppress(subprocess.TimeoutExpired):
        return builds.examine(argv, runtime.agent_env, patience=PATIENCE, known=same)
    version, flags = (same.version, same.flags) if same else (None, [])
    return Build(argv, stamp, version, flags, utcnow())


def refuse_if_unusable(runtime: Runtime) -> None:
    """Raise if what agents would run lacks a flag that they cannot do without."""
    if not runtime.claude.kept() and (build := look(runtime)) and build.lacks:
        raise LongwatchError(
            f"{build.name} lacks {', '.join(build.lacks)}; run `claude update` to get a newer one."
        )


def due(runtime: Runtime) -> Build | None:
    """The build that waits for a self-test."""
    claude = runtime.claude
    if not claude.runs_kept:
        return None
    record = claude.copies.read()
    return record.installed if is_due(record, claude.kept(), utcnow()) else None


def is_due(record: Record, kept: KeptBuild | None, now: datetime) -> bool:
    if not (installed := record.installed):
        return False
    trial = record.trial
    if kept and kept.build.identity == installed.identity:
        return False  # also after a return to it, from one that failed
    if not trial or trial.build.identity != installed.identity:
        return True
    if trial.outcome is TrialOutcome.PASSED:
        return record.kept is not None  # its copy is lost; a wrapper never had one
    doubling = min(max(trial.at - trial.since, SHORTEST_GAP), LONGEST_GAP)
    return abs(now - trial.at) >= (RETEST if trial.outcome is TrialOutcome.FAILED else doubling)
