"""Turns a profile into the CLI's flags and settings. A resumed session inherits none of them."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from longwatch.claude import layers, permissions
from longwatch.claude.install import TESTED_VERSION, Claude
from longwatch.config.settings import Settings
from longwatch.host import files
from longwatch.host.files import Json

# With background tasks a headless run prints several results and can stay ten minutes more.
HEADLESS_ENV = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
SERVER = "longwatch"
PROBE_ENV = {"CLAUDE_CODE_MAX_RETRIES": "0"}

_STREAM = ("--output-format", "stream-json", "--verbose", "--print")
_EVENTS = (
    "SessionStart",
    "PermissionRequest",
    "PostToolUse",
    "Stop",
    "StopFailure",
)
# Allow rules in the user's own settings would let a deny-by-default mode write after all.
_READ_ONLY = ("--tools", "Read,Grep,Glob", "--strict-mcp-config", "--setting-sources", "")


@dataclass(frozen=True)
class Invocation:
    claude: Claude
    settings: Settings
    profile_name: str
    folder: Path
    settings_file: Path
    server: Json | None = None  # how to reach Longwatch's MCP tools

    def headless(
        self,
        session_id: str,
        *,
        resume: bool,
        instructions: str,
        report: Json,
        allow: Sequence[str],
        model: str | None,
        budget_usd: float | None,
    ) -> list[str]:
        # In a file: they hold the project's facts, and any user can read a command line.
        files.write(told := self.settings_file.with_name("instructions.md"), instructions)
        return [
            *self._command({"permissions": {"allow": list(allow)}}),
            *("--append-system-prompt-file", str(told)),
            *(("--model", model) if model else ()),
            *(
                ("--max-budget-usd", f"{max(budget_usd, 0.0001):.4f}")
                if budget_usd is not None
                else ()
            ),
            *("--resume" if resume else "--session-id", session_id),
            *("--json-schema", json.dumps(report), *_STREAM),
        ]

    def probe(self, model: str | None) -> list[str]:
        """The least that shows whether the model answers: no tools, hooks or transcript."""
        return [
            *self._command({"disableAllHooks": True}),
            *(("--model", model) if model else ()),
            *("--tools", "", "--strict-mcp-config", "--no-session-persistence"),
            *("--system-prompt", "You are a connection test. Reply in one word.", *_STREAM),
        ]

    def interactive(
        self,
        session_id: str,
        *,
        resume: bool,
        instructions: str,
        hook: Sequence[str],
        prompt_hook: str,
        extra: Json,
    ) -> list[str]:
        # An event or a flag that this version does not know would keep it from starting.
        is_recent = (self.claude.version() or ()) >= TESTED_VERSION
        # Exit 2 from a hook blocks the prompt, and Python exits 2 when its script is missing.
        call = {"type": "command", "command": f"{shlex.join(hook)} || true", "timeout": 10}
        hooks: Json = {event: [{"hooks": [call]}] for event in _EVENTS + ("Interrupt",) * is_recent}
        hooks["UserPromptSubmit"] = [{"hooks": [call | {"command": f"{prompt_hook} || true"}]}]
        hooks["PreToolUse"] = [{"matcher": "Read|Edit|Write", "hooks": [call]}]

        theirs = self.settings.profiles[self.profile_name].settings.get("statusLine")
        theirs = theirs or layers.status_line(self.claude, self.folder)
        chained = {"type": "command", "command": shlex.join([*hook, theirs.get("command", "")])}
        ours = _overlay({"hooks": hooks, "statusLine": theirs | chained}, extra)
        return [
            *self._command(ours),
            *("--append-system-prompt", instructions),
            # Left alone, it compacts at 400k of a 1M window, far below our thresholds.
            *("--autocompact", "1m") * is_recent,
            *("--resume" if resume else "--session-id", session_id),
        ]

    def _command(self, extra: Json) -> list[str]:
        profile = self.settings.profiles[self.profile_name]
        read_only = self.profile_name == "readonly"
        autonomy = "edit" if read_only else self.settings.agent.autonomy
        mode = profile.permission_mode or ("dontAsk" if read_only else permissions.mode(autonomy))
        ours = {
            "permissions": {
                "allow": [*permissions.allowed(autonomy), *profile.allow],
                "deny": [permissions.EDITING_MEMORY, *profile.deny],
            },
            "enabledPlugins": dict.fromkeys(self._telegram_plugins(), False),
            # Otherwise the word "ultracode" in a message starts a many-agent workflow.
            "workflowKeywordTriggerEnabled": False,
        }
        servers = self.settings_file.with_suffix(".mcp.json")
        if self.server:
            ours = _overlay(ours, {"permissions": {"allow": [f"mcp__{SERVER}"]}})
            # Unless it is always loaded, its tools hide behind a search.
            files.write_json(servers, {"mcpServers": {SERVER: self.server | {"alwaysLoad": True}}})
        files.write_json(self.settings_file, _overlay(_overlay(ours, profile.settings), extra))
        return [
            *self.claude.program(),
            *(_READ_ONLY if read_only else ()),
            *(("--model", profile.model) if profile.model else ()),
            *(("--mcp-config", str(servers)) if self.server else ()),
            *profile.args,
            *("--permission-mode", mode, "--settings", str(self.settings_file)),
        ]

    def _telegram_plugins(self) -> list[str]:
        """Each copy would take the bot from the user's own session. A bare name is ignored."""
        theirs = self.claude.users_settings(self.folder).values()
        names = {name for file in theirs for name in file.get("enabledPlugins") or {}}
        names.add("telegram@claude-plugins-official")
        return sorted(name for name in names if name.startswith("telegram@"))


def _overlay(base: Json, over: Json) -> Json:
    """Tables merge and lists join, so that a profile's hooks run beside ours."""
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            value = _overlay(base[key], value)
        elif isinstance(value, list) and isinstance(base.get(key), list):
            value = [*base[key], *value]
        merged[key] = value
    return merged
