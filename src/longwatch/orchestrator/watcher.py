"""Turns events into wake-ups: a hook ran, the agent died, or a duty or a command asked for one."""

import os
import select
import time
from typing import NoReturn

from longwatch.config.queues import Wakeup
from longwatch.host import wakeup_pipe
from longwatch.host.files import Json
from longwatch.host.processes import Process
from longwatch.runtime import Runtime

# One wake-up is outstanding at a time, until a cycle reports back or this many seconds pass.
OUTSTANDING = 1.0


class Watcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pipe = wakeup_pipe.listen(runtime.paths.wakeup_pipe)
        self._watched: str | None = None
        self._death: int | None = None
        self._due: float | None = 0
        self._not_before = 0.0

    def run(self) -> NoReturn:
        while True:
            due = None if self._due is None else max(self._due, self._not_before)
            timeout = None if due is None else max(0, due - time.monotonic())
            sources = [self._pipe, *filter(None, [self._death])]
            ready = select.select(sources, [], [], timeout)[0]
            if self._death in ready:
                self._stop_watching()
                self._due = 0
            for note in wakeup_pipe.notes(self._pipe):
                self._take(note)
            if not ready:
                self._not_before = time.monotonic() + OUTSTANDING
                if self._runtime.broker.send(Wakeup.REACT):
                    self._due = None

    def _take(self, note: Json) -> None:
        if "wake" in note:
            self._runtime.broker.wake(*note["wake"])
            return
        delay = note.get("again_in", 0)  # a hook says nothing, and means now
        if delay is not None:
            due = time.monotonic() + delay
            self._due = due if self._due is None else min(self._due, due)
        if "watch" not in note:
            return
        self._not_before = 0
        if note["watch"] != self._watched:
            self._stop_watching()
            self._watched, process = note["watch"], Process.if_alive(note["watch"])
            self._death = process.watch() if process else None
            if self._watched and self._death is None:
                self._due = 0

    def _stop_watching(self) -> None:
        if self._death is not None:
            os.close(self._death)
            self._death = None
