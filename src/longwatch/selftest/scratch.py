"""A scratch home in which the CLI is started as an agent is, and talks to the scripted model."""

import contextlib
import os
import re
import shutil
import subprocess
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from longwatch.claude import offline, screen, stream
from longwatch.claude.install import Claude
from longwatch.claude.invocation import HEADLESS_ENV, PROBE_ENV, Invocation
from longwatch.claude.kept import Copies
from longwatch.claude.keybindings import KeyAction
from longwatch.claude.sandbox import Boundary
from longwatch.claude.screen import View
from longwatch.claude.scripted_model import Model, Reply, Request
from longwatch.claude.spool import Event, Spool
from longwatch.clock import wait_for
from longwatch.config.settings import Agent, Settings
from longwatch.host import files, processes, scripts
from longwatch.host.files import Json
from longwatch.host.processes import Process
from longwatch.host.tmux import Pane, Tmux
from longwatch.orchestrator.terminal import Terminal

T = TypeVar("T")

PATIENCE = 120  # seconds, for a step that takes about one. Only a build that hangs uses them up
LAUNCH = "selftest"
REPORT: Json = {
    "type": "object",
    "properties": {"status": {"type": "string"}, "summary": {"type": "string"}},
    "required": ["status", "summary"],
}


class Failure(Exception):
    """What the CLI did not do, in a sentence."""


class TimedOut(Failure):
    pass


class Scratch:
    def __init__(self, root: Path, argv: Sequence[str], model: Model) -> None:
        self.root, self.model = root, model
        self.project, self.comments = root / "project", root / "comments"
        self.refusals, self.output = root / "refused.jsonl", root / "output"
        for name in ("project", "comments", "home", "claude", "live", "tmp"):
            (root / name).mkdir(parents=True)
        plain = offline.scratch_environment(
            path=os.environ.get("PATH", os.defpath),
            home=root / "home",
            tmp=root / "tmp",
            config_dir=root / "claude",
        )
        self.env = plain | offline.variables(model.url) | PROBE_ENV
        self.claude = Claude(argv, self.env, Copies(root / "cli", root), runs_kept=False)
        offline.answer_first_dialogs(self.claude.config_dir, [self.project])
        self.spool = Spool(root / "live")
        self.tmux = Tmux(root / "tmux", private=True, env=plain)
        self.terminal = Terminal(self.tmux)
        self._replies: list[Reply] = []
        model.scripts.append(self._next_reply)

    def answers(self, *replies: Reply) -> None:
        """The model's next turns."""
        self._replies = list(replies)

    @property
    def last_turn(self) -> Request:
        turns = [request for request in self.model.requests if request.kind == "turn"]
        if not turns:
            raise Failure("It asked the model nothing.")
        return turns[-1]

    def events(self, name: str) -> list[Event]:
        return [event for event in self.spool.take().events if event.name == name]

    def open_pane(self, session_id: str, *, resume: bool) -> None:
        argv = self._invocation("orchestrator").interactive(
            session_id,
            resume=resume,
            instructions="This is a test.",
            hook=self.spool.hook_command(LAUNCH),
            prompt_hook=self.spool.prompt_command(LAUNCH),
            extra={},
        )
        launch = {"version": 1, "argv": argv, "env": self.env, "cwd": str(self.project)}
        files.write_json(file := self.root / "launch.json", launch)
        self.tmux.new_session(LAUNCH, LAUNCH, scripts.command("host/launcher.py", file))
        self.terminal = Terminal(self.tmux, pane=self.tmux.panes()[0])
        ready = (View.PROMPT, View.DIALOG)
        self.until(lambda: self.terminal.screen.view in ready, "It showed no input box.")
        if self.terminal.screen.view is View.DIALOG:
            raise Failure(why_it_stops(self.terminal.screen.dialog.replace(f"{self.root}/", "")))

    def type_line(self, words: str) -> None:
        """Pasted only once, since a slow machine may be late to draw it."""

        def when_empty() -> Pane | None:
            if (pane := self.terminal.pane) and self.terminal.screen.draft.isdigit():
                self.tmux.press(pane, "BSpace")  # it was for a dialog that had just closed
            return pane if self.terminal.screen.is_empty_prompt else None

        def is_sent() -> bool:
            return self.terminal.screen.holds(words) and self.terminal.do(KeyAction.SUBMIT)

        self.tmux.paste(self.until(when_empty, "Its input box did not become empty."), words)
        self.until(is_sent, "A paste did not show in its input box.")

    def until(self, look: Callable[[], T | None], otherwise: str) -> T:
        """Watch the pane until something is so."""

        def look_again() -> T | None:
            self.terminal.read_pane()
            if (pane := self.terminal.pane) and pane.dead:
                ending = processes.describe_exit(pane.exit_code) if pane.exit_code else "ended"
                shown = screen.read(self.tmux.capture(pane, history=40)).text
                raise Failure(f"It {ending}{quoted(shown.partition('Pane is dead')[0])}")
            return look()

        if found := wait_for(look_again, PATIENCE, every=0.1):
            return found
        raise TimedOut(f"{otherwise} Its screen ended with:\n{self.terminal.screen.excerpt(6)}")

    def run(
        self, session_id: str, prompt: str, *, resume: bool, boundary: Boundary | None = None
    ) -> stream.Result:
        argv = self._invocation("worker", boundary).headless(
            session_id,
            resume=resume,
            instructions="This is a test.",
            report=REPORT,
            allow=(),
            model=None,
            budget_usd=1000,
            grants=(),
            refusals=self.refusals,
            comments=self.comments,
        )
        errors = self.root / "errors"
        with self.output.open("wb") as out, errors.open("wb") as err:
            try:
                code = subprocess.run(
                    argv,
                    input=prompt.encode(),
                    env=self.env | HEADLESS_ENV,
                    cwd=self.project,
                    stdout=out,
                    stderr=err,
                    timeout=PATIENCE,
                ).returncode
            except subprocess.TimeoutExpired:
                raise TimedOut("A headless run did not end.") from None
        if not (result := stream.result(self.output)):
            ending = processes.describe_exit(code)
            raise Failure(f"It {ending}, and gave no result{quoted(files.tail(errors, 2000))}")
        if result.is_error:
            raise Failure(f"A headless run ended with an error{quoted(result.text)}")
        return result

    def end_processes(self) -> None:
        while ours := processes.tagged("HOME", self.env["HOME"]):
            # A wrapper may have given its child another home.
            children: list[Process] = [child for one in ours for child in one.descendants()]
            processes.end({*ours, *children}, grace=0)

    def _invocation(self, profile: str, boundary: Boundary | None = None) -> Invocation:
        settings = Settings(agent=Agent(autonomy="edit"))  # no rule allows a command
        file = self.root / f"{profile}.json"
        return Invocation(self.claude, settings, profile, self.project, file, boundary=boundary)

    def _next_reply(self, request: Request) -> Reply | None:
        return self._replies.pop(0) if request.kind == "turn" and self._replies else None


@contextlib.contextmanager
def made(root: Path, argv: Sequence[str]) -> Iterator[Scratch]:
    with Model() as model:
        scratch = Scratch(root, argv, model)
        try:
            yield scratch
        finally:
            scratch.end_processes()
            shutil.rmtree(root, ignore_errors=True)


def why_it_stops(dialog: str) -> str:
    words = " ".join(dialog.split())
    if hooks := re.findall(r'Unknown hook event "(\w+)"', words):
        return f"It lacks {' and '.join(f'the {name} hook' for name in hooks)}."
    return f"It stops at a dialog: {textwrap.shorten(words, 200, placeholder='…')}"


def quoted(said: str) -> str:
    words = " ".join(said.split())[-300:]
    return f": {words.removesuffix('.')}." if words else "."
