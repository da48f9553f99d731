"""What the self-test's process is asked, and what it answers."""

import sys
from enum import StrEnum

import msgspec

from longwatch.claude.builds import Build
from longwatch.claude.kept import KeptBuild, TrialOutcome

PROGRAM = [sys.executable, "-P", "-m", "longwatch.selftest"]


class Order(msgspec.Struct, frozen=True):
    argv: list[str]
    scratch: str  # an empty folder with a short path, since sockets go there
    has_orchestrator: bool
    has_sandbox: bool
    control: list[str] | None = None  # a build that has passed, to tell whose fault a failure is
    keep_in: str | None = None
    command: list[str] = []
    disk_reserve: int = 0


class State(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


class Check(msgspec.Struct, frozen=True):
    name: str
    state: State
    detail: str


class SelfTestResult(msgspec.Struct, frozen=True):
    build: Build
    outcome: TrialOutcome
    checks: list[Check] = []
    detail: str | None = None  # why it failed, or could not be tested
    copy: KeptBuild | None = None  # which is what was tested

    @property
    def failed_check(self) -> str | None:
        failed = (check.name for check in self.checks if check.state is State.FAILED)
        return next(failed, None) if self.outcome is TrialOutcome.FAILED else None
