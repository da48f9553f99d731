"""A run's folder, and the processes that it stands for.

Two locks tell what is alive. The runner alone holds the run's. The work's lock (one per ticket) is
inherited by the runner, the agent and their children, so it is free only when all have ended.
"""

import contextlib
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from longwatch.host import files, locks, processes, scripts
from longwatch.host.files import Json

TAG = "LONGWATCH_RUN"


@dataclass(frozen=True)
class Step:
    argv: Sequence[str]
    name: str = "work"
    input: str | None = "input"
    output: str = "output"
    errors: str = "errors"
    agent: Json | None = None


@dataclass(frozen=True)
class Exit:
    code: int | None
    ended: str | None = None  # why the runner ended it
    error: str | None = None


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
    def exit(self) -> Exit | None:
        step = files.read_json(self.path / "exit.json").get("steps", {}).get("work")
        return Exit(**step) if step else None

    @property
    def has_runner(self) -> bool:
        return locks.is_held(self.runner_lock)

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

    def end_processes(self) -> bool:
        """End what a runner left behind, and say whether nothing is left."""
        for _ in range(10):  # again, for what was forked meanwhile
            left = set(processes.tagged(TAG, self.tag))
            if locks.is_held(self.work_lock):
                left.update(processes.heirs(self.work_lock))
            if not left:
                return not locks.is_held(self.work_lock)
            processes.end(left, grace=0.5)
        return False
