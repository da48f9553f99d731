"""A run's folder, and the processes that it stands for.

Two locks tell what is alive. The runner alone holds the run's. The work's lock, one per ticket or
job, is inherited by the runner, the agent and their children, so it is free when all have ended.
"""

import contextlib
import json
import logging
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from longwatch.host import files, locks, processes, scripts
from longwatch.host.processes import Process
from longwatch.runs.run_files import Exits, Family, MemoryUse, RunFile, Spec, Unreadable

log = logging.getLogger(__name__)

F = TypeVar("F", bound=RunFile)

TAG = "LONGWATCH_RUN"


def if_readable(kind: type[F], path: Path) -> F | None:
    """For a file that is no reason to stop: the run's verdict does not rest on this reading."""
    try:
        return kind.read(path)
    except Unreadable as error:
        log.warning("%s", error)
        return None


@dataclass(frozen=True)
class RunFolder:
    path: Path
    tag: str

    @property
    def work_lock(self) -> Path:
        return self.path.parent / "lock"

    @property
    def runner_lock(self) -> Path:
        return self.path / "runner.lock"

    @property
    def waiter_lock(self) -> Path:
        return self.path / "waiter.lock"

    @property
    def output(self) -> Path:
        return self.path / "output"

    @property
    def errors(self) -> Path:
        return self.path / "errors"

    @property
    def refusals(self) -> Path:
        return self.path / "refused.jsonl"

    @property
    def comments(self) -> Path:
        return self.path / "comments"

    @property
    def spec(self) -> Spec | None:
        return Spec.read(self.path / "spec.json")

    @property
    def readable_spec(self) -> Spec | None:
        return if_readable(Spec, self.path / "spec.json")

    @property
    def exits(self) -> Exits | None:
        """None unless the runner saw the run to its end."""
        return Exits.read(self.path / "exit.json")

    @property
    def has_ended(self) -> bool:
        return (self.path / "exit.json").exists()

    @property
    def memory(self) -> MemoryUse | None:
        return if_readable(MemoryUse, self.path / "memory.json")

    @property
    def has_runner(self) -> bool:
        return locks.is_held(self.runner_lock)

    @property
    def _has_successor(self) -> bool:
        others = (folder for folder in self.path.parent.glob("*/") if folder != self.path)
        return any(locks.is_held(folder / self.runner_lock.name) for folder in others)

    def prepare(self, spec: Spec, stdin: str) -> None:
        files.write(self.path / "input", stdin)
        spec.write(self.path / "spec.json")

    @contextlib.contextmanager
    def starting(
        self, env: Mapping[str, str], *, work_lock: int, runner_lock: int
    ) -> Iterator[dict[str, str]]:
        """The runner loads while the block prepares the folder, and begins unless that raises.

        What the block adds to the dictionary is added to the steps' environment.
        """
        more: dict[str, str] = {}
        with (
            (self.path / "runner.log").open("ab") as log,
            subprocess.Popen(
                scripts.command("host/runner.py", self.path, work_lock),
                env={**env, TAG: self.tag},
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=(work_lock, runner_lock),
                start_new_session=True,
            ) as runner,
        ):
            yield more
            runner.communicate(json.dumps(more | {TAG: self.tag}).encode())
        if runner.returncode > 0:  # one that was killed is found lost, and its work goes again
            raise subprocess.CalledProcessError(runner.returncode, runner.args)

    def ask_to_stop(self) -> None:
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            (self.path / "stop").touch(exist_ok=False)

    @property
    def was_asked_to_stop(self) -> bool:
        return (self.path / "stop").exists()

    @property
    def pulse(self) -> int:
        """It changes while the runner runs. Compare it only with itself, since clocks jump."""
        return self.runner_lock.stat().st_mtime_ns

    def end_processes(self, *, its_own_only: bool = False) -> bool:
        """End what a runner left behind, and say whether nothing is left.

        ``its_own_only`` is for a run that may be closed, so that its lock may be the next one's.
        """
        family = if_readable(Family, self.path / "family.json")
        last_seen = family.members if family else []
        for _ in range(10):  # again, for what was forked meanwhile
            # Each way misses some: the CLI closes descriptors, and `env -i` drops the tag.
            left = {
                *processes.tagged(TAG, self.tag),
                *filter(None, map(Process.if_alive, last_seen)),
            }
            if locks.is_held(self.work_lock) and not (its_own_only and self._has_successor):
                left.update(processes.heirs(self.work_lock))
            left.update([child for parent in left for child in parent.descendants()])
            if not left:
                return not locks.is_held(self.work_lock)
            processes.end(left, grace=0.5)
        return False
