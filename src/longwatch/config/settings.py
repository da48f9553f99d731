"""Every setting and its default. docs/settings.md explains them."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from longwatch.config import cron
from longwatch.config.units import (
    Count,
    Delay,
    DelayWithUnit,
    Duration,
    DurationWithUnit,
    FullPath,
    Retention,
    ShellCommand,
    Size,
    Url,
)

Autonomy = Literal["edit", "contained", "develop", "full"]
PermissionMode = Literal["acceptEdits", "auto", "bypassPermissions", "manual", "dontAsk", "plan"]
LandMode = Literal["none", "merge", "push", "branch"]
Share = Annotated[float, Field(gt=0, le=1)]
CronOrOff = Annotated[str, AfterValidator(lambda line: line and cron.check(line))]
Dollars = Annotated[float, Field(ge=0.01)]
Port = Annotated[Count, Field(ge=1, le=65535)]

TELEGRAM = "telegram"  # the notify target that is built in
BUILT_IN_PROFILES = ("orchestrator", "worker", "readonly")

# Not an instance, for which each section would build a validator of its own at every start.
_ITS_DEFAULTS: Any = Field(default={}, validate_default=True)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )


class Agent(Section):
    command: list[str] = Field(default=["claude"], min_length=1)
    autonomy: Autonomy = "develop"
    updates: Literal["tested", "follow"] = "tested"
    pass_env: list[str] = []
    env: dict[str, str] = {}
    daily_budget_usd: Dollars | None = None


def host_name(given: str) -> str:
    if not re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*(:\d+)?", name := given.strip().lower()):
        raise ValueError(
            f'has {given!r}; write a name alone, such as "example.com" or "*.example.com"'
        )
    return name


class Sandbox(Section):
    hosts: list[str] = []
    write: list[FullPath] = []
    hide: list[FullPath] = []

    @field_validator("hosts")
    @classmethod
    def _names_alone(cls, hosts: list[str]) -> list[str]:
        return list(map(host_name, hosts))


class Orchestrator(Section):
    enabled: bool = True
    workdir: FullPath | None = None
    tmux_socket: str | None = Field(default=None, min_length=1)
    session: str = "longwatch"
    remote_control: bool = False
    # Lower, and a person who stepped out loses their question; higher, and the inbox waits.
    stuck_after: Duration = timedelta(minutes=10)
    # Lower, and a hard problem is given up early; higher, and a hopeless one costs more.
    max_fruitless_turns: Count = Field(default=8, ge=1)

    @field_validator("session")
    @classmethod
    def _tmux_takes_it(cls, name: str) -> str:
        if not name.replace("-", "").replace("_", "").isalnum():
            raise ValueError('must be made of letters, digits, "-" and "_"')
        return name


class Context(Section):
    window: Count | None = Field(default=None, ge=1000)
    strategy: Literal["compact", "handoff"] = "compact"
    soft: Share = 0.70
    critical: Share = 0.85
    hard: Share = 0.90
    # Lower, and a slow model's hand-off is lost; higher, and a hung one holds up the inbox.
    handoff_timeout: DurationWithUnit = timedelta(minutes=3)
    idle_handoff: DelayWithUnit = timedelta(hours=4)
    rotate: CronOrOff = "0 3 * * *"
    # Lower, and a rotation cuts into a person's evening; higher, and it drifts into the morning.
    max_defer: DelayWithUnit = timedelta(minutes=30)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for lower, upper in (("soft", "critical"), ("critical", "hard")):
            low, high = getattr(self, lower), getattr(self, upper)
            if low >= high:
                raise ValueError(f".{lower} ({low}) must be below context.{upper} ({high})")
        return self


class Tickets(Section):
    # Each Claude run takes 250-500 MB. Higher, and a small server swaps; lower, and work queues.
    max_running: Count = Field(default=3, ge=1, le=256)
    max_attempts: Count = Field(default=3, ge=1)
    max_agent_retries: Count = Field(default=2, ge=0)
    retry_delay: Delay = timedelta(seconds=30)
    timeout: Duration = timedelta(hours=2)
    # The CLI waits five minutes on a silent API before it retries, so stay well above that.
    stall_after: Duration = timedelta(minutes=15)
    # Lower, and a short outage ends every run; higher, and a dead host's work waits for longer.
    lease: Duration = timedelta(minutes=2)
    roots: list[FullPath] = []
    # Higher, and a night of tickets leaves a person nothing to work with in the morning.
    hold_at_usage: Share = 0.8
    budget_usd: Dollars | None = None
    daily_budget_usd: Dollars | None = None

    @field_validator("lease")
    @classmethod
    def _leaves_time_to_stop(cls, lease: timedelta) -> timedelta:
        if lease < timedelta(seconds=8):
            raise ValueError("must be 8s or more, for a run to stop in time")
        return lease


class Pressure(Section):
    # Lower, and a burst reaches the OOM killer before we can shed; higher, and memory lies idle.
    reserve: Size = 1 << 30
    run_estimate: Size = 500 << 20
    run_limit: Size | None = Field(default=None, ge=1 << 20)
    orchestrator_limit: Size = Field(default=2 << 30, ge=1 << 20)
    alert_after: Delay = timedelta(minutes=15)
    cgroup: FullPath | None = None


def _glob(given: str) -> str:
    """One that git would read otherwise than it was meant protects nothing, and says nothing."""
    if not given.strip() or re.search(r"^\s*[!~]|\{.*,.*\}|\\\w|(^|/)\.\.(/|$)", given):
        raise ValueError(
            'takes globs within the repository, such as "db/migrations" or "*.lock", '
            f"and not {given!r}"
        )
    return given


class Project(Section):
    workdir: FullPath | None = None
    profile: str | None = None
    verify: ShellCommand | None = None
    worktree: bool = False
    setup: ShellCommand | None = None
    default: bool = False
    land: LandMode = "none"
    target: str | None = Field(default=None, min_length=1)
    review: bool = False
    protect: list[Annotated[str, AfterValidator(_glob)]] = []
    copy_files: list[str] = Field(default=[], alias="copy")  # a model has a method of that name

    @model_validator(mode="after")
    def _a_default_has_a_folder(self) -> Self:
        if self.default and not self.workdir:
            raise ValueError("is a default, so it needs the workdir to which it applies")
        return self


class Notify(Section):
    url: Url
    secret_file: FullPath | None = None


class Jobs(Section):
    dir: FullPath | None = None


class Audit(Section):
    units: list[str] = []
    urls: list[Url] = []
    ping_url: Url | None = None
    disk_reserve: Size = 1 << 30
    keep: Retention = timedelta(days=30)


class Backup(Section):
    dir: FullPath | None = None
    keep: Count = Field(default=3, ge=0)


class Pauses(Section):
    # The gap doubles. A refused probe is free, but each one starts the CLI.
    probe_after: Duration = timedelta(seconds=15)
    # Lower, and a passing outage wakes the user; higher, and a lasting one costs more of the night.
    alert_after: Delay = timedelta(minutes=10)


class Profile(Section):
    kind: Literal["claude", "command"] = "claude"
    command: list[str] = []
    read_only: bool = False
    permission_mode: PermissionMode | None = None
    allow: list[str] = []
    deny: list[str] = []
    model: str | None = None
    settings: dict[str, Any] = {}
    args: list[str] = []
    verify: ShellCommand | None = None

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind == "claude" and self.command:
            raise ValueError('has a command, so it needs kind = "command"')
        if self.kind == "command" and not self.command:
            raise ValueError('needs a command, such as command = ["~/bin/my-agent"]')
        if self.kind == "command" and (
            other := self.model_fields_set - {"kind", "command", "verify"}
        ):
            raise ValueError(f"runs a command, which cannot take {min(other)}; remove that key")
        return self


class Supervisor(Section):
    # Lower, and a worker on a swapping machine is replaced for nothing; higher, and work waits.
    deaf_after: Duration = timedelta(seconds=45)
    log_bytes: Count = Field(default=5_000_000, ge=1000)


class Flower(Section):
    enabled: bool = True
    port: Port = 5555


class Telegram(Section):
    token_file: FullPath | None = None
    chat_id: str | None = None
    api_url: str = "https://api.telegram.org"
    commands: bool = False

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.token_file is None) != (self.chat_id is None):
            raise ValueError("needs both token_file and chat_id")
        if self.commands and not self.chat_id:
            raise ValueError("needs token_file and chat_id in order to take commands")
        return self


class Report(Section):
    schedule: CronOrOff = "0 7 * * *"
    # Lower, and a bad night is many messages; higher, and a question waits for longer.
    gather: Delay = timedelta(minutes=1)


class Vault(Section):
    path: FullPath
    index: FullPath | None = None
    read_only: bool = False


class Recall(Section):
    transcripts: list[FullPath] | None = None
    vaults: list[Vault] = []
    auto_memory: bool = True
    memory: bool = True
    tools: bool = True
    share: bool = False
    distill: bool = True
    distill_model: str | None = None
    # Lower, and true facts are reported as stale; higher, and agents act on old ones for longer.
    stale_after: Duration = timedelta(days=90)

    @field_validator("vaults")
    @classmethod
    def _each_its_own(cls, vaults: list[Vault]) -> list[Vault]:
        paths = [path for vault in vaults for path in (vault.path, vault.index) if path]
        if twice := next((path for path in paths if paths.count(path) > 1), None):
            raise ValueError(f"names {twice} twice; give each vault its own path and index")
        return vaults


class Web(Section):
    enabled: bool = True
    host: str = Field(default="127.0.0.1", min_length=1)
    port: Port = 8787
    public_url: Url | None = None

    @field_validator("public_url")
    @classmethod
    def _has_no_path(cls, url: str | None) -> str | None:
        if url and url.rstrip("/").count("/") > 2:
            raise ValueError("must have no path; give the dashboard a host name or port of its own")
        return url

    @property
    def url(self) -> str:
        """From this machine."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


class Peer(Section):
    name: str = Field(min_length=1)
    url: Url
    token_file: FullPath


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str | None = Field(default=None, pattern=r"^[\w.-]{1,64}$")
    timezone: ZoneInfo | None = None
    database_url: str | None = None
    broker_url: str | None = None
    agent: Agent = _ITS_DEFAULTS
    sandbox: Sandbox = _ITS_DEFAULTS
    orchestrator: Orchestrator = _ITS_DEFAULTS
    context: Context = _ITS_DEFAULTS
    tickets: Tickets = _ITS_DEFAULTS
    pauses: Pauses = _ITS_DEFAULTS
    profiles: dict[str, Profile] = Field(default={}, validate_default=True)
    pressure: Pressure = _ITS_DEFAULTS
    projects: dict[str, Project] = {}
    notify: dict[str, Notify] = {}
    jobs: Jobs = _ITS_DEFAULTS
    audit: Audit = _ITS_DEFAULTS
    backup: Backup = _ITS_DEFAULTS
    recall: Recall = _ITS_DEFAULTS
    web: Web = _ITS_DEFAULTS
    peers: list[Peer] = []
    supervisor: Supervisor = _ITS_DEFAULTS
    flower: Flower = _ITS_DEFAULTS
    telegram: Telegram = _ITS_DEFAULTS
    report: Report = _ITS_DEFAULTS

    @field_validator("profiles")
    @classmethod
    def _with_built_ins(cls, profiles: dict[str, Profile]) -> dict[str, Profile]:
        profiles = dict.fromkeys(BUILT_IN_PROFILES, Profile()) | profiles
        for name in ("orchestrator", "readonly"):
            if profiles[name].kind != "claude":
                raise ValueError(f"cannot make {name} a command; give that profile a new name")
        if "read_only" in profiles["readonly"].model_fields_set:
            raise ValueError("cannot set read_only for readonly, which always is; remove that key")
        return profiles | {"readonly": profiles["readonly"].model_copy(update={"read_only": True})}

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for name, project in self.projects.items():
            if project.profile not in (None, *self.profiles):
                raise ValueError(
                    f"projects.{name}.profile ({project.profile!r}) must name a profile"
                )
        folders = [one.workdir for one in self.projects.values() if one.default]
        if twice := next((one for one in folders if folders.count(one) > 1), None):
            raise ValueError(f"two projects are the default in {twice}; keep that to one")
        if len({peer.name for peer in self.peers}) < len(self.peers):
            raise ValueError("two peers have one name; rename one")
        if any(peer.name == "local" for peer in self.peers):
            raise ValueError('"local" labels this machine; give that peer another name')
        if TELEGRAM in self.notify:
            raise ValueError("notify.telegram is built in; give that target another name")
        return self

    def profile(self, name: str) -> Profile:
        """One that has left the settings counts as the default. The gate holds its work back."""
        return self.profiles.get(name) or Profile()

    @field_validator("database_url")
    @classmethod
    def _a_known_database(cls, url: str | None) -> str | None:
        if url and not url.startswith(("sqlite:////", "postgres://", "postgresql")):
            raise ValueError("must start with postgresql:// or, with a full path, sqlite:////")
        return url

    @field_validator("broker_url")
    @classmethod
    def _a_known_broker(cls, url: str | None) -> str | None:
        if url and not url.startswith(("redis://", "rediss://", "redis+socket://")):
            raise ValueError("must start with redis://, rediss:// or redis+socket://")
        return url
