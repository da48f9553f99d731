"""What a step is handed: one observation, the live terminal, and each part's state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import inspect, select

from longwatch.claude.keybindings import Keybindings
from longwatch.host.processes import Process
from longwatch.orchestrator.context.state import ContextState, UsageState
from longwatch.orchestrator.inbox.state import InboxState
from longwatch.orchestrator.observation import Observation
from longwatch.orchestrator.process.state import MotionState, ProcessState, RestartState
from longwatch.orchestrator.terminal import Terminal
from longwatch.runtime import Runtime
from longwatch.store.orchestrator import AgentState, OneRow
from longwatch.store.transaction import Transaction

SLOWEST_REACTION = timedelta(minutes=2)  # or a busy server of the agent's would hold us for ever

_OTHERS = RestartState, MotionState, InboxState, ContextState, UsageState
_STATES = select(ProcessState, *_OTHERS).where(*(one.id == ProcessState.id for one in _OTHERS))


@dataclass(frozen=True)
class Cycle:
    runtime: Runtime
    terminal: Terminal
    process: ProcessState
    restarts: RestartState
    motion: MotionState
    inbox: InboxState
    context: ContextState
    usage: UsageState
    seen: Observation = field(default_factory=Observation)
    delays: list[float] = field(default_factory=list)

    @classmethod
    def load(cls, runtime: Runtime) -> "Cycle":
        """Before anything has been observed."""
        with runtime.board.read() as db:
            return cls(runtime, Terminal(runtime.tmux), *db.execute(_STATES).one())

    def observing(self, seen: Observation) -> "Cycle":
        def bindings() -> Keybindings:
            return Keybindings.read(self.runtime.claude.config_dir, self.process.launched_at)

        terminal = Terminal(self.runtime.tmux, bindings, seen.pane, seen.screen)
        return replace(self, seen=seen, terminal=terminal)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """A transaction that also saves each part's state."""
        with self.runtime.board.write() as tx:
            tx.add_all(self._states)
            yield tx

    def save(self) -> None:
        touched = (state for state in map(inspect, self._states) if state.modified)
        if any(column.history.has_changes() for state in touched for column in state.attrs):
            with self.write():
                pass

    def discard_unsaved(self) -> None:
        with self.runtime.board.read() as db, db.no_autoflush:
            for state in self._states:
                db.add(state)
                db.refresh(state)

    def look_again(self, seconds: float) -> None:
        """Ask for another cycle within that time."""
        self.delays.append(seconds)

    @property
    def now(self) -> datetime:
        return self.seen.now

    def since(self, moment: datetime | None) -> timedelta:
        return self.now - (moment or self.now)

    def waited(self, moment: datetime | None) -> timedelta:
        """For a time limit. A suspend, a step of the clock or a restart begins it again."""
        return min(self.since(moment), self.since(self.seen.unbroken_since))

    def time_to_react(self, keys_sent: datetime) -> timedelta:
        """How long it has had for our keys: no time, while it says idle and is still computing."""
        waited, is_idle = self.waited(keys_sent), self.process.state is AgentState.IDLE
        may_lag = is_idle and timedelta(seconds=1) <= waited < SLOWEST_REACTION
        return timedelta(0) if may_lag and self.seen.is_at_work else waited

    @property
    def agent(self) -> Process | None:
        """The one that was seen, unless an earlier step has ended or disowned it."""
        return self.seen.agent if self.seen.launch == self.process.launch else None

    @property
    def transcript(self) -> Path | None:
        return self.seen.transcript if self.seen.session.id == self.process.session_id else None

    @property
    def idle_for(self) -> timedelta | None:
        is_idle = self.process.state is AgentState.IDLE
        return self.since(self.process.state_since) if is_idle else None

    def person_within(self, span: timedelta) -> bool:
        """Whether someone is attached, and has pressed a key that recently."""
        pane = self.terminal.pane
        return bool(pane and pane.attached and abs(self.since(pane.last_key)) < span)

    @property
    def _states(self) -> tuple[OneRow, ...]:
        return self.process, self.restarts, self.motion, self.inbox, self.context, self.usage
