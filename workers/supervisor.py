"""`longwatch up`: forks the roles, and replaces one that dies or stops consuming.

It stays single-threaded and keeps no connection, so that it can fork at any time. What needs the
board is done by a short-lived child.
"""

import contextlib
import functools
import gc
import os
import select
import shutil
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.clock import doubled, spoken
from longwatch.host import processes, systemd
from longwatch.host.stack import Stack
from longwatch.remote.broker import FILES
from longwatch.runtime import Runtime
from longwatch.workers import children, roles
from longwatch.workers.app import QUEUES
from longwatch.workers.children import Child
from longwatch.workers.log import Log
from longwatch.workers.roles import BROKER

START_PATIENCE = 60
STOP_PATIENCE = 8
STABLE = 10  # seconds that a role must live for its next death to count as a first
CRASH_LOOP = 5
FIRST_DELAY, LONGEST_DELAY = timedelta(milliseconds=100), timedelta(seconds=30)


@dataclass
class Role:
    name: str
    job: Callable[[], None]
    child: Child | None = None
    start_at: float = 0
    deaths: int = 0
    heartbeat: int | None = None  # the file's time, compared only with itself: clocks jump
    heard_at: float = 0
    last_words: str = ""


class Supervisor:
    def __init__(self, runtime: Runtime, lock: int, *, echo: bool) -> None:
        self._runtime, self._lock = runtime, lock
        self._roles = [Role(name, job) for name, job in roles.plan(runtime).items()]
        self._stack = Stack.begin(runtime.broker.masked_url, roles.flower_url(runtime))
        self._stack.web_url = runtime.settings.web.url if runtime.settings.web.enabled else None
        self._log = Log(runtime, echo=echo)
        self._children: dict[int, Child] = {}
        self._signals = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._stopping = False
        self._broker_is_up, self._pinged_at = False, 0.0

    def run(self, on_ready: Callable[[], None]) -> str | None:
        """Run until told to stop. Returns the reason if the stack could not start."""
        self._begin()
        deadline = time.monotonic() + START_PATIENCE
        while not self._stopping and not self._stack.failure:
            systemd.notify("WATCHDOG=1")
            self._ping_broker()
            for role in self._roles:
                self._tend(role)
            if not self._stack.ready:
                self._check_start(deadline, on_ready)
            all_there = self._broker_is_up and all(role.heartbeat for role in self._roles)
            self._listen(1 if all_there else 0.2 if self._stack.ready else 0.03)
        self._stop()
        return self._stack.failure

    def _begin(self) -> None:
        processes.rename("longwatch")
        os.chdir("/")
        signal.set_wakeup_fd(self._signals[1])
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        if self._runtime.broker.url == FILES:
            shutil.rmtree(self._runtime.broker.folder, ignore_errors=True)
            self._runtime.broker.folder.mkdir(exist_ok=True)
        self._publish()
        self._log.write("supervisor", "Starting.")
        # Or the collector would write to, and so copy, the pages that the roles share. So would
        # filling the holes that a collection leaves, which is why none comes first.
        gc.freeze()

    def _check_start(self, deadline: float, on_ready: Callable[[], None]) -> None:
        late = [role for role in self._roles if not role.heartbeat]
        if not late:
            self._stack.ready = True
            self._tell(_end_old_faults)
            self._publish()
            systemd.notify("READY=1")
            on_ready()
            self._runtime.board.close()
        elif time.monotonic() > deadline or any(role.deaths >= 3 for role in late):
            role = max(late, key=lambda role: role.deaths)
            said = f" ({role.last_words})" if role.last_words else ""
            self._stack.failure = f"The {role.name} role did not start{said}; see `longwatch logs`."

    def _ping_broker(self) -> None:
        now, broker = time.monotonic(), self._runtime.broker
        interval = self._runtime.settings.supervisor.deaf_after.total_seconds() / 8
        if now - self._pinged_at < (interval if self._broker_is_up else 0.02):
            return
        was_up, self._pinged_at = self._broker_is_up, now
        self._broker_is_up = broker.url == FILES or broker.problem() is None
        for role in self._roles:
            if role.name == BROKER and self._broker_is_up:
                role.heartbeat, role.heard_at = 1, now
            elif role.name in QUEUES and not (was_up and self._broker_is_up):
                role.heard_at = now  # a worker cannot be blamed for the broker's silence

    def _tend(self, role: Role) -> None:
        now, path = time.monotonic(), self._runtime.paths.heartbeat(role.name)
        if role.child is None:
            if now >= role.start_at and (role.name == BROKER or self._broker_is_up):
                path.unlink(missing_ok=True)
                role.child, role.heard_at = self._fork(role.name, role.job), now
                self._publish()
            return
        with contextlib.suppress(FileNotFoundError):
            if (touched := path.stat().st_mtime_ns) != role.heartbeat:
                role.heartbeat, role.heard_at = touched, now
        if role.deaths and now - role.child.started > STABLE:
            if role.deaths >= CRASH_LOOP:
                self._tell(alerts.recovered, f"role.{role.name}", f"{role.name} stays up again.")
            role.deaths = 0
        deaf_after = self._runtime.settings.supervisor.deaf_after
        patience = deaf_after.total_seconds() if role.heartbeat else START_PATIENCE
        if now - role.heard_at > patience:
            role.last_words = f"It had not answered for {spoken(deaf_after)}."
            role.child.send(signal.SIGKILL)

    def _listen(self, seconds: float) -> None:
        """Wait for output or a signal, log the one, and collect the children that have ended."""
        by_pipe = {child.output: child for child in self._children.values()}
        for ready in select.select([self._signals[0], *by_pipe], [], [], seconds)[0]:
            if ready in by_pipe:
                self._relay(by_pipe[ready])
            else:
                os.read(ready, 1024)
        while self._children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if child := self._children.pop(ended[0], None):
                self._relay(child)
                os.close(child.output)
                self._mourn(child, os.waitstatus_to_exitcode(ended[1]))

    def _relay(self, child: Child) -> None:
        for line in child.read_lines():
            self._log.write(child.name, line)
            for role in self._roles:
                if role.child is child and not role.heartbeat:
                    role.last_words = line[-200:]

    def _mourn(self, child: Child, code: int) -> None:
        role = next((role for role in self._roles if role.child is child), None)
        if role is None or self._stopping:
            return
        role.child, role.heartbeat, role.deaths = None, None, role.deaths + 1
        delay = doubled(FIRST_DELAY, role.deaths - 1, most=LONGEST_DELAY).total_seconds()
        role.start_at = time.monotonic() + (delay if role.deaths > 1 else 0)
        self._broker_is_up &= role.name != BROKER
        what = f"Longwatch's {role.name} process {processes.describe_exit(code)}"
        self._log.write("supervisor", f"{what}; replacing it. {role.last_words}".strip())
        if self._stack.ready:  # before that, `up` reports it
            cause, role.last_words = role.last_words, ""
            if role.deaths == 1:
                self._tell(
                    alerts.event, f"role.{role.name}.died", f"{what}, and was replaced.", cause
                )
            elif role.deaths == CRASH_LOOP:
                self._tell(alerts.fault, f"role.{role.name}", f"{what}, and keeps dying.", cause)
        self._publish()

    def _tell(self, alert: Callable[..., None], *words: str) -> None:
        self._fork("supervisor", functools.partial(_record, self._runtime, alert, words))

    def _fork(self, name: str, job: Callable[[], None]) -> Child:
        ours = [self._lock, *self._signals, *(child.output for child in self._children.values())]
        child = children.fork(name, job, ours)
        self._children[child.pid] = child
        return child

    def _publish(self) -> None:
        living = {role.name: role.child.pid for role in self._roles if role.child}
        self._stack.pids = {"supervisor": os.getpid(), **living}
        with contextlib.suppress(OSError):  # a full disk must not end the supervision
            self._stack.publish(self._runtime.paths)

    def _stop(self) -> None:
        self._stopping, self._stack.ready = True, False
        systemd.notify("STOPPING=1")
        self._publish()
        self._end(lambda child: child.name != BROKER)
        self._end(lambda child: True)  # the broker last, or the workers would wait for it
        self._log.write("supervisor", "Stopped.")

    def _end(self, which: Callable[[Child], bool]) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + STOP_PATIENCE
            for child in filter(which, self._children.values()):
                child.send(number)
            while any(map(which, self._children.values())) and time.monotonic() < deadline:
                self._listen(0.05)


def _record(runtime: Runtime, alert: Callable[..., None], words: tuple[str, ...]) -> None:
    with runtime.board.write() as db:
        alert(db, *words)


def _end_old_faults(db: Session) -> None:
    for fault in alerts.open_faults(db):
        if fault.key.startswith("role."):
            alerts.recovered(db, fault.key, "Longwatch was restarted, and every role is up.")
