"""Counts the tokens in the same transcripts with Longwatch and ccusage. Exits 1 if they differ."""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

from benchmarks.harness import installation

THEIR_NAMES = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheCreationTokens",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help="a folder like ~/.claude/projects")
    parser.add_argument("--ccusage", default=shutil.which("ccusage"), help="its program")
    given = parser.parse_args()
    if not given.ccusage:
        parser.error("install ccusage from npm, and name it with --ccusage")
    with installation() as box:
        shutil.copytree(given.transcripts, box.claude_dir / "projects")
        box.ask("index")
        ours = box.ask("sessions", "stats")["tokens"]
        if not any(ours.values()):
            raise SystemExit(f"Longwatch found no tokens in {given.transcripts}.")
        argv = [given.ccusage, "claude", "daily", "--json", "--offline"]
        totals = json.loads(subprocess.check_output(argv, env=box.env))["totals"]
    theirs = {name: totals[their_name] for name, their_name in THEIR_NAMES.items()}
    print(f"{'':<12}{'longwatch':>16}{'ccusage':>16}")
    for name in THEIR_NAMES:
        print(f"{name:<12}{ours[name]:>16,}{theirs[name]:>16,}")
    raise SystemExit(ours != theirs)


if __name__ == "__main__":
    main()
