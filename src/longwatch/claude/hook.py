"""The orchestrator's hook command. Run as a script, on the standard library alone.

It appends one line to the spool and rings the pane worker's bell. It works while Longwatch is
down, and never fails the agent.
"""

import contextlib
import fcntl
import json
import os
import sys
import time
from typing import Any

KEPT = ("hook_event_name", "session_id", "source", "trigger", "error", "tool_name")


def append(spool: str, event: dict[str, Any]) -> None:
    descriptor = os.open(spool, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    for _ in range(100):  # the reader locks it only to empty it; do not wait on a frozen one
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            break
        time.sleep(0.01)
    os.write(descriptor, json.dumps(event).encode() + b"\n")
    os.close(descriptor)


def ring(bell: str) -> None:
    with contextlib.suppress(OSError):
        os.write(os.open(bell, os.O_WRONLY | os.O_NONBLOCK), b"{}\n")


def main(live: str, launch: str) -> None:
    payload = json.loads(sys.stdin.buffer.read())
    if payload.get("agent_id"):
        return  # a subagent's, or the suggestion's
    event = {name: payload[name] for name in KEPT if name in payload}
    append(f"{live}/hooks.jsonl", {"version": 1, "at": time.time(), "launch": launch, **event})
    if event["hook_event_name"] != "PostToolUse":  # too frequent, and never urgent
        ring(f"{live}/bell")


if __name__ == "__main__":
    with contextlib.suppress(Exception):
        main(*sys.argv[1:3])
