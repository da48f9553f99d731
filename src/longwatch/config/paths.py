"""Where everything lies: one folder when LONGWATCH_HOME is set, the XDG folders otherwise."""

import contextlib
import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from longwatch.errors import BadInput, LongwatchError

SOCKET_PATH_LIMIT = 100  # bytes; the kernel takes 107


@dataclass(frozen=True)
class Paths:
    config_dir: Path
    data: Path
    state: Path

    @classmethod
    def from_environment(cls) -> "Paths":
        if home := os.environ.get("LONGWATCH_HOME"):
            return cls.inside(Path(home))
        dirs = platformdirs.PlatformDirs("longwatch")
        return cls(dirs.user_config_path, dirs.user_data_path, dirs.user_state_path)

    @classmethod
    def inside(cls, home: Path) -> "Paths":
        home = home.expanduser().resolve()
        return cls(home, home, home)

    @property
    def identity(self) -> str:
        """Tells this installation's panes and sockets from another's."""
        return hashlib.sha256(os.fsencode(self.data.resolve())).hexdigest()[:12]

    @property
    def config(self) -> Path:
        return self.config_dir / "config.toml"

    @property
    def board(self) -> Path:
        return self.data / "board.sqlite3"

    @property
    def workspace(self) -> Path:
        return self.data / "workspace"

    @property
    def runs(self) -> Path:
        return self.data / "runs"

    @property
    def worktrees(self) -> Path:
        return self.data / "worktrees"

    @property
    def artifacts(self) -> Path:
        return self.data / "artifacts"

    @property
    def memory_copies(self) -> Path:
        return self.data / "memory-copies"

    @property
    def caches(self) -> Path:
        return self.data / "caches"

    @property
    def handoffs(self) -> Path:
        return self.data / "handoffs"

    @property
    def indexes(self) -> Path:
        return self.data / "index"

    @property
    def secret(self) -> Path:
        return self.data / "secret"

    @property
    def service_env(self) -> Path:
        return self.config_dir / "service.env"

    @property
    def flower_password(self) -> Path:
        return self.data / "flower-password"

    @property
    def log(self) -> Path:
        return self.state / "logs" / "longwatch.log"

    @property
    def cli(self) -> Path:
        """This host's kept copies of Claude Code. Sandboxed commands must be able to run them."""
        return self.state / "cli"

    @property
    def live(self) -> Path:
        """Locks, sockets and other files that matter only to living processes."""
        return self.state / "live"

    @property
    def shared(self) -> Path:
        """The same, for processes that share the data and not the machine, as containers do."""
        return self.data / "shared"

    @property
    def faults(self) -> Path:
        return self.live / "faults"

    @property
    def wakeup_pipe(self) -> Path:
        return self.live / "bell"

    def heartbeat(self, role: str) -> Path:
        return self.live / f"{Path(role).name}.heartbeat"

    def last_run(self, task: str) -> Path:
        return self.shared / f"{task}.ran"

    def socket(self, name: str) -> Path:
        path = self.live / name
        if len(os.fsencode(path)) < SOCKET_PATH_LIMIT and _fits_in_a_url(path):
            return path
        # Not TMPDIR: it differs between shells, and every process must find the same socket.
        return _private(Path(f"/tmp/longwatch-{os.getuid()}-{self.identity}")) / name

    def in_memory(self, *, create: bool = False) -> Path:
        """For the little that must be noted while the disk takes nothing."""
        folder = Path(f"/dev/shm/longwatch-{os.getuid()}-{self.identity}")
        with contextlib.suppress(OSError, LongwatchError):
            if os.access(folder.parent, os.W_OK):
                return _private(folder) if create or folder.exists() else folder
        return self.live

    def create(self) -> None:
        for folder in (
            self.data,
            self.state,
            self.runs,
            self.live,
            self.shared,
            self.log.parent,
        ):
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise BadInput(
                    f"Cannot make the folder {folder} ({error.strerror}); "
                    "choose another home with --home."
                ) from None


def _fits_in_a_url(path: Path) -> bool:
    return all(char.isascii() and (char.isalnum() or char in "/._-") for char in str(path))


def _private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise LongwatchError(f"{folder} is not a private folder of yours; remove it.")
    return folder
