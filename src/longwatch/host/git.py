"""Asks git about a repository. A folder that is no repository gives empty answers."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


def repository_of(folder: Path) -> Path | None:
    """The top of the checkout that a folder is in."""
    folder = folder.resolve()
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str]

    def ask(self, *args: str, timeout: float = 10) -> str:
        try:
            done = subprocess.run(
                # Without optional locks, looking never makes an agent's own git command fail.
                ["git", "--no-optional-locks", "-C", str(self.folder), *args],
                env=self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return done.stdout.decode(errors="replace").rstrip() if done.returncode == 0 else ""

    def head(self) -> str | None:
        return self.commit_of("HEAD")

    def commit_of(self, name: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", name) or None

    def branch(self) -> str | None:
        return self.ask("branch", "--show-current") or None

    def commits_since(self, base: str | None) -> list[str]:
        """Oldest first; the newest hundred at most."""
        span = f"{base}..HEAD" if base else "HEAD"
        return self.ask("rev-list", "--reverse", "--max-count=100", span).split()
