"""Becomes the program that a file describes. Run as a script, on the standard library alone.

A pane would otherwise inherit the tmux server's environment, and show ours on a command line.
"""

import json
import os
import signal
import sys
from pathlib import Path


def main(file: Path) -> None:
    try:
        launch = json.loads(file.read_bytes())
        file.unlink()  # it holds the agent's credentials
        os.chdir(launch["cwd"])
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        env = {"TERM": os.environ.get("TERM", "screen")} | launch["env"]
        os.execve(launch["argv"][0], launch["argv"], env)
    except OSError as error:
        sys.exit(f"Cannot start the agent: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
