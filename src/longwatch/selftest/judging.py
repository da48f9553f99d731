"""Runs the checks on a build, and tells its own faults from the machine's."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from longwatch.claude import builds, kept
from longwatch.claude.builds import Build
from longwatch.claude.kept import KeptBuild, TrialOutcome
from longwatch.clock import utcnow
from longwatch.errors import LongwatchError
from longwatch.selftest import scratch as scratches
from longwatch.selftest.checks import STEPS
from longwatch.selftest.scratch import PATIENCE, Failure, TimedOut
from longwatch.updates.orders import Check, Order, SelfTestResult, State

LEAST_ROOM = 20 << 20  # bytes; a scratch home takes less than one megabyte
LEAST_SHARE = 0.2  # of a core
_OWN_ACCOUNT = re.compile(r"\b(ANTHROPIC_BASE_URL|CLAUDE_CODE_USE_\w+|CLAUDE_CONFIG_DIR|HOME)=")


class Untestable(Exception):
    """Why nothing can be said of the build, in a sentence."""


def judge(order: Order) -> SelfTestResult:
    build = _examine(order.argv)
    try:
        _refuse_its_own_account(order.argv)
        copy = _copy(order, build)
        argv = [copy.path, *order.argv[1:]] if copy else order.argv
        checks = _confirmed(order, argv, build)
        if builds.stamp_of(order.argv[0]) != build.stamp:
            raise Untestable("It was replaced during the test.")
    except OSError as error:
        return SelfTestResult(build, TrialOutcome.UNTESTED, detail=f"{error.strerror or error}.")
    except (Untestable, LongwatchError) as error:
        return SelfTestResult(build, TrialOutcome.UNTESTED, detail=str(error))
    if failed := _failure(checks):
        return SelfTestResult(build, TrialOutcome.FAILED, checks, failed.detail)
    return SelfTestResult(build, TrialOutcome.PASSED, checks, copy=copy)


def _examine(argv: Sequence[str]) -> Build:
    """In the agents' own environment, as the stack does. The checks never get that."""
    try:
        return builds.examine(argv, os.environ, patience=PATIENCE)
    except subprocess.TimeoutExpired:
        return Build(list(argv), builds.stamp_of(argv[0]), None, [], utcnow())


def _refuse_its_own_account(argv: Sequence[str]) -> None:
    """It would talk to a real model, or write among the user's sessions."""
    with Path(argv[0]).open("rb") as file:
        start = file.read(1 << 14)
    script = start.decode(errors="replace") if start.startswith(b"#!") else ""
    if found := _OWN_ACCOUNT.search(" ".join([*argv[1:], script])):
        raise Untestable(f"It is a wrapper that sets {found[1]}; put that in agent.env.")


def _copy(order: Order, build: Build) -> KeptBuild | None:
    """The copy is what is tested, so that an update in mid-test cannot be kept untried."""
    file = Path(order.argv[0]).resolve()
    if not (order.keep_in and build.version and kept.is_a_binary(file)):
        return None
    # `node cli.js` is a binary too, and so is a shim that goes by the name of its link.
    if not _examine([str(file)]).version:
        return None
    copy = kept.make(build, order.command, Path(order.keep_in), disk_reserve=order.disk_reserve)
    if not os.access(copy.path, os.X_OK):
        raise Untestable(f"No program can be run from {Path(order.keep_in).parent}.")
    return copy


def _confirmed(order: Order, argv: Sequence[str], build: Build) -> list[Check]:
    """A failure counts if it comes twice, and the kept build passes that check in between."""
    checks = list(_checks(order, argv))
    if not (failed := _failure(checks)):
        return checks
    print(f"The first try failed at {failed.name}: {failed.detail}", file=sys.stderr)
    if build.version and failed.name == "start" and _needs_its_home(order, argv):
        raise Untestable("It is a wrapper that does not work in a scratch home.")
    if order.control and (too := _failure(list(_checks(order, order.control, failed.name)))):
        raise Untestable(f'The kept build now fails the check "{too.name}" too. {too.detail}')
    return list(_checks(order, argv))


def _checks(order: Order, argv: Sequence[str], last: str | None = None) -> Iterator[Check]:
    """Up to the first that fails, since each builds on those before it."""
    with scratches.made(Path(order.scratch, "t"), argv) as scratch:
        for step in STEPS:
            if why := step.obstacle and step.obstacle(scratch, order):
                yield Check(step.name, State.SKIPPED, why)
                continue
            try:
                step.run(scratch, order)
            except Failure as failure:
                _blame_the_machine(order, failure)
                yield Check(step.name, State.FAILED, str(failure))
                return
            yield Check(step.name, State.OK, step.shows)
            if step.name == last:
                return


def _failure(checks: Sequence[Check]) -> Check | None:
    return next((check for check in checks if check.state is State.FAILED), None)


def _needs_its_home(order: Order, argv: Sequence[str]) -> bool:
    with scratches.made(Path(order.scratch, "t"), argv) as scratch:
        try:
            return not builds.examine(argv, scratch.env, patience=PATIENCE).version
        except subprocess.TimeoutExpired:
            return False


def _blame_the_machine(order: Order, failure: Failure) -> None:
    if shutil.disk_usage(order.scratch).free < LEAST_ROOM:
        raise Untestable(f"The disk of {Path(order.scratch).parent} is full.")
    if isinstance(failure, TimedOut) and _share_of_a_core() < LEAST_SHARE:
        raise Untestable("The machine is too busy.")


def _share_of_a_core() -> float:
    began, used = time.monotonic(), time.process_time()
    while time.monotonic() - began < 1:
        pass
    return (time.process_time() - used) / (time.monotonic() - began)
