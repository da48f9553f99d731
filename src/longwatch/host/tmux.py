"""One tmux server. Every call has a timeout and an environment of our choosing."""

import fcntl
import os
import struct
import subprocess
import termios
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from longwatch.errors import LongwatchError

TIMEOUT = 5
COLUMNS, ROWS = 120, 40

_FIELDS = (
    "pane_id",
    "pane_pid",
    "pane_dead",
    "pane_dead_status",
    "pane_dead_signal",
    "pane_in_mode",
    "pane_tty",
    "window_width",
    "window_height",
    "session_attached",
    "session_activity",
    "session_name",
    "@longwatch",
    "pid",
    "pane_start_command",
)
_SEPARATOR = "<|>"
_LIST = ("list-panes", "-a", "-F", _SEPARATOR.join(f"#{{{name}}}" for name in _FIELDS))
_CAPTURE = ("capture-pane", "-p", "-e")  # with colours, which tell a draft from a suggestion
_NO_SERVER = ("no server running", "No such file", "server exited", "lost server", "no current")


class TmuxError(LongwatchError):
    pass


class NoServer(TmuxError):
    pass


class Frozen(TmuxError):
    pass


@dataclass(frozen=True)
class Pane:
    id: str
    pid: int
    dead: bool
    exit_code: int | None  # negative for a signal
    in_mode: bool
    tty: str
    size: tuple[int, int]
    attached: bool
    last_key: datetime
    session: str
    owner: str
    server_pid: int
    command: str

    @classmethod
    def parse(cls, line: str) -> "Pane":
        field = dict(zip(_FIELDS, line.split(_SEPARATOR), strict=False))
        status, killer = field["pane_dead_status"], field["pane_dead_signal"]
        return cls(
            id=field["pane_id"],
            pid=int(field["pane_pid"]),
            dead=field["pane_dead"] == "1",
            exit_code=-int(killer) if killer.isdigit() else int(status) if status else None,
            in_mode=field["pane_in_mode"] != "0",
            tty=field["pane_tty"],
            size=(int(field["window_width"]), int(field["window_height"])),
            attached=field["session_attached"] != "0",
            last_key=datetime.fromtimestamp(int(field["session_activity"]), UTC),
            session=field["session_name"],
            owner=field["@longwatch"],
            server_pid=int(field["pid"]),
            command=field["pane_start_command"],
        )

    def has_unread_input(self) -> bool:
        """Whether keys wait in the terminal, which means that the screen is behind them."""
        try:
            descriptor = os.open(self.tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError:
            return False
        try:
            return bool(struct.unpack("i", fcntl.ioctl(descriptor, termios.FIONREAD, b"\0" * 4))[0])
        except OSError:
            return False
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class Tmux:
    socket: Path
    private: bool
    env: Mapping[str, str]

    @staticmethod
    def socket_named(name: str, env: Mapping[str, str]) -> Path:
        """A path stands for itself; a bare name is what ``tmux -L`` takes."""
        if "/" in name:
            return Path(name).expanduser()
        return Path(env.get("TMUX_TMPDIR", "/tmp")) / f"tmux-{os.getuid()}" / name

    def command(self, *args: str) -> list[str]:
        config = ["-f", os.devnull] if self.private else []
        return ["tmux", "-u", "-S", str(self.socket), *config, *args]

    def run(self, *args: str, stdin: str = "") -> str:
        try:
            done = subprocess.run(
                self.command(*args),
                input=stdin.encode(),
                env=self.env,
                cwd="/",
                capture_output=True,
                timeout=TIMEOUT,
            )
        except FileNotFoundError:
            raise TmuxError(
                "tmux is not on PATH; install it, for example with `sudo apt install tmux`."
            ) from None
        except subprocess.TimeoutExpired:
            raise Frozen(
                f"The tmux server at {self.socket} has not answered in {TIMEOUT} seconds; "
                "continue it with `kill -CONT`, or end it."
            ) from None
        complaint = " ".join(done.stderr.decode(errors="replace").split())
        if done.returncode or complaint.startswith("error creating"):
            kind = NoServer if any(words in complaint for words in _NO_SERVER) else TmuxError
            raise kind(f"tmux {args[0]} failed at {self.socket}: {complaint}.")
        return done.stdout.decode(errors="replace")

    def panes(self) -> list[Pane]:
        try:
            return _parse_panes(self.run(*_LIST))
        except NoServer:
            return []

    def capture(self, pane: Pane, *, history: int = 0) -> str:
        return self.run(*_CAPTURE, "-S", str(-history), "-t", pane.id)

    def panes_and_screen(self, pane_id: str | None) -> tuple[list[Pane], str | None]:
        """In one call, if that pane is still there."""
        if pane_id:
            mark = uuid.uuid4().hex
            try:
                said = self.run(*_LIST, ";", "display", "-p", mark, ";", *_CAPTURE, "-t", pane_id)
            except Frozen:
                raise
            except TmuxError:
                return self.panes(), None
            listed, _, screen = said.partition(f"{mark}\n")
            return _parse_panes(listed), screen
        return self.panes(), None

    def new_session(self, name: str, owner: str, argv: Sequence[str]) -> None:
        self.socket.parent.mkdir(mode=0o700, exist_ok=True)
        target = f"={name}:"
        # One call, so that the options are set before a program that fails at once can end.
        self.run(
            *("new-session", "-d", "-s", name, "-n", "orchestrator"),
            *("-x", str(COLUMNS), "-y", str(ROWS), *argv, ";"),
            *("set-option", "-t", target, "@longwatch", owner, ";"),
            *("set-option", "-t", target, "destroy-unattached", "off", ";"),
            *("set-option", "-w", "-t", target, "remain-on-exit", "on"),
        )

    def new_window(self, session: str, argv: Sequence[str]) -> None:
        target = f"={session}:"
        self.run(
            *("new-window", "-t", target, "-n", "orchestrator", *argv, ";"),
            *("set-option", "-w", "-t", target, "remain-on-exit", "on"),
        )

    def respawn(self, pane: Pane, argv: Sequence[str]) -> None:
        self.run("respawn-pane", "-k", "-t", pane.id, *argv)

    def close(self, pane: Pane) -> None:
        self.run("kill-pane", "-t", pane.id)

    def restore_size(self, pane: Pane) -> None:
        self.run(
            *("resize-window", "-t", pane.id, "-x", str(COLUMNS), "-y", str(ROWS), ";"),
            # resize-window pins the size; let it follow the next person who attaches.
            *("set-option", "-w", "-t", pane.id, "window-size", "latest"),
        )

    def leave_mode(self, pane: Pane) -> None:
        self.run("copy-mode", "-q", "-t", pane.id)

    def paste(self, pane: Pane, text: str) -> None:
        buffer = f"longwatch-{uuid.uuid4().hex}"
        self.run(
            *("load-buffer", "-b", buffer, "-", ";"),
            *self._if_unchanged(pane, f"paste-buffer -p -r -d -b {buffer} -t {pane.id}"),
            f"delete-buffer -b {buffer}",
            stdin=text,
        )

    def press(self, pane: Pane, key: str) -> None:
        self.run(*self._if_unchanged(pane, f"send-keys -t {pane.id} {key}"))

    @staticmethod
    def _if_unchanged(pane: Pane, command: str) -> list[str]:
        # In copy mode a paste loses its brackets and each newline submits. The server makes
        # this test and acts in one step, so nothing can slip between.
        now = "#{pane_in_mode}#{pane_dead}#{pane_pid}"
        return ["if-shell", "-F", "-t", pane.id, f"#{{==:{now},00{pane.pid}}}", command]


def _parse_panes(listed: str) -> list[Pane]:
    lines = listed.split("\n")
    return [Pane.parse(line) for line in lines if line.count(_SEPARATOR) >= len(_FIELDS) - 1]
