"""The user's Claude Code: its program and its files. Longwatch reads these and never writes."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from longwatch.claude import builds, decoding, self_report
from longwatch.claude.builds import Build
from longwatch.claude.kept import Copies, KeptBuild
from longwatch.claude.self_report import SelfReport
from longwatch.claude.user_settings import UserSettings
from longwatch.errors import Unavailable
from longwatch.host import environment, files
from longwatch.host.processes import Process

MANAGED = Path("/etc/claude-code")
PATIENCE = 30  # seconds, for an answer that takes a fraction of one on an idle machine


class Login(msgspec.Struct, frozen=True, rename="camel"):
    logged_in: bool = False
    api_key_source: str | None = None
    api_provider: str | None = None


class _Project(msgspec.Struct, rename="camel"):
    has_trust_dialog_accepted: bool | None = None


class Account(msgspec.Struct, frozen=True, rename="camel"):
    account_uuid: str
    organization_uuid: str | None = None
    email_address: str | None = None
    organization_name: str | None = None


class _State(msgspec.Struct, rename="camel"):
    projects: dict[str, _Project] = {}
    oauth_account: Account | None = None


@dataclass(frozen=True)
class Claude:
    command: Sequence[str]
    env: Mapping[str, str]
    copies: Copies
    runs_kept: bool  # or else whatever is installed

    def for_agents(self) -> list[str]:
        if kept := self.kept():
            return [kept.path, *self.command[1:]]
        return self.program()

    def program(self) -> list[str]:
        """As it is installed."""
        if found := environment.find_program(self.command[0], self.env):
            return [found, *self.command[1:]]
        raise Unavailable(
            f"Cannot find the agent `{self.command[0]}`; install Claude Code, "
            "or set agent.command to its full path."
        )

    def kept(self) -> KeptBuild | None:
        """Not once agent.command names another program, since the user then wants that one."""
        kept = self.copies.read().kept if self.runs_kept else None
        if kept and list(self.command) in (kept.command, kept.build.argv) and kept.is_intact:
            return kept
        return None

    def build(self) -> Build | None:
        """Of what agents run, as far as it has been examined."""
        kept = self.kept()
        return kept.build if kept else self.copies.read().installed

    def account(self) -> Account | None:
        return self._state().oauth_account

    def login(self) -> Login:
        return decoding.decode(self._ask("auth", "status"), Login) or Login()

    @property
    def config_dir(self) -> Path:
        return Path(self.env.get("CLAUDE_CONFIG_DIR") or Path(self.env["HOME"], ".claude"))

    @property
    def projects(self) -> Path:
        return self.config_dir / "projects"

    def folder_for(self, workdir: Path) -> Path:
        """Of the sessions, and the auto-memory, of one working folder."""
        return self.projects / re.sub(r"[^A-Za-z0-9]", "-", str(workdir))

    def transcript(self, session_id: str | None) -> Path | None:
        """None until the session has had a prompt."""
        return next(self.projects.glob(f"*/{session_id}.jsonl"), None) if session_id else None

    def self_report(self, process: Process) -> SelfReport | None:
        return self_report.read(self.config_dir, process)

    def process_in(self, session_id: str) -> Process | None:
        for file in (self.config_dir / "sessions").glob("*.json"):
            process = Process.find(int(file.stem)) if file.stem.isdigit() else None
            report = self.self_report(process) if process else None
            if report and report.session_id == session_id:
                return process
        return None

    def trusts(self, folder: Path) -> bool:
        projects, folder = self._state().projects, folder.resolve()
        for above in (folder, *folder.parents):
            if projects.get(str(above), _Project()).has_trust_dialog_accepted:
                return True
            if (above / ".git").exists():
                break  # trust does not reach into a nested repository
        return False

    def users_settings(self, folder: Path) -> dict[Path, UserSettings]:
        """The user's own settings files that apply in a folder, weakest first."""
        return {path: UserSettings.read(path) for path in self.settings_files(folder)}

    def settings_files(self, *folders: Path) -> list[Path]:
        """Where the user's settings can lie, whether or not they do. Weakest first."""
        names = ("settings.json", "settings.local.json")
        projects = (folder / ".claude" / name for folder in folders for name in names)
        return list(dict.fromkeys([self.config_dir / "settings.json", *projects]))

    @property
    def managed_files(self) -> list[Path]:
        return [
            MANAGED / "managed-settings.json",
            *sorted(MANAGED.glob("managed-settings.d/*.json")),
        ]

    def _state(self) -> _State:
        file = Path(self.env.get("CLAUDE_CONFIG_DIR") or self.env["HOME"], ".claude.json")
        return decoding.convert(files.read_json(file), _State) or _State()

    def _ask(self, *args: str) -> bytes:
        try:
            return builds.ask([*self.for_agents(), *args], self.env, PATIENCE)
        except subprocess.TimeoutExpired:
            return b""
