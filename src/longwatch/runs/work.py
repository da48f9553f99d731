"""What each kind of work, such as a ticket or a landing, supplies in order to be run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from sqlalchemy.orm import Session

from longwatch.config.queues import TaskCall
from longwatch.host.files import Json
from longwatch.runs.folder import RunFolder
from longwatch.runs.gate import Gate
from longwatch.runs.pauses import Candidate
from longwatch.runs.run_files import Step
from longwatch.runs.verdict import Verdict
from longwatch.runtime import Runtime
from longwatch.store.runs import Run
from longwatch.store.transaction import Transaction


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    stdin: str
    cwd: Path
    timeout: timedelta
    env: dict[str, str] = field(default_factory=dict)
    base_commit: str | None = None
    checkout: Path | None = None  # to whose repository it commits, if it works in a worktree


@dataclass(frozen=True)
class Offer:
    run: Run  # not yet stored
    candidate: Candidate


class Work(Protocol):
    @property
    def cause(self) -> str:
        """Under which its spending is counted."""

    def owns(self, run: Run) -> bool: ...

    def offers(self, gate: Gate) -> Iterable[Offer]:
        """Those that are ready, in the order in which they should start. Few are ever read."""

    def begin(self, tx: Transaction, run: Run) -> None: ...

    def plan(self, runtime: Runtime, run: Run, folder: RunFolder) -> Plan: ...

    def is_wanted(self, db: Session, run: Run) -> bool: ...

    def attend(self, runtime: Runtime, run: Run) -> None:
        """What a living run needs at each sweep."""

    def inspect(self, runtime: Runtime, run: Run, verdict: Verdict) -> Verdict:
        """Add what the ended run left on the disk. No transaction is open meanwhile."""

    def waiter(self, db: Session, run: Run) -> tuple[TaskCall, Json]:
        """The task that waits for the run, and what Flower shows of it."""

    def settle(self, runtime: Runtime, tx: Transaction, run: Run, verdict: Verdict) -> None: ...
