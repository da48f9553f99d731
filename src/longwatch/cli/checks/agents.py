"""Checks of what the agents need: the CLI, its sandbox, its login and their folder."""

import os

from longwatch.claude import layers
from longwatch.claude.kept import TrialOutcome
from longwatch.cli.checks import Caution
from longwatch.cli.output import command
from longwatch.errors import LongwatchError
from longwatch.host import environment
from longwatch.orchestrator.process import launch
from longwatch.runs import containment
from longwatch.runtime import Runtime
from longwatch.updates import views as updates
from longwatch.updates import watch


def has_agent(current: Runtime) -> bool:
    """Agents run the kept copy also when the installed one is gone."""
    program = current.settings.agent.command[0]
    return bool(current.claude.kept() or environment.find_program(program, current.agent_env))


def check_agent(current: Runtime) -> str:
    program, kept = current.claude.for_agents()[0], current.claude.kept()
    installed = watch.look(current, anew=True)
    if not kept and not (installed and installed.version):
        raise LongwatchError(f"{program} does not say that it is Claude Code; check agent.command.")
    watch.refuse_if_unusable(current)
    agent = updates.of_this_host(current)
    if problem := agent["problem"]:
        is_fatal = agent["selftest"] == TrialOutcome.FAILED and not kept
        error = LongwatchError if is_fatal else Caution
        raise error(f"{problem} `{command('selftest')}` tries it again.")
    return f"{updates.describe(agent)}\n{'a kept copy, ' if kept else ''}at {program}"


def check_sandbox(current: Runtime) -> str:
    level = current.settings.agent.autonomy
    if level not in containment.LEVELS:
        return f'not used, since agent.autonomy is "{level}"'
    if problem := containment.problem(current):
        error = LongwatchError if level == "contained" else Caution
        raise error(containment.consequence(current, problem))
    hosts = ", ".join(current.settings.sandbox.hosts) or "none"
    return f"a command ran inside it; sandbox.hosts: {hosts}"


def check_billing(current: Runtime) -> str | None:
    if not has_agent(current):
        return None
    login, withheld = current.claude.login(), "ANTHROPIC_API_KEY" in os.environ
    withheld &= "ANTHROPIC_API_KEY" not in current.agent_env
    if not login.logged_in:
        key = (
            ', or add "ANTHROPIC_API_KEY" to agent.pass_env to pay by the token' if withheld else ""
        )
        raise LongwatchError(f"Agents are not logged in; run `{command('init')}`{key}.")
    if source := login.api_key_source:
        return f"by the token, to the API key from {source}"
    if login.api_provider not in (None, "firstParty"):
        return f"through {login.api_provider}"
    if withheld:
        return "to your Claude login; ANTHROPIC_API_KEY is set here, and not passed on"
    return "to your Claude login"


def check_folder(current: Runtime) -> str | None:
    if not current.settings.orchestrator.enabled:
        return None
    launch.check_folder(current)
    if not current.claude.trusts(current.workdir):
        raise LongwatchError(
            f"Claude Code does not trust {current.workdir}; run `{command('init')}`."
        )
    return f"{current.workdir}, trusted"


def check_layers(current: Runtime) -> str:
    found = layers.survey(current.claude, current.workdir)
    listed = f"running beside ours: {'; '.join(found.active) or 'nothing'}"
    if found.clashes:
        raise Caution("\n".join([*found.clashes, listed]))
    return listed
