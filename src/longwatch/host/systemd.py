"""Asks systemd about a unit."""

import subprocess
from collections.abc import Mapping


def problem_with(unit: str, env: Mapping[str, str]) -> str | None:
    """None when it is active. "user:NAME" is one of the user's own units."""
    scope = ["--user"] if unit.startswith("user:") else []
    argv = ["systemctl", *scope, "is-active", "--", unit.removeprefix("user:")]
    try:
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"systemctl could not be asked ({error})"
    return (done.stdout.strip() or done.stderr.strip() or "unknown") if done.returncode else None
