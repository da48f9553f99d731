"""doctor: tries everything that Longwatch relies on, and names the fix for what is wrong."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import typer

from longwatch import overview, peers, runtime
from longwatch.claude import layers
from longwatch.claude.install import TESTED_VERSION
from longwatch.cli import output, status
from longwatch.cli.output import AsJson, command
from longwatch.config.units import spoken_size
from longwatch.errors import LongwatchError
from longwatch.host import environment
from longwatch.host.processes import Process
from longwatch.host.stack import Stack
from longwatch.orchestrator import launch
from longwatch.recall import indexing
from longwatch.recall.sessions import lookup as sessions
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.vaults import places
from longwatch.remote.broker import FILES, GET_REDIS
from longwatch.runtime import Runtime
from longwatch.workers import preflight, service

commands = typer.Typer()

OLDEST_TMUX = (3, 2)


class Caution(LongwatchError):
    """Longwatch runs, but less well than it could."""


@dataclass(frozen=True)
class Finding:
    check: str
    state: str  # ok, warning or failed
    detail: str


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the set-up, and say how to fix what is wrong."""
    findings = list(_examine())
    if as_json:
        output.emit([asdict(finding) for finding in findings])
    else:
        for found in findings:
            detail = output.printable(found.detail).replace("\n", "\n" + " " * 23)
            typer.echo(f"{output.coloured(found.state, 8)} {found.check:<13} {detail}")
    if any(finding.state == "failed" for finding in findings):
        raise typer.Exit(2 if len(findings) == 1 else 1)


def _examine() -> Iterator[Finding]:
    try:
        current = runtime.current()
    except LongwatchError as error:
        yield Finding("settings", "failed", str(error))
        return
    for name, check in CHECKS.items():
        try:
            if detail := check(current):
                yield Finding(name, "ok", detail)
        except LongwatchError as error:
            yield Finding(name, "warning" if isinstance(error, Caution) else "failed", str(error))


def _settings(current: Runtime) -> str:
    preflight.autonomy(current)
    for name, profile in current.settings.profiles.items():
        program = profile.command[0] if profile.command else "./"
        if not program.startswith(".") and not environment.find_program(program, current.agent_env):
            raise Caution(
                f"Cannot find `{program}`; install it, or change profiles.{name}.command."
            )
    config = current.paths.config
    return str(config) if config.exists() else f"the defaults ({config} does not exist)"


def _board(current: Runtime) -> str:
    current.board.open()
    free = shutil.disk_usage(current.paths.data).free
    if free < current.settings.audit.disk_reserve:
        raise Caution(f"Only {spoken_size(free)} is free at {current.paths.data}; make room.")
    return str(current.board)


def _broker(current: Runtime) -> str:
    preflight.broker(current)
    if current.broker.url == FILES:
        raise Caution(
            f"Files stand in for Redis, so there is no Flower or `send_task`; {GET_REDIS}."
        )
    return current.broker.masked_url


def _flower(current: Runtime) -> str | None:
    if stack := Stack.running(current.paths):
        return stack.flower_url
    preflight.flower_port(current)
    return None


def _web(current: Runtime) -> str | None:
    if not current.settings.web.enabled:
        return None
    if not Stack.running(current.paths):
        preflight.web_port(current)
    return current.settings.web.url


def _recall(current: Runtime) -> str:
    vaults = places.vaults(current)
    for vault in vaults:
        needed = vault.index.path if vault.read_only else vault.root
        if not needed.exists():
            raise Caution(f"{needed} does not exist; check recall.vaults.")
        with vault.index.read():
            pass
    with indexing.sessions(current).read() as db:
        count = sessions.stats(db, Filter())["sessions"]
    return f"sessions indexed: {count:,}; vaults: {len(vaults)}"


def _peers(current: Runtime) -> str | None:
    found = peers.statuses(current)
    if problems := [peer["error"] for peer in found if peer["error"]]:
        raise Caution("\n".join(problems))
    return f"answering: {', '.join(peer['name'] for peer in found)}" if found else None


def _tmux(current: Runtime) -> str | None:
    if not current.settings.orchestrator.enabled:
        return None
    version = current.tmux.run("-V").strip()
    found = re.search(r"(\d+)\.(\d+)", version)
    if found and tuple(map(int, found.groups())) < OLDEST_TMUX:
        raise LongwatchError(f"{version} is too old; install tmux 3.2 or later.")
    current.tmux.panes()
    return f"{version}, on a {'private' if current.tmux.private else 'shared'} server"


def _agent(current: Runtime) -> str:
    program, version = current.claude.program()[0], current.claude.version()
    if version is None:
        raise LongwatchError(f"{program} does not say that it is Claude Code; check agent.command.")
    named = f"Claude Code {'.'.join(map(str, version))}"
    if version < TESTED_VERSION:
        raise Caution(f"{named} is older than the one tested; run `claude update`.")
    return f"{named} at {program}"


def _billing(current: Runtime) -> str | None:
    if not environment.find_program(current.settings.agent.command[0], current.agent_env):
        return None
    login, withheld = current.claude.login(), "ANTHROPIC_API_KEY" in os.environ
    withheld &= "ANTHROPIC_API_KEY" not in current.agent_env
    if not login.get("loggedIn"):
        key = ', or add "ANTHROPIC_API_KEY" to agent.pass_env to pay by the token' * withheld
        raise LongwatchError(f"Agents are not logged in; run `{command('init')}`{key}.")
    if source := login.get("apiKeySource"):
        return f"by the token, to the API key from {source}"
    if login.get("apiProvider") not in (None, "firstParty"):
        return f"through {login['apiProvider']}"
    return "to your Claude login" + "; ANTHROPIC_API_KEY is set here, and not passed on" * withheld


def _folder(current: Runtime) -> str | None:
    if not current.settings.orchestrator.enabled:
        return None
    launch.check_folder(current)
    if not current.claude.trusts(current.workdir):
        raise LongwatchError(
            f"Claude Code does not trust {current.workdir}; run `{command('init')}`."
        )
    return f"{current.workdir}, trusted"


def _layers(current: Runtime) -> str:
    found = layers.survey(current.claude, current.workdir)
    listed = f"running beside ours: {'; '.join(found.active) or 'nothing'}"
    if found.clashes:
        raise Caution("\n".join([*found.clashes, listed]))
    return listed


def _git(current: Runtime) -> str:
    if not environment.find_program("git", current.agent_env):
        raise Caution("Agents cannot commit, since git is not on their PATH; install it.")
    if author := current.git(current.workdir).ask("var", "GIT_COMMITTER_IDENT"):
        return f"agents commit as {author.rpartition('>')[0]}>"
    raise Caution("Agents cannot commit; set user.name and user.email with `git config --global`.")


def _service(current: Runtime) -> str | None:
    """What works in this shell may rest on something that a reboot takes away."""
    if (recorded := service.recorded(current)) is None:
        return None
    at_boot = Runtime(current.paths, current.settings)
    at_boot.agent_env = environment.for_agents(current.settings.agent, recorded)
    try:
        at_boot.claude.program()
        _billing(at_boot)
        _git(at_boot)
    except LongwatchError as error:
        again = f"Then run `{command('service install')}` again."
        raise type(error)(f"In the service's environment: {error} {again}") from None
    return "the agent, its login and git work in its environment"


def _telegram(current: Runtime) -> str:
    if not (chat := current.telegram):
        raise Caution(f"Alerts reach nobody; set up Telegram with `{command('init')}`.")
    chat.check()
    return f"alerts go to chat {chat.settings.chat_id}"


def _kernel(current: Runtime) -> str:
    ourselves = Process.find(os.getpid())
    if ourselves is None:
        raise LongwatchError("There is no /proc; run Longwatch on Linux.")
    if (descriptor := ourselves.watch()) is None:
        raise Caution("Without pidfd, a death takes up to 10 s to notice; use Linux 5.3 or later.")
    os.close(descriptor)
    return "Linux " + Path("/proc/sys/kernel/osrelease").read_text().strip()


def _memory(current: Runtime) -> str:
    reading, settings = current.memory.read(), current.settings.pressure
    available, reserve = spoken_size(reading.available), spoken_size(settings.reserve)
    if settings.cgroup and not settings.cgroup.is_dir():
        raise LongwatchError(f"{settings.cgroup} does not exist; change pressure.cgroup.")
    if reading.available < settings.reserve + settings.run_estimate:
        raise Caution(
            f"With {available} available, no run would start; lower pressure.reserve ({reserve})."
        )
    if reading.some_stall is None:
        raise Caution(f"{available} is available, but stalls cannot be seen; boot with psi=1.")
    return f"{available} available, of which {reserve} is kept in reserve"


def _jobs(current: Runtime) -> str | None:
    from longwatch.jobs import files

    folder = files.load(current)
    if folder.broken:
        raise LongwatchError("\n".join(folder.broken.values()))
    return f"{len(folder.jobs)} in {current.jobs_dir}" if folder.jobs else None


def _stack(current: Runtime) -> str:
    if not (state := overview.status(current))["running"]:
        raise Caution(f"Longwatch is not running; start it with `{command('up')}`.")
    if state["alerts"]:
        raise LongwatchError(f"{state['alerts'][0]['title']} See `{command('alerts')}`.")
    return f"running; the orchestrator is {status.describe_orchestrator(state['orchestrator'])}"


CHECKS: dict[str, Callable[[Runtime], str | None]] = {
    "settings": _settings,
    "kernel": _kernel,
    "memory": _memory,
    "board": _board,
    "broker": _broker,
    "flower": _flower,
    "web": _web,
    "recall": _recall,
    "tmux": _tmux,
    "agent": _agent,
    "billing": _billing,
    "folder": _folder,
    "add-ons": _layers,
    "git": _git,
    "service": _service,
    "jobs": _jobs,
    "telegram": _telegram,
    "peers": _peers,
    "stack": _stack,
}
