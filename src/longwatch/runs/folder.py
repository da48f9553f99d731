"""A run's folder, and the processes that it stands for.

Two locks tell what is alive. The runner alone holds the run's. The work's lock, one per ticket or
job, is inherited by the runner, the agent and their children, so it is free when all have ended.
"""

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from longwatch.host import files, locks, processes, scripts
from longwatch.host.files import Json
from longwatch.host.processes import Process

TAG = "LONGWATCH_RUN"
WORK, VERIFY = "work", "verify"


@dataclass(frozen=True)
class Step:
    argv: Sequence[str]
    name: str = WORK
    input: str | None = "input"
    output: str = "output"
    errors: str = "errors"
    cwd: str | None = None  # the run's by default
    agent: Json | None = None

    @classmethod
    def command(cls, argv: Sequence[str]) -> "Step":
        return cls([os.path.expanduser(argv[0]), *argv[1:]])  # noqa: PTH111

    @classmethod
    def shell(cls, name: str, script: str, *args: object, cwd: Path | None = None) -> "Step":
        """A step before or after the work. All that it prints goes to a file of its name."""
        argv = ["sh", "-c", script, name, *map(str, args)]
        return cls(argv, name, input=None, output=name, errors=name, cwd=str(cwd) if cwd else None)


@dataclass(frozen=True)
class Exit:
    code: int | None
    ended: str | None = None  # why, if not by itself
    error: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.code == 0 and not self.ended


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
    def spec(self) -> Json:
        return files.read_json(self.path / "spec.json")

    @property
    def step_names(self) -> list[str]:
        return [step["name"] for step in self.spec.get("steps", [])]

    @property
    def exits(self) -> dict[str, Exit]:
        """Of the steps that were begun. Empty unless the runner saw the run to its end."""
        steps = files.read_json(self.path / "exit.json").get("steps", {})
        return {name: Exit(**step) for name, step in steps.items()}

    @property
    def memory(self) -> dict[str, int]:
        return files.read_json(self.path / "memory.json")

    @property
    def has_runner(self) -> bool:
        return locks.is_held(self.runner_lock)

    @property
    def _has_successor(self) -> bool:
        others = (folder for folder in self.path.parent.glob("*/") if folder != self.path)
        return any(locks.is_held(folder / self.runner_lock.name) for folder in others)

    def prepare(
        self,
        steps: Sequence[Step],
        *,
        stdin: str,
        cwd: Path,
        timeout: timedelta,
        stall_after: timedelta,
        **notes: object,
    ) -> None:
        files.write(self.path / "input", stdin)
        spec = {
            "version": 1,
            "cwd": str(cwd),
            "timeout": timeout.total_seconds(),
            "stall_after": stall_after.total_seconds(),
            "steps": [asdict(step) for step in steps],
        }
        files.write_json(self.path / "spec.json", spec | notes)

    def start(self, env: Mapping[str, str], *, work_lock: int, runner_lock: int) -> None:
        with (self.path / "runner.log").open("ab") as log:
            subprocess.run(
                scripts.command("host/runner.py", self.path, work_lock),
                env={**env, TAG: self.tag},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=(work_lock, runner_lock),
                start_new_session=True,
                check=True,
            )

    def ask_to_stop(self) -> None:
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            (self.path / "stop").touch(exist_ok=False)  # its age is how long we have waited

    @property
    def asked_to_stop_at(self) -> float | None:
        stop = self.path / "stop"
        return stop.stat().st_mtime if stop.exists() else None

    def end_processes(self, *, its_own_only: bool = False) -> bool:
        """End what a runner left behind, and say whether nothing is left.

        ``its_own_only`` is for a run that may be closed, so that its lock may be the next one's.
        """
        last_seen = files.read_json(self.path / "family.json").get("members", [])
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
