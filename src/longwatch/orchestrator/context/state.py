"""What is known of the context, the legal moves of a reset, and how far tokens are counted."""

from datetime import datetime
from typing import Any

from longwatch.claude.transcript import Tail
from longwatch.errors import IllegalMove
from longwatch.store.orchestrator import ContextRow, UsageRow
from longwatch.store.resets import Reset, ResetStep

WAIT, INTERRUPT, HANDOFF = ResetStep.WAIT, ResetStep.INTERRUPT, ResetStep.HANDOFF
ACT, BRIEF, DONE, ABANDONED = ResetStep.ACT, ResetStep.BRIEF, ResetStep.DONE, ResetStep.ABANDONED
# A step is entered again to restart its clock. The brief can follow any, if the context is fresh.
MOVES = {
    WAIT: {INTERRUPT, BRIEF},
    INTERRUPT: {INTERRUPT, HANDOFF, BRIEF},
    HANDOFF: {HANDOFF, ACT, INTERRUPT, BRIEF, ABANDONED},
    ACT: {ACT, BRIEF, INTERRUPT, WAIT, ABANDONED},
    BRIEF: {BRIEF, DONE},
    DONE: {BRIEF},  # a person took the brief back
    ABANDONED: set(),
}


def move(reset: Reset, step: ResetStep, now: datetime) -> None:
    if step not in MOVES[reset.step]:
        raise IllegalMove(f"Reset {reset.id} is at {reset.step}, and cannot go to {step}.")
    reset.step, reset.step_at, reset.tries, reset.tried_at = step, now, 0, None
    reset.ended_at = now if step in (DONE, ABANDONED) else None


class ContextState(ContextRow):
    def measure(self, transcript_size: int, tail: Tail, *, has_hooks: bool) -> None:
        if tail.compaction not in (None, self.compaction):
            self.compaction = tail.compaction
            if not has_hooks:  # otherwise one has said so
                self.note_compacted()
        self.transcript_size = transcript_size
        self.has_history = self.has_history or bool(transcript_size)
        self.tokens, self.is_estimate = tail.tokens, bool(tail.compaction)

    def measure_anew(self) -> None:
        self.transcript_size = -1

    def note_tokens(self, tokens: int) -> None:
        self.tokens = tokens

    def note_window(self, window: int) -> None:
        self.cli_window = window

    def note_work(self, now: datetime) -> None:
        self.worked, self.worked_at = True, now

    def note_persons_prompt(self, at: datetime) -> None:
        self.prompted_at = at

    def note_compacted(self) -> None:
        self._become_fresh("it was compacted", by_compaction=True)

    def note_replaced(self, because: str) -> None:
        """Work that is noted from here on is the new context's, even before it has its brief."""
        self.worked = False
        self._become_fresh(because, by_compaction=False)

    def keep_screen(self, screen: str | None) -> None:
        """It stands in for a hand-off, if the context is lost without one."""
        self.last_screen = screen

    def pass_to_reset(self) -> None:
        """A reset has taken on the brief that the fresh context is owed."""
        if not self.fresh_because:
            raise IllegalMove("The context is not fresh, so it is owed no brief.")
        self.fresh_because = self.last_screen = None
        self.fresh_by_compaction = self.brief_heard = False

    def note_brief_heard(self) -> None:
        self.brief_heard = True

    def finish_reset(self, reset: Reset) -> None:
        """What a compaction has kept is still owed a hand-off, unless its own covers all of it."""
        asked_at = reset.handoff_asked_at
        prompted_since = asked_at and self.prompted_at and self.prompted_at > asked_at
        if reset.compacted and reset.handoff and not prompted_since:
            self.worked = False
        self.brief_heard = False

    def _become_fresh(self, because: str, *, by_compaction: bool) -> None:
        if not self.fresh_because:
            self.tokens_at_reset = self.tokens
        if not self.fresh_because or self.fresh_by_compaction:  # a replacement loses more
            self.fresh_because, self.fresh_by_compaction = because, by_compaction


class UsageState(UsageRow):
    def count_up_to(self, cursors: dict[str, Any]) -> None:
        self.cursors = cursors

    def count_cost(self, session: str | None, total: float, *, resuming: bool) -> float:
        """What is new in a session's total, which a resumed one may or may not have kept."""
        if session == self.cost_session:
            new = max(0, total - (self.cost_counted or 0))
        else:
            is_from_before_our_time = resuming and not self.cost_session
            new = 0 if is_from_before_our_time else total
        self.cost_session, self.cost_counted = session, total
        return new
