"""Stands in for tmux and the CLI in its pane, so that the orchestrator's rules run with no stack.

The board, the spool, the transcript and the agent's process are real. Time passes on request.
"""

import json
import os
import subprocess
import uuid
from datetime import datetime, timedelta
from pathlib import Path

from longwatch import clock
from longwatch.clock import utcnow
from longwatch.host import wakeup_pipe
from longwatch.host.processes import Process
from longwatch.host.tmux import COLUMNS, ROWS, Pane
from longwatch.orchestrator import reconcile
from longwatch.orchestrator.inbox import stuck
from tests.support.rig import ASKS_FOR_HANDOFF

RULE = "─" * COLUMNS
DIALOG = f"{RULE}\n Do you want to proceed?\n ❯ 1. Yes\n   2. No\n esc to cancel"
HANDOFF = "In flight: the blue migration."
BEAT = 10  # seconds
HANG = object()  # a reply that never comes


def shift_clock(monkeypatch):
    """Returns a function that steps this process's clock by so many seconds."""
    steps = [timedelta(0)]

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + steps[0]

    def step(seconds):
        steps[0] += timedelta(seconds=seconds)

    monkeypatch.setattr(clock, "datetime", Shifted)
    return step


class FakeTerminal:
    private = True

    def __init__(self, rig, monkeypatch):
        self._rig, self.skip = rig, shift_clock(monkeypatch)
        self._process = self._command = self._launch = None
        self._pipe = wakeup_pipe.listen(rig.runtime.paths.wakeup_pipe)
        self.socket, self.session, self.argv = rig.paths.socket("tmux.sock"), None, []
        self.box, self.status, self.screen = "", "idle", None
        self.last_key = None  # of a person who is attached
        self.tokens = 1000
        self.replies = {}  # by words of the prompt: text, HANG, or a function that acts
        self.prompts, self.keys = [], []
        self.swallows = 0  # Enters
        self.can_start = lambda resuming: True

        self.configure(agent={"command": ["true"], "autonomy": "edit"})

    # What a test does

    def configure(self, **sections):
        self._rig.configure(**sections)
        self._rig.runtime.tmux = self

    def elapse(self, seconds, until=lambda: False):
        """Run cycles when the watcher and beat would. Says whether the condition came true."""
        end = utcnow() + timedelta(seconds=seconds)
        while True:  # at least once, however long this process waits for a processor
            reconcile.run(self._rig.runtime, *reconcile.EVERY_DUTY)
            stuck.check(self._rig.runtime)
            if until():
                return True
            asked = [note.get("again_in", 0) for note in wakeup_pipe.notes(self._pipe)]
            self.skip(min([BEAT, *(delay for delay in asked if delay is not None)]))
            if utcnow() >= end:
                return False

    def until(self, condition, seconds=120):
        assert self.elapse(seconds, condition), self._rig.orchestrator

    def answer_to(self, text, **options):
        message = self._rig.tell(text, **options)
        self.until(lambda: self._rig.message(message).state == "answered")
        return self._rig.message(message).answer

    def until_reset(self, count=1):
        self.until(lambda: len(self._rig.resets()) >= count)
        return self._rig.resets()[count - 1]

    def type_line(self, text):
        self.box = text
        self._enter()

    def ask_permission(self):
        self.screen = DIALOG
        self._report("waiting", "PermissionRequest", waiting_for="permission prompt")

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def tear_down(self):
        self.kill()
        os.close(self._pipe)

    @property
    def story(self):
        """What it was given, in a word each."""
        kinds = {ASKS_FOR_HANDOFF: "hand-off", "# Brief": "brief", "/compact": "compact"}
        kinds |= {"/clear": "clear", "": "turn"}
        return [next(kinds[words] for words in kinds if words in given) for given in self.prompts]

    @property
    def transcript(self):
        return self._rig.claude_dir / "projects" / "project" / f"{self.session}.jsonl"

    # What Longwatch asks of tmux

    def panes(self):
        if not self._process:
            return []
        code = self._process.poll()
        pane = Pane(
            id="%0",
            pid=self._process.pid,
            dead=code is not None,
            exit_code=code,
            in_mode=False,
            tty="",
            size=(COLUMNS, ROWS),
            attached=bool(self.last_key),
            last_key=self.last_key or utcnow(),
            session="longwatch",
            owner=self._rig.paths.identity,
            server_pid=self._process.pid,
            command=self._command,
        )
        return [pane]

    def capture(self, pane, history=0):
        box = self.box.replace("\n", "\n  ")
        footer = "esc to interrupt" if self.status == "busy" else "? for shortcuts"
        return self.screen or f"{RULE}\n❯\u00a0{box}\n{RULE}\n  {footer}"

    def panes_and_screen(self, pane_id):
        return self.panes(), None

    def new_session(self, name, owner, argv):
        self.respawn(None, argv)

    def respawn(self, pane, argv):
        self.kill()
        self._command, self._launch = " ".join(argv), Path(argv[-1]).stem.rpartition("-")[2]
        self.argv = json.loads(Path(argv[-1]).read_text())["argv"]
        resuming = "--resume" in self.argv
        self._process = subprocess.Popen(["sleep", "600"])
        self.box, self.screen = "", None
        if not self.can_start(resuming):
            self.kill()
            return
        self.session = self.argv[self.argv.index("--resume" if resuming else "--session-id") + 1]
        self.tokens = self.tokens if resuming else 1000
        self._report("idle", "SessionStart", source="startup")
        self.hook("StatusLine", about=self.session, window=1_000_000)

    def paste(self, pane, text):
        self.box += text

    def press(self, pane, key):
        self.keys.append(key)
        if self.screen == DIALOG:
            self.screen = None
            if key == "Escape":
                self._interrupt()
            else:
                self._reply("It is done.")
        elif key == "Escape" and self.status == "busy":
            self._interrupt()
        elif key == "C-c":
            self.box = ""
        elif key == "Enter" and self.swallows:
            self.swallows -= 1
        elif key == "Enter":
            self._enter()

    # What the CLI does

    def hook(self, name, **fields):
        event = {"hook_event_name": name, "launch": self._launch, "at": utcnow().timestamp()}
        with (self._rig.paths.live / "hooks.jsonl").open("a") as file:
            print(json.dumps(event | {"session_id": self.session} | fields), file=file)
        wakeup_pipe.send(self._rig.runtime.paths.wakeup_pipe, {})

    def _enter(self):
        prompt, self.box = self.box, ""
        self.prompts.append(prompt)
        if prompt == "/clear":
            self.session, self.tokens = str(uuid.uuid4()), 1000
            self._report("idle", "SessionStart", source="clear")
        elif prompt.startswith("/compact"):
            self._record("system", subtype="compact_boundary", compactMetadata={"postTokens": 900})
            self._report("idle", "SessionStart", source="compact")
        else:
            self._record("user", promptSource="typed", message={"content": prompt})
            self._report("busy", "UserPromptSubmit", opening=prompt[:80])
            replies = {ASKS_FOR_HANDOFF: HANDOFF, "# Brief": "Noted."} | self.replies
            reply = next((replies[words] for words in replies if words in prompt), "OK")
            if reply is HANG or callable(reply):
                self.say("Working.", "tool_use")
            else:
                self._reply(reply)
            if callable(reply):
                reply()

    def _reply(self, text):
        self.say(text, "end_turn")
        self._record("system", subtype="turn_duration")
        self._report("idle", "Stop")

    def _interrupt(self):
        self._record("user", message={"content": "[Request interrupted by user]"})
        self._report("idle", "Interrupt")

    def say(self, text, stop_reason):
        message = {"id": uuid.uuid4().hex, "model": "opus", "stop_reason": stop_reason}
        message |= {"content": [{"type": "text", "text": text}]}
        self._record("assistant", message=message | {"usage": {"input_tokens": self.tokens}})

    def _record(self, kind, **fields):
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        record = {"type": kind, "uuid": uuid.uuid4().hex, "timestamp": utcnow().isoformat()}
        with self.transcript.open("a") as file:
            print(json.dumps(record | fields), file=file)

    def _report(self, status, event, waiting_for=None, **fields):
        self.status, pid = status, self._process.pid
        report = {"procStart": Process.find(pid).start, "sessionId": self.session}
        (folder := self._rig.claude_dir / "sessions").mkdir(exist_ok=True)
        (folder / f"{pid}.json").write_text(
            json.dumps(report | {"status": status, "waitingFor": waiting_for})
        )
        self.hook(event, **fields)
