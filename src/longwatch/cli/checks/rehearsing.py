"""Checks, by starting the CLI as an agent, that it reaches its model, its hooks and its tools."""

import tempfile
from pathlib import Path

from longwatch.access import keys
from longwatch.claude import managed, rehearsal
from longwatch.claude.invocation import SERVER, Invocation
from longwatch.claude.spool import Spool
from longwatch.cli.checks import Caution, agents
from longwatch.cli.output import command
from longwatch.errors import LongwatchError
from longwatch.host.stack import Stack
from longwatch.runtime import Runtime
from longwatch.scrub import scrub


def check_managed(current: Runtime) -> None:
    if found := managed.obstacles(current.claude, current.settings):
        raise LongwatchError("\n".join([*found, managed.FIX]))


def check_session(current: Runtime) -> str | None:
    if not agents.has_agent(current):
        return None
    if not current.claude.login().logged_in:
        return None  # which the check of billing reports
    settings, is_running = current.settings, Stack.running(current.paths)
    server = keys.server_for_the_orchestrator(current) if is_running else None
    if server and "url" not in server and not settings.orchestrator.enabled:
        server = None  # only the orchestrator starts one of its own
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        profile = "orchestrator" if settings.orchestrator.enabled else "worker"
        file, spool = scratch / "settings.json", Spool(scratch)
        cli = Invocation(current.claude, settings, profile, current.workdir, file, server)
        seen = rehearsal.run(
            cli.rehearsal(spool.hook_command("doctor")), current.agent_env, scratch
        )
        ran_hook = bool(spool.take().events)

    if seen.error:
        fix = "Log in again, or mend the key" if seen.error.status in (401, 403) else None
        fix = fix or "Check the account, and the network, proxy and certificates in agent.env"
        raise LongwatchError(f"Agents cannot use the model API. {fix}. {scrub(seen.error.text)}")
    if not ran_hook:
        raise LongwatchError(
            "Claude Code did not run Longwatch's hook; look for a managed setting, a flag in "
            "agent.command or a CLAUDE_CODE_SHELL_PREFIX that keeps it from running."
        )
    if seen.mode not in (cli.mode, "default" if cli.mode == "manual" else None):
        raise Caution(f"Claude Code ran in the mode {seen.mode}, though it was told {cli.mode}.")
    if server and (status := seen.servers.get(SERVER, "forbidden by a setting")) != "connected":
        raise LongwatchError(
            f"Agents do not get Longwatch's MCP tools ({status}); see `{command('logs web')}`, and "
            "allowedMcpServers and deniedMcpServers in Claude Code's settings."
        )
    tools = ", got Longwatch's tools" if server else ""
    return f"Claude Code ran a hook{tools} and reached the model API, at no cost"
