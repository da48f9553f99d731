"""Checks the service, and the agents again where their environment is not this shell's."""

import getpass
import os
from collections.abc import Mapping
from pathlib import Path

import psutil

from longwatch.cli.checks import Caution, agents, rehearsing, repositories
from longwatch.cli.output import command
from longwatch.errors import LongwatchError
from longwatch.host import environment, proxies, systemd
from longwatch.host.stack import Stack
from longwatch.runtime import Runtime
from longwatch.workers import service

WORKS = "the agent, its login, its sandbox and git work in its environment"
LINGERING = Path("/var/lib/systemd/linger")


def check_boot(current: Runtime) -> str | None:
    """Whether a service that is installed would start with nobody logged in."""
    both = (service.Service(current, system) for system in (False, True))
    if not (installed := [one for one in both if one.unit.exists()]):
        return None
    problems = list(map(_why_not_at_boot, installed))
    if all(problems):
        raise Caution(f"The service would not start at boot: {problems[0]}")
    return f"{installed[0].name}.service starts at boot"


def _why_not_at_boot(unit: service.Service) -> str | None:
    scope, user = [] if unit.system else ["--user"], getpass.getuser()
    if said := systemd.refusal(["systemctl", *scope, "is-enabled", unit.name], os.environ):
        steps = f"the steps that `{command('service install --system')}` prints"
        fix = steps if unit.system else f"`systemctl --user enable {unit.name}`"
        return f"it is not enabled ({said}); run {fix}."
    if not unit.system and not (LINGERING / user).exists():
        return f"it runs only while you are logged in; run `sudo loginctl enable-linger {user}`."
    return None


def check_service(current: Runtime) -> str | None:
    """What works in this shell may rest on something that a reboot takes away."""
    if (recorded := service.recorded(current)) is None:
        return None
    again = f"Then run `{command('service install')}` again."
    _try(current, _with(current, recorded), "In the service's environment", again)
    return WORKS


def check_running(current: Runtime) -> str | None:
    """It may have been started by a login that has ended, and taken its ssh-agent with it."""
    stack = Stack.running(current.paths)
    if not stack or not (supervisor := stack.process):
        return None
    running = _with(current, psutil.Process(supervisor.pid).environ())
    if running.agent_env == current.agent_env:
        return None
    again = (
        f"Then restart Longwatch, with `{command('down')}` and `{command('up')}` or as a service."
    )
    _try(current, running, "In the environment that Longwatch was started with", again)
    return WORKS


def _with(current: Runtime, variables: Mapping[str, str]) -> Runtime:
    other = Runtime(current.paths, current.settings)
    env = environment.for_agents(current.settings.agent, variables)
    other.agent_env = env | proxies.bypass(env, current.settings.web.url)
    return other


def _try(current: Runtime, other: Runtime, where: str, again: str) -> None:
    is_installed = environment.find_program(current.settings.agent.command[0], current.agent_env)
    try:
        if is_installed or not other.claude.kept():
            other.claude.program()
        agents.check_billing(other)
        repositories.check_git(other)
        repositories.check_push(other)
        if other.settings.orchestrator.enabled and not environment.find_program(
            "tmux", other.agent_env
        ):
            raise LongwatchError("tmux is not on PATH; install it.")
        agents.check_sandbox(other)
        rehearsing.check_session(other)
    except LongwatchError as error:
        kind = Caution if isinstance(error, Caution) else LongwatchError
        raise kind(f"{where}: {error} {again}") from None
