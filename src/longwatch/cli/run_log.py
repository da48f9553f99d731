"""Runs' output, laid out to read like a conversation."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, NamedTuple

import typer
from sqlalchemy import ColumnElement
from sqlalchemy.orm import Session

from longwatch import runtime
from longwatch.claude import stream
from longwatch.cli import output
from longwatch.host.files import Follower
from longwatch.runs import records
from longwatch.runs.folder import WORK
from longwatch.store.runs import Run

Follow = Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")]
Raw = Annotated[bool, typer.Option("--raw", help="The output as it was written.")]

OUTPUT_LINES = 8  # of a tool's result


class Entry(NamedTuple):
    run: int
    kind: str  # heading, asks, says, calls, output, error or raw
    text: str


def show(
    owner: ColumnElement[bool], goes_on: Callable[[Session], bool], *, raw: bool, as_json: bool
) -> None:
    entries = _entries(owner, goes_on, raw=raw)
    output.emit([entry._asdict() for entry in entries]) if as_json else _print(entries)


def _entries(
    owner: ColumnElement[bool], goes_on: Callable[[Session], bool], *, raw: bool
) -> Iterator[Entry]:
    readers: dict[int, _Reader] = {}
    while True:
        with runtime.current().board.read() as db:
            more, runs = goes_on(db), records.matching(db, owner)
        for number, run in enumerate(runs, start=1):
            reader = readers.setdefault(run.id, _Reader(raw=raw))
            yield from (Entry(number, *pair) for pair in reader.news(run, number))
        if not more:
            return
        time.sleep(0.2)


class _Reader:
    """Gives what a run has added since it was last asked."""

    def __init__(self, *, raw: bool) -> None:
        self._raw, self._begun, self._ended = raw, False, False
        self._files: dict[str, Follower] = {}
        self._introduced: set[str] = set()

    def news(self, run: Run, number: int) -> Iterator[tuple[str, str]]:
        if self._ended:
            return
        if not self._begun and not self._raw:
            yield "heading", f"Run {number}, {runtime.current().local_time(run.started_at)}"
        self._begun, self._ended = True, run.ended_at is not None
        for step in records.folder_of(runtime.current(), run).spec.get("steps", []):
            for file in dict.fromkeys((step["output"], step["errors"])):
                yield from self._lines(run, step["name"], file)
        if run.outcome and not self._raw:
            yield (
                "heading",
                f"{run.outcome.replace('_', ' ').capitalize()}. {run.reason or ''}".strip(),
            )

    def _lines(self, run: Run, step: str, file: str) -> Iterator[tuple[str, str]]:
        folder = records.folder_of(runtime.current(), run).path
        lines = self._files.setdefault(file, Follower(folder / file)).lines(final=self._ended)
        is_stream = bool(run.session_id) and file == "output" and not self._raw
        if lines and step not in self._introduced and not self._raw:
            self._introduced.add(step)
            if is_stream:
                yield "asks", (folder / "input").read_text(errors="replace")
            elif step != WORK:
                yield "calls", step
        if not is_stream:
            indent = "" if self._raw or step == WORK else "    "
            yield from (("raw", indent + line) for line in lines)
        elif lines:
            here = records.folder_of(runtime.current(), run).spec["cwd"] + "/"
            for kind, text in (pair for line in lines for pair in stream.narrate(line)):
                yield kind, text if here == "//" else text.replace(here, "")


def _print(entries: Iterable[Entry]) -> None:
    empty = True
    for _, kind, text in entries:
        empty = False
        if kind == "heading":
            output.say(f"── {text}", dim=True)
        elif kind == "asks":
            output.say("❯ " + output.shortened(text, 20).replace("\n", "\n  "))
        elif kind in ("says", "calls"):
            output.say(
                "● " + text.replace("\n", "\n  "), colour="cyan" if kind == "calls" else None
            )
        elif kind == "raw":
            output.say(text)
        elif text.strip():
            shown = "    " + output.shortened(text, OUTPUT_LINES).replace("\n", "\n    ")
            output.say(shown, colour="red" if kind == "error" else None, dim=kind != "error")
    if empty:
        output.aside("It has not run yet.")
