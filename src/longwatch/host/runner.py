"""Owns one run from start to exit file. Run as a script, on the standard library alone.

It outlives the worker that started it, so it needs no broker and no database: it reads
``spec.json``, ``stop`` and its lease, and writes the output and ``exit.json`` in the run's folder.
It begins when the worker sends the run's own variables, as JSON on standard input.
"""

import contextlib
import ctypes
import errno
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

SPEC_VERSION = 2
TICK = 0.2
MEASURE_EVERY = 0.5
GRACE = 3.0  # from SIGTERM to SIGKILL
LINGER, SLOWEST_EXIT = 3.0, 60.0  # how long an agent may stay after its result: asleep, computing
OUTPUT_LIMIT = 512 << 20
WORKING_SHARE = 0.02  # of a core; an idle program's timers stay below it
LONGEST_GAP = 10.0  # between two looks; a longer one means that the machine was paused
PR_SET_CHILD_SUBREAPER = 36
SET_ASIDE = 1 << 20  # bytes of the disk, beyond the end of the work's output
FALLOC_FL_KEEP_SIZE = 1
MOST_REPEATS = 2  # of a check that has failed on a full disk


class Member(NamedTuple):
    pid: int
    start: int
    session: int
    ticks: int
    name: str


def family() -> list[Member]:
    """Every living descendant. Orphans come back to a subreaper, so none is missed."""
    children: dict[int, list[Member]] = {}
    for entry in os.scandir("/proc"):
        if entry.name.isdigit():
            with contextlib.suppress(OSError, IndexError):
                # After the name: 0 state, 1 parent, 3 session, 11-14 CPU, 17 threads, 19 start.
                head, _, rest = Path(entry.path, "stat").read_bytes().rpartition(b")")
                stat = rest.split()
                if stat[0] != b"Z" or int(stat[17]) > 1:  # a zombie's threads can live on
                    ticks = sum(map(int, stat[11:15]))
                    name = head.partition(b"(")[2].decode(errors="replace")
                    member = Member(int(entry.name), int(stat[19]), int(stat[3]), ticks, name)
                    children.setdefault(int(stat[1]), []).append(member)
    found = children.pop(os.getpid(), [])
    for member in found:
        found += children.pop(member.pid, [])
    return found


class Stopwatch:
    """Counts the seconds in which we were running, and shows the sweep that we still are."""

    def __init__(self, folder: Path) -> None:
        self.pulse, self.read_at, self.seconds = folder / "runner.lock", time.monotonic(), 0.0

    def read(self) -> float:
        now = time.monotonic()
        self.seconds += min(now - self.read_at, LONGEST_GAP)
        self.read_at = now
        with contextlib.suppress(OSError):
            os.utime(self.pulse)
        return self.seconds


class Disks:
    """Notes whether one that the run writes to has been full, and waits until none is."""

    def __init__(self, folder: Path, spec: Json, clock: Stopwatch) -> None:
        self.folder, self.spec, self.clock = folder, spec, clock
        self.was_full: str | None = None
        self.times_full = 0

    def is_any_full(self) -> bool:
        least_bytes, least_inodes = self.spec.get("least_free", (0, 0))
        for place in self.spec.get("disks", []):
            with contextlib.suppress(OSError):
                disk = os.statvfs(place)
                lacks_bytes = disk.f_blocks and disk.f_bavail * disk.f_frsize < least_bytes
                lacks_inodes = disk.f_files and disk.f_favail < least_inodes
                if (lacks_bytes or lacks_inodes) and not disk.f_flag & os.ST_RDONLY:
                    self.was_full, self.times_full = place, self.times_full + 1
                    return True
        return False

    def wait_for_room(self) -> None:
        """The wait does not count against the run's time."""
        spent = self.clock.read()
        while self.is_any_full() and not has_lost_lease(self.spec):
            if (self.folder / "stop").exists():
                break
            time.sleep(TICK)
            self.clock.read()
        self.clock.seconds = spent


def set_room_aside(path: Path, size: int) -> None:
    """So that what is appended is kept on a full disk. Not every file system can."""
    with contextlib.suppress(OSError), path.open("ab") as file:
        end, call = os.fstat(file.fileno()).st_size, ctypes.CDLL(None).fallocate
        call(file.fileno(), FALLOC_FL_KEEP_SIZE, ctypes.c_int64(end), ctypes.c_int64(size))


class Gauge:
    """Leaves the family's size for the gate, and its members for the sweep, should we be killed."""

    def __init__(self, folder: Path, spec: Json) -> None:
        self.folder, self.counter = folder, spec.get("oom_counter")
        self.now = self.peak = self.written = 0
        self.due = 0.0
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self.named: list[str] = []
        self.oom_kills_before = self.oom_kills()

    def sample(self, now: float) -> None:
        if now < self.due:
            return
        members = family()
        self.due, self.now = now + MEASURE_EVERY, sum(map(private_memory, members))
        self.peak = max(self.peak, self.now)
        names = [f"{self.boot}:{member.pid}:{member.start}" for member in members]
        with contextlib.suppress(OSError):  # a full disk is no reason to end the work
            if not set(names) <= set(self.named):
                save(self.folder / "family.json", {"members": names})
                self.named = names
            if abs(self.now - self.written) > min(1 << 20, self.written):
                save(self.folder / "memory.json", {"now": self.now, "peak": self.peak})
                self.written = self.now

    def oom_kills(self) -> int:
        with contextlib.suppress(OSError, TypeError, ValueError):
            words = Path(self.counter or os.devnull).read_text().split()
            return int(words[words.index("oom_kill") + 1])
        return 0

    def new_oom_kills(self) -> int:
        before, self.oom_kills_before = self.oom_kills_before, self.oom_kills()
        return max(0, self.oom_kills_before - before)


def private_memory(member: Member) -> int:
    """Without what is backed by files, which the kernel can drop."""
    with contextlib.suppress(OSError, ValueError):
        _, resident, shared, *_ = map(int, Path(f"/proc/{member.pid}/statm").read_bytes().split())
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
    return 0


def save(path: Path, facts: Json, *, durably: bool = False) -> None:
    # Not emptied first, since room may have been set aside in it.
    with open(os.open(path.with_suffix(".draft"), os.O_WRONLY | os.O_CREAT, 0o666), "w") as draft:  # noqa: PTH123
        json.dump({"version": 1, **facts}, draft)
        draft.truncate()
        if durably:
            draft.flush()
            os.fsync(draft.fileno())
    path.with_suffix(".draft").replace(path)


def has_lost_lease(spec: Json) -> bool:
    if not spec.get("lease"):
        return False
    with contextlib.suppress(OSError, ValueError):
        until: float = json.loads(Path(spec["lease"]).read_bytes())["until"]
        return until < time.clock_gettime(time.CLOCK_BOOTTIME)
    return True


class StepProcess:
    """One program of the run."""

    def __init__(
        self, folder: Path, spec: Json, step: Json, lock: int, gauge: Gauge, clock: Stopwatch
    ) -> None:
        self.folder, self.spec, self.step, self.gauge = folder, spec, step, gauge
        self.clock = clock
        self.output, self.errors = folder / step["output"], folder / step["errors"]
        self.is_the_work = step.get("kind") in ("agent", "command")
        self.set_room_aside()
        source = folder / step["input"] if step["input"] else Path(os.devnull)
        with source.open("rb") as i, self.output.open("ab") as o, self.errors.open("ab") as e:
            self.process = subprocess.Popen(
                step["argv"],
                cwd=step["cwd"] or spec["cwd"],
                stdin=i,
                stdout=o,
                stderr=e,
                # What is kept must not hold the lock, or the work could never run again.
                pass_fds=[] if step.get("keep_processes") else [lock],
            )
        self.moved_at = self.wrote_at = self.sampled_at = self.computed_at = clock.read()
        self.size = self.searched = self.ticks = self.open_calls = 0
        self.traces: object = None
        self.has_result = False

    def set_room_aside(self) -> None:
        if self.is_the_work and not self.step.get("keep_processes"):
            set_room_aside(self.output, SET_ASIDE)

    def give_room_back(self) -> None:
        if self.is_the_work and not self.step.get("keep_processes"):
            with contextlib.suppress(OSError):
                os.truncate(self.output, self.output.stat().st_size)

    def watch(self, disks: Disks) -> str | None:
        """Wait for the program to exit, or return the reason to end it."""
        exits = []
        with contextlib.suppress(OSError, AttributeError):
            exits.append(os.pidfd_open(self.process.pid))
        while True:
            select.select(exits, [], [], TICK)
            disks.is_any_full()
            if self.reap():
                return self.outside_cause()
            if reason := self.reason_to_end(self.clock.read()):
                return reason

    def outside_cause(self) -> str | None:
        # At a shutdown it gets the same signal as we do, and its exit says nothing.
        if (self.folder / "stop").exists():
            return "stopped"
        killed = self.process.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
        return "oom" if killed and self.gauge.oom_kills() > self.gauge.oom_kills_before else None

    def reap(self) -> bool:
        """Collect every child that has ended, and say whether the program is among them."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.process.pid:
                    self.process.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.process.returncode is not None

    def reason_to_end(self, now: float) -> str | None:
        size = self.output.stat().st_size + self.errors.stat().st_size
        if size != self.size:
            self.size, self.moved_at, self.wrote_at = size, now, now
            self.read_stream()
            self.set_room_aside()
        if now - self.sampled_at >= min(5, self.spec["stall_after"] / 4) and self.is_working(now):
            self.moved_at = now
        if (self.folder / "stop").exists():
            return "stopped"
        if has_lost_lease(self.spec):
            return "unleased"
        if self.has_result and self.has_lingered(now):
            return "lingered"
        self.gauge.sample(now)
        if (limit := self.spec.get("memory_limit")) and self.gauge.now > limit:
            return "oversize"
        if size > OUTPUT_LIMIT:
            return "flooded"
        if now > self.spec["timeout"]:
            return "timeout"
        return "stalled" if now - self.moved_at > self.spec["stall_after"] else None

    def has_lingered(self, now: float) -> bool:
        """On a slow machine it needs a while to save its conversation."""
        with contextlib.suppress(OSError):
            stat = Path(f"/proc/{self.process.pid}/stat").read_bytes()
            if stat.rpartition(b")")[2].split()[0] in (b"R", b"D"):
                self.computed_at = now
        is_asleep = now - self.computed_at > LINGER / 2
        return now - self.wrote_at > (LINGER if is_asleep else SLOWEST_EXIT)

    def is_working(self, now: float) -> bool:
        members, written, in_a_call = family(), [], False
        if agent := self.step["agent"]:
            # An agent burns a little CPU while it hangs, so only its children count.
            members = [member for member in members if member.pid != self.process.pid]
            # A shell call may wait quietly. It has a session, and a time limit, of its own.
            in_a_call = self.open_calls > 0 and any(m.session != os.getsid(0) for m in members)
            with contextlib.suppress(OSError):
                root = Path(agent["transcripts"])
                written = [p.stat().st_size for glob in agent["globs"] for p in root.glob(glob)]
        ticks, traces = sum(m.ticks for m in members), ({m.pid for m in members}, written)
        share = (ticks - self.ticks) / os.sysconf("SC_CLK_TCK") / (now - self.sampled_at)
        working = in_a_call or share > WORKING_SHARE or traces != self.traces
        self.ticks, self.traces, self.sampled_at = ticks, traces, now
        return working

    def read_stream(self) -> None:
        if not (agent := self.step["agent"]):
            return
        with self.output.open("rb") as file:
            file.seek(self.searched)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self.searched += len(line)
                self.open_calls += line.count(agent["opens_call"].encode())
                self.open_calls -= line.count(agent["closes_call"].encode())
                with contextlib.suppress(ValueError, AttributeError, RecursionError):
                    self.has_result |= json.loads(line).get("type") == agent["result_type"]

    def left_behind(self) -> list[str]:
        """The names of the processes that have outlived a command."""
        if self.step.get("kind") != "command" or not family():
            return []
        time.sleep(TICK)  # for one that is about to exit, or has not yet taken its own name
        return [member.name for member in family()]

    def end_family(self) -> None:
        started = time.monotonic()
        asked: set[int] = set()
        while members := family():
            waited = time.monotonic() - started
            if waited > GRACE + 30:
                break  # not ours to kill, or stuck in the kernel; the lock it holds still protects
            for member in members:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    if waited > GRACE or has_lost_lease(self.spec):
                        os.kill(member.pid, signal.SIGKILL)
                    elif member.pid not in asked:
                        os.kill(member.pid, signal.SIGTERM)
                asked.add(member.pid)
            time.sleep(0.02)
        self.reap()


def run(folder: Path, spec: Json, lock: int, clock: Stopwatch) -> Json:
    results: Json = {}
    gauge, disks = Gauge(folder, spec), Disks(folder, spec, clock)

    def run_step(step: Json) -> Json:
        if has_lost_lease(spec):  # its host was frozen between the claim and now
            return {"code": None, "ended": "unleased"}
        try:
            program = StepProcess(folder, spec, step, lock, gauge, clock)
        except OSError as error:
            disks.is_any_full()
            return {"code": None, "ended": "unstartable", "error": str(error)}
        left: list[str] = []
        try:
            ended = program.watch(disks)
            left = [] if ended else program.left_behind()
        finally:
            if not (left and step.get("keep_processes")):
                program.end_family()
            program.give_room_back()
        code, oom_kills = program.process.returncode, gauge.new_oom_kills()
        return {"code": code, "ended": ended, "left": left, "oom_kills": oom_kills}

    disks.is_any_full()  # a run with no steps may be one whose planning met it
    for step in spec["steps"]:
        for _ in range(1 + MOST_REPEATS * (step.get("kind") == "verify")):
            disks.wait_for_room()
            before = disks.times_full
            result = results[step["name"]] = run_step(step)
            if result["ended"] or not result["code"] or disks.times_full == before:
                break
        if result["ended"] != "lingered" and (result["ended"] or result["code"]):
            break
    return {"steps": results, "full_disk": disks.was_full}


def leave_a_guard(folder: Path, spec: Json) -> None:
    """Fork. The child returns and is the runner; the parent kills whatever it leaves alive.

    On one host the sweep does that before the work runs again. Another host does not wait for it.
    """
    adopt_orphans()
    if runner := os.fork():
        os.waitpid(runner, 0)
        keeps = any(step.get("keep_processes") for step in spec["steps"])
        if keeps and (folder / "exit.json").exists():
            os._exit(0)
        deadline = time.monotonic() + 30
        while (members := family()) and time.monotonic() < deadline:
            for member in members:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(member.pid, signal.SIGKILL)
            time.sleep(0.02)
        os._exit(0)


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def main(folder: Path, lock: int) -> None:
    if not (variables := sys.stdin.buffer.read()):  # the run could not be planned
        return None
    os.environ.update(json.loads(variables))
    if os.fork():
        os._exit(0)  # so that the worker has no child to collect
    os.setsid()
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")  # the kernel takes runs first
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: (folder / "stop").touch())
    spec = json.loads((folder / "spec.json").read_bytes())
    if spec["version"] > SPEC_VERSION:
        sys.exit("This run was planned by a newer Longwatch than its runner.")
    if spec.get("lease"):
        leave_a_guard(folder, spec)
    adopt_orphans()
    set_room_aside(folder / "exit.draft", 16 << 10)
    clock = Stopwatch(folder)
    ending = run(folder, spec, lock, clock)
    while True:  # without it, the work would run again
        try:
            return save(folder / "exit.json", ending, durably=True)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                raise
        time.sleep(TICK)
        clock.read()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
