"""What each autonomy level lets an agent do unasked, in the CLI's own rules."""

import shlex
from pathlib import Path
from urllib.parse import urlsplit

from longwatch.config.settings import Autonomy
from longwatch.host.files import Json

# Denied to every agent: a fact written straight onto a memory page counts as a person's.
EDITING_MEMORY = "Edit(//**/.longwatch/memory/**)"

# Nothing here reaches a remote: no push, pull or fetch.
_GIT = (
    "add blame branch checkout cherry-pick commit diff grep init log ls-files merge mv rebase "
    "reset restore rev-parse revert rm show stash status switch tag"
)
_PYTHON_TOOLS = ("pytest", "unittest", "mypy", "ruff", "tox", "nox")
_PYTHONS = ("python", "python3", ".venv/bin/python", "venv/bin/python")
_BUILDS = (
    *(f"{python} -m {tool}" for python in _PYTHONS for tool in _PYTHON_TOOLS),
    *(f"{folder}{tool}" for folder in ("", ".venv/bin/", "venv/bin/") for tool in _PYTHON_TOOLS),
    *(f"{node} {verb}" for node in ("npm", "pnpm", "yarn", "bun") for verb in ("test", "run")),
    *(f"cargo {verb}" for verb in ("build", "check", "clippy", "fmt", "test")),
    *(f"go {verb}" for verb in ("build", "fmt", "test", "vet")),
    *("uv run", "poetry run", "node --test", "make", "just", "cmake", "ctest"),
    *("mvn", "gradle", "./gradlew", "dotnet build", "dotnet test", "bundle exec", "mix test"),
)


def mode(autonomy: Autonomy) -> str:
    return "bypassPermissions" if autonomy == "full" else "acceptEdits"


def allowed(autonomy: Autonomy) -> list[str]:
    if autonomy != "develop":
        return []
    return [f"Bash({start} *)" for start in (*(f"git {verb}" for verb in _GIT.split()), *_BUILDS)]


def rule_for(denial: Json) -> str:
    """The rule that would have allowed a denied tool call."""
    tool, given = str(denial.get("tool_name")), denial.get("tool_input") or {}
    if tool == "Bash":
        return f"Bash({_command_pattern(str(given.get('command', '')))})"
    if path := given.get("file_path") or given.get("notebook_path"):
        root = "/" if Path(path).is_absolute() else ""
        return f"{'Read' if tool == 'Read' else 'Edit'}({root}{path})"
    if tool == "WebFetch":
        return f"WebFetch(domain:{urlsplit(str(given.get('url'))).hostname})"
    return tool


def _command_pattern(command: str) -> str:
    if any(char in command for char in "\n;|&<>`$"):
        return command[:200]  # a prefix would not cover every part of it
    try:
        words = shlex.split(command)
    except ValueError:
        return command[:200]
    has_verb = len(words) > 1 and words[1].isalpha()
    return " ".join([*words[: 3 if words[1:2] == ["-m"] else 1 + has_verb], "*"])
