"""Checks that must pass before anything starts. Each raises one sentence that names the fix."""

import errno
import os
import socket
import subprocess
import sys

from longwatch.clock import wait_for
from longwatch.errors import BadInput, LongwatchError
from longwatch.orchestrator import launch
from longwatch.remote.broker import FILES
from longwatch.runtime import Runtime


def run(runtime: Runtime) -> None:
    autonomy(runtime)
    if runtime.settings.orchestrator.enabled:
        launch.check(runtime, runtime.tmux.panes())
    flower_port(runtime)
    broker(runtime)
    board(runtime)


def autonomy(runtime: Runtime) -> None:
    is_root = os.geteuid() == 0 and runtime.agent_env.get("IS_SANDBOX") != "1"
    if runtime.settings.agent.autonomy == "full" and is_root:
        raise BadInput(
            'Claude Code refuses agent.autonomy = "full" as root; run Longwatch as another user, '
            'or choose "develop".'
        )


def flower_port(runtime: Runtime) -> None:
    flower = runtime.settings.flower
    if not flower.enabled or runtime.broker.url == FILES:
        return
    # A stack that has just been killed takes a moment to let go.
    wait_for(lambda: _bind(flower.port) is None, 1, every=0.1)
    if error := _bind(flower.port):
        why = "is in use" if error.errno == errno.EADDRINUSE else f"is closed ({error.strerror})"
        raise LongwatchError(f"Port {flower.port} {why}; set flower.port to another.")


def broker(runtime: Runtime) -> None:
    if not runtime.broker.is_private and (problem := runtime.broker.problem()):
        raise LongwatchError(
            f"Redis at {runtime.broker.masked_url} does not answer ({problem}); "
            "start it, or change broker_url."
        )


def board(runtime: Runtime) -> None:
    if not runtime.board.is_current():
        # In a child, so that no role carries Alembic in its memory. If it fails, open says why.
        upgrade = "from longwatch.runtime import current; current().board.open()"
        subprocess.run([sys.executable, "-P", "-c", upgrade], capture_output=True)
    runtime.board.open()
    runtime.board.close()


def _bind(port: int) -> OSError | None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error
    return None
