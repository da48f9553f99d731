"""Carries out a reset's moves. Each is stored before it is made, so a crash resumes it."""

from collections.abc import Callable
from datetime import timedelta

from longwatch.alerts import record as alerts
from longwatch.claude.keybindings import KeyAction
from longwatch.orchestrator.context import brief, handoff, resets, state
from longwatch.orchestrator.context.procedure import Move
from longwatch.orchestrator.cycle import Cycle
from longwatch.orchestrator.inbox import interrupt, prompts
from longwatch.store import activity
from longwatch.store.inbox import Purpose
from longwatch.store.orchestrator import AgentState
from longwatch.store.resets import Reset, ResetKind, ResetStep
from longwatch.store.transaction import Transaction

COMMANDS = {
    ResetKind.COMPACT: "/compact Keep open work, decisions, and what the user has asked for.",
    ResetKind.CLEAR: "/clear",
}
ACKNOWLEDGE = "This is for your information. Reply with one short line, and start nothing yet."
BACK_TO_BACK = timedelta(minutes=10)
_ORDER = (ResetStep.INTERRUPT, ResetStep.HANDOFF, ResetStep.ACT, ResetStep.BRIEF, ResetStep.DONE)


def command_is_in_the_box(cycle: Cycle, reset: Reset) -> bool:
    """Ours, from a try whose Enter was lost."""
    return bool(reset.tries) and cycle.terminal.screen.holds(COMMANDS.get(reset.kind, ""))


def enter(cycle: Cycle, tx: Transaction, reset: Reset, step: ResetStep) -> None:
    tx.add(reset)
    if step is ResetStep.BRIEF and reset.step is not step and reset.kind is not ResetKind.BRIEF:
        handoff.save(cycle.runtime, reset)
    state.move(reset, step, cycle.now)


def _try(cycle: Cycle, tx: Transaction, reset: Reset) -> None:
    tx.add(reset)
    reset.tries, reset.tried_at = reset.tries + 1, cycle.now


def settle_without_handoff(reset: Reset, why: str, snapshot: str | None) -> None:
    if not reset.handoff_is_settled:
        reset.no_handoff, reset.snapshot = why, reset.snapshot or snapshot


def _next(cycle: Cycle, reset: Reset) -> None:
    with cycle.write() as tx:
        enter(cycle, tx, reset, _ORDER[_ORDER.index(reset.step) + 1])
        if reset.step is ResetStep.DONE:
            _finish(cycle, tx, reset)


def _finish(cycle: Cycle, tx: Transaction, reset: Reset) -> None:
    reset.tokens_after = cycle.context.tokens
    cycle.context.finish_reset(reset)
    cycle.inbox.end_rest()
    sizes = {"before": reset.tokens_before, "after": reset.tokens_after}
    missing = f" There was no hand-off: {reset.no_handoff}." if reset.no_handoff else ""
    text = f"The orchestrator has its brief, after a reset ({reset.kind}).{missing}"
    activity.record(tx, f"context.{reset.kind}", text, reset=reset.id, **sizes)


def _escape(cycle: Cycle, reset: Reset) -> None:
    with cycle.write() as tx:
        _try(cycle, tx, reset)
        last = resets.ended(tx, 1)
        # A message that fills one context after another would otherwise go round for ever.
        blame = bool(last) and cycle.since(last[0].ended_at) < BACK_TO_BACK
        interrupt.prepare(
            cycle, tx, "Longwatch interrupted you to reset your context.", blame=blame
        )
    interrupt.escape(cycle)


def _ask_for_handoff(cycle: Cycle, reset: Reset) -> None:
    reset.snapshot = reset.snapshot or cycle.terminal.screen.excerpt(
        40
    )  # before our request fills it
    reset.handoff_asked_at = cycle.now
    _send(cycle, reset, Purpose.HANDOFF, handoff.REQUEST)


def _type_brief(cycle: Cycle, reset: Reset) -> None:
    _send(cycle, reset, Purpose.BRIEF, f"{brief.publish(cycle.runtime, reset)}\n\n{ACKNOWLEDGE}")


def _send(cycle: Cycle, reset: Reset, purpose: Purpose, words: str) -> None:
    with cycle.write() as tx:
        _try(cycle, tx, reset)
        delivery = prompts.create(cycle, tx, purpose, words)
    prompts.send(cycle, delivery)


def _go_without_handoff(cycle: Cycle, reset: Reset) -> None:
    if not reset.tries:
        why = f"it could not be asked for, as {cycle.inbox.held_by or 'the model is failing'}"
    elif cycle.process.state is AgentState.IDLE:
        why = "asking for it failed"
    else:
        why = "it did not come in time"
    with cycle.write() as tx:
        enter(cycle, tx, reset, ResetStep.INTERRUPT)  # it may still be writing
        handoff.recover(cycle.runtime, reset)
        if reset.handoff:
            return
        settle_without_handoff(reset, why, cycle.terminal.screen.excerpt(40))
        title = f"The orchestrator's context is being reset without a hand-off: {why}."
        alerts.event(tx, "context.no_handoff", title, cycle.terminal.screen.excerpt())


def _type_command(cycle: Cycle, reset: Reset) -> None:
    command, typed = COMMANDS[reset.kind], command_is_in_the_box(cycle, reset)
    with cycle.write() as tx:
        _try(cycle, tx, reset)
    if typed:
        cycle.terminal.do(KeyAction.SUBMIT)
    else:
        cycle.terminal.type_line(command)


def _end_process(cycle: Cycle, reset: Reset) -> None:
    """Disown the process and its session. Keep-alive ends the one and starts anew."""
    with cycle.write() as tx:
        tx.add(reset)
        if draft := cycle.terminal.screen.draft:
            kept = f"A person's unsent draft was in the input box:\n\n    {draft}"
            title = "A rotation could not wait for a draft."
            alerts.event(tx, f"context.draft.{reset.id}", title, kept)  # its only copy
        interrupt.prepare(cycle, tx, "You were replaced by a new session.", blame=False)
        cycle.context.keep_screen(cycle.terminal.screen.excerpt(40))
        cycle.context.note_replaced("the session was rotated")
        cycle.process.disown(cycle.now)
        cycle.process.enter_session(None)
    cycle.look_again(0)


def _escalate(cycle: Cycle, reset: Reset) -> None:
    with cycle.write() as tx:
        failed, kind = (
            reset.kind,
            ResetKind.CLEAR if reset.kind is ResetKind.COMPACT else ResetKind.ROTATE,
        )
        enter(cycle, tx, reset, ResetStep.INTERRUPT)
        reset.kind, reset.reason = kind, f"{reset.reason}, and /{failed} would not do"
        activity.record(
            tx, "context.escalated", f"/{failed} would not do; about to {kind}.", reset=reset.id
        )


def _start_over(cycle: Cycle, reset: Reset) -> None:
    """Once: wait for the person's turn to end, and ask for a hand-off that knows of it."""
    with cycle.write() as tx:
        enter(cycle, tx, reset, ResetStep.WAIT)
        reset.snapshot = reset.handoff or reset.snapshot
        reset.handoff = reset.no_handoff = None
        reset.start_by = cycle.now + cycle.runtime.settings.context.handoff_timeout
        reset.started_over = True


def _abandon(cycle: Cycle, reset: Reset) -> None:
    with cycle.write() as tx:
        enter(cycle, tx, reset, ResetStep.ABANDONED)
        why = cycle.inbox.held_by or "the orchestrator is in use"
        reset.reason += f"; given up, as {why}"
        activity.record(
            tx, "context.abandoned", f"The reset is given up, as {why}.", reset=reset.id
        )


MOVES: dict[Move, Callable[[Cycle, Reset], None]] = {
    Move.WAIT: lambda *_: None,
    Move.NEXT: _next,
    Move.ESCAPE: _escape,
    Move.ASK_FOR_HANDOFF: _ask_for_handoff,
    Move.GO_WITHOUT_HANDOFF: _go_without_handoff,
    Move.TYPE_COMMAND: _type_command,
    Move.END_PROCESS: _end_process,
    Move.ESCALATE: _escalate,
    Move.START_OVER: _start_over,
    Move.ABANDON: _abandon,
    Move.TYPE_BRIEF: _type_brief,
}
