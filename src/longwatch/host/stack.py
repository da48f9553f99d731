"""The supervisor's notice of what is running, for every other process to read."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from longwatch.config.paths import Paths
from longwatch.host import files
from longwatch.host.processes import Process


@dataclass
class Stack:
    supervisor: str
    broker_url: str
    flower_url: str | None
    pids: dict[str, int] = field(default_factory=dict)
    ready: bool = False
    failure: str | None = None
    web_url: str | None = None
    version: int = 1

    @classmethod
    def begin(cls, broker_url: str, flower_url: str | None) -> "Stack":
        return cls(str(Process.find(os.getpid())), broker_url, flower_url)

    @classmethod
    def last(cls, paths: Paths) -> "Stack | None":
        found = files.read_json(_file(paths))
        known = {key: found[key] for key in found.keys() & cls.__dataclass_fields__.keys()}
        return cls(**known) if found else None

    @classmethod
    def running(cls, paths: Paths) -> "Stack | None":
        stack = cls.last(paths)
        return stack if stack and stack.process else None

    @property
    def process(self) -> Process | None:
        return Process.if_alive(self.supervisor)

    def publish(self, paths: Paths) -> None:
        files.write_json(_file(paths), asdict(self))


def _file(paths: Paths) -> Path:
    return paths.live / "stack.json"
