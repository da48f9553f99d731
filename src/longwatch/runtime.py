"""Wires the settings to the adapters, once per process."""

import contextlib
import functools
import hashlib
import secrets
import socket
from dataclasses import dataclass, field, fields
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from longwatch.claude.install import Claude
from longwatch.claude.kept import Copies
from longwatch.claude.spool import Spool
from longwatch.clock import Continuity, utcnow
from longwatch.config import changes, zones
from longwatch.config.load import Source, overriding_variables
from longwatch.config.paths import Paths
from longwatch.config.settings import Settings
from longwatch.errors import BadInput, LongwatchError
from longwatch.host import environment, files, locks, proxies, settings_copies
from longwatch.host.git import Git
from longwatch.host.memory import MemoryMeter
from longwatch.host.stack import Stack
from longwatch.host.tmux import Tmux
from longwatch.remote.broker import Broker
from longwatch.remote.telegram import Chat
from longwatch.store import board_faults

if TYPE_CHECKING:
    from longwatch.store.board import Board


@dataclass
class Runtime:
    paths: Paths
    settings: Settings
    started_at: datetime = field(default_factory=utcnow)
    continuity: Continuity = field(default_factory=Continuity)
    source: Source | None = None
    fault: str | None = None  # of config.toml, if no stack runs and the last good copy stands in

    @classmethod
    def of(cls, paths: Paths, source: Source) -> "Runtime":
        return cls(paths, source.settings, source=source)

    @classmethod
    def at(cls, paths: Paths) -> "Runtime":
        """With the file as it is now."""
        made = cls.of(paths, Source.read(paths.config))
        paths.create()
        return made

    @classmethod
    def in_force(cls, paths: Paths) -> "Runtime":
        """With the running stack's settings, so that every door agrees with those who do the work.

        With no stack, they are the file's, or failing that the last that were good.
        """
        variables = overriding_variables()
        if running := settings_copies.running(paths):
            with contextlib.suppress(BadInput):  # an older version may have taken what we do not
                return cls.of(paths, Source(running.text, running.variables | variables))
        return cls.last_good(paths)

    @classmethod
    def last_good(cls, paths: Paths) -> "Runtime":
        """With the file, or if that is broken, with its text as it was when it last worked."""
        try:
            made = cls.at(paths)
        except BadInput as error:
            if (text := settings_copies.last_good(paths)) is not None:
                with contextlib.suppress(BadInput):
                    source = Source(text, overriding_variables())
                    return cls(paths, source.settings, source=source, fault=str(error))
            raise
        assert made.source
        settings_copies.keep_last_good(paths, made.source.text)
        return made

    def adopt(self, source: Source, *, keep: tuple[str, ...] = ()) -> None:
        """Take other settings, and make the adapters anew. Only for a process with one thread."""
        self.settings, self.source, self.fault = source.settings, source, None
        if "board" in vars(self):
            self.board.close()
        for name in vars(self).keys() - {*keep, *(one.name for one in fields(self))}:
            delattr(self, name)

    def unapplied(self) -> changes.Unapplied:
        if self.source is None:
            return changes.Unapplied()
        return changes.unapplied(self.paths.config, self.source)

    @functools.cached_property
    def host(self) -> str:
        """The machine's name when first seen. Only its host judges a run, so it must not change."""
        file = self.paths.state / "host"
        if not (name := self.settings.host or files.tail(file, 255).strip()):
            name = socket.gethostname()
            if self.is_shared:  # machines from one image share a name, and would mix up their runs
                name += f"-{secrets.token_hex(2)}"
            with locks.holding(self.paths.live / "host.lock"):
                name = files.tail(file, 255).strip() or name
                files.write(file, name + "\n")
        return name

    @property
    def is_shared(self) -> bool:
        """Whether other hosts can be on this board."""
        return (self.settings.database_url or "").startswith("postgres")

    @property
    def backups(self) -> Path:
        return self.settings.backup.dir or self.paths.data / "backups"

    @property
    def installation(self) -> str:
        """Tells its backups from another's, also on a twin machine or in a copy of its folder."""
        file = self.paths.data / "installation"
        with locks.holding(self.paths.shared / "installation.lock"):
            if not files.size(file):
                files.write(file, secrets.token_hex(16) + "\n")
        return hashlib.sha256(file.read_bytes() + self.paths.identity.encode()).hexdigest()[:8]

    @functools.cached_property
    def board(self) -> "Board":
        from longwatch.store.board import Board  # half a second, which a search can do without

        return Board(
            self.settings.database_url,
            self.paths.board,
            self.backups,
            self.broker.wake,
            before_upgrade=self._refuse_if_running,
            marks=self.paths.data,
        )

    def _refuse_if_running(self) -> None:
        """A stack that runs on an older board is an older one, and could not read the new."""
        if Stack.running(self.paths):
            raise LongwatchError(
                "An older Longwatch is still running; run `longwatch down`, then `longwatch up`."
            )

    @property
    def has_board(self) -> bool:
        return bool(self.settings.database_url) or self.paths.board.exists()

    @property
    def is_down(self) -> bool:
        """Whether surely nothing takes up work. The user's broker may have workers elsewhere."""
        return self.broker.is_private and not Stack.running(self.paths)

    @functools.cached_property
    def broker(self) -> Broker:
        return Broker(self.settings.broker_url, self.paths)

    @functools.cached_property
    def agent_env(self) -> dict[str, str]:
        env = environment.for_agents(self.settings.agent)
        return env | proxies.bypass(env, self.settings.web.url)

    @functools.cached_property
    def claude(self) -> Claude:
        agent, copies = self.settings.agent, Copies(self.paths.cli, self.paths.live)
        return Claude(agent.command, self.agent_env, copies, runs_kept=agent.updates == "tested")

    @functools.cached_property
    def tmux(self) -> Tmux:
        env = environment.basic()
        if shared := self.settings.orchestrator.tmux_socket:
            return Tmux(Tmux.socket_named(shared, env), private=False, env=env)
        return Tmux(self.paths.socket("tmux.sock"), private=True, env=env)

    @property
    def memory(self) -> MemoryMeter:
        return MemoryMeter(self.settings.pressure.cgroup)

    @property
    def jobs_dir(self) -> Path:
        return self.settings.jobs.dir or self.paths.config_dir / "jobs"

    @property
    def spool(self) -> Spool:
        return Spool(self.paths.live)

    @property
    def telegram(self) -> Chat | None:
        return Chat(self.settings.telegram) if self.settings.telegram.token_file else None

    @property
    def workdir(self) -> Path:
        """The orchestrator's folder."""
        if chosen := self.settings.orchestrator.workdir:
            return chosen
        self.paths.workspace.mkdir(exist_ok=True)
        return self.paths.workspace

    @functools.cached_property
    def zone(self) -> tzinfo:
        return self.settings.timezone or zones.local()

    def explain(self, error: Exception) -> str | None:
        """One sentence for a failure that is no bug of ours."""
        if isinstance(error, LongwatchError):
            return str(error)
        if isinstance(error, OSError):
            return f"Cannot use {error.filename or 'a file'}: {error.strerror or error}."
        from sqlalchemy.exc import DBAPIError

        return self.board.explain(error) if isinstance(error, DBAPIError) else None

    def explain_to_anyone(self, error: Exception) -> str | None:
        """The board says who a caller is, so one who meets its fault may be a stranger."""
        from sqlalchemy.exc import DBAPIError

        fault = self.board.fault_of(error) if isinstance(error, DBAPIError) else error
        if isinstance(fault, board_faults.BoardFault):
            return board_faults.for_anyone(fault.fault)
        return self.explain(error)

    def git(self, folder: Path) -> Git:
        return Git(folder, self.agent_env)

    def local_time(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.settings.timezone):%a %d %b %H:%M %Z}"


@functools.cache
def current() -> Runtime:
    return Runtime.in_force(Paths.from_environment())
