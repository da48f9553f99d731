"""Takes a reset one short step further. Each step is stored first, so a crash resumes it."""

import secrets
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.claude import transcript
from longwatch.host import files
from longwatch.orchestrator import brief, handoff, interrupt, keyboard, resets
from longwatch.orchestrator.ladder import Limits
from longwatch.orchestrator.procedure import SPACING, Facts, Move, Position, next_move
from longwatch.orchestrator.visit import COMPACTED, Visit
from longwatch.store import activity
from longwatch.store.inbox import Delivery, Message, Purpose
from longwatch.store.orchestrator import State
from longwatch.store.resets import Kind, Reset, Step

COMMANDS = {
    Kind.COMPACT: "/compact Keep open work, decisions, and what the user has asked for.",
    Kind.CLEAR: "/clear",
}
ACKNOWLEDGE = "This is for your information. Reply with one short line, and start nothing yet."
BACK_TO_BACK = timedelta(minutes=10)
_ORDER = (Step.INTERRUPT, Step.HANDOFF, Step.ACT, Step.BRIEF, Step.DONE)


def advance(visit: Visit, reset: Reset, limits: Limits | None) -> None:
    patience = visit.runtime.settings.context.handoff_timeout
    too_full = bool(limits and (visit.row.context_tokens or 0) >= limits.hard)
    move = Move.NEXT
    while move is Move.NEXT and reset.ended_at is None:
        move = next_move(_position(visit, reset, too_full), _facts(visit, reset), patience)
        _MOVES[move](visit, reset)
    if reset.ended_at is None:
        visit.look_again(0.1 if visit.since(reset.tried_at or reset.step_at) < SPACING else 1)


def hold(visit: Visit, reset: Reset) -> None:
    """Stop its clock, and forget tries that failed for want of a model."""
    if reset.tries or visit.since(reset.step_at) > SPACING:
        with visit.write() as db:
            _enter(visit, db, reset, reset.step)


def note_fresh_context(visit: Visit, reset: Reset | None) -> Reset:
    """The context was compacted or replaced, by us or not. Either way a brief is now owed."""
    row, why = visit.row, visit.row.fresh_because or ""
    with visit.write() as db:
        if reset is None:
            reset = resets.ask(db, Kind.BRIEF, why, wait=timedelta(0))
            reset.session_id, reset.tokens_before = row.session_id, row.tokens_at_reset
        db.add(reset)
        reset.compacted, reset.brief_nonce, row.fresh_because = why == COMPACTED, None, None
        if not reset.compacted:
            _settle_without_handoff(reset, why, row.last_screen)
        if reset.step is Step.WAIT or not reset.compacted or _is_fresh(visit, reset):
            _enter(visit, db, reset, Step.BRIEF)
        row.last_screen, row.brief_heard = None, False
        db.execute(update(Message).where(Message.unfinished).values(heard_in=None))
    return reset


def serve_hook(visit: Visit, reset: Reset | None) -> None:
    """Hand the brief to a SessionStart hook that is waiting for it."""
    asks = [event["wants_brief"] for event in visit.events if "wants_brief" in event]
    if not asks or not reset:
        return
    nonce = secrets.token_hex(4)
    text = f"[longwatch {nonce}]\n{brief.publish(visit.runtime, reset)}"
    if reset.step is Step.BRIEF:  # an earlier one lacks the hand-off, and does not count
        with visit.write() as db:
            db.add(reset)
            reset.brief_nonce, reset.tried_at = nonce, visit.now
            reset.brief_start = files.size(visit.transcript)
    files.write_json(visit.runtime.paths.live / "brief.json", {"for": asks[-1], "text": text})


def _position(visit: Visit, reset: Reset, too_full: bool) -> Position:
    # Time in which Longwatch was down is not held against the orchestrator.
    in_step = visit.since(max(reset.step_at, visit.runtime.started_at))
    since_try = visit.since(reset.tried_at) if reset.tried_at else timedelta.max
    return Position(reset.kind, reset.step, in_step, reset.tries, since_try, too_full)


def _facts(visit: Visit, reset: Reset) -> Facts:
    purpose = Purpose.BRIEF if reset.step is Step.BRIEF else Purpose.HANDOFF
    with visit.runtime.board.read() as db:
        under_way = [(d.purpose, d.heard) for d in db.scalars(select(Delivery))]
    if reset.step is Step.ACT:
        may_type = _command_is_in_the_box(visit, reset) or keyboard.may_type(visit)
    else:
        may_type = reset.step is not Step.INTERRUPT and keyboard.may_type(visit, join_turn=True)
    by_hook = reset.brief_nonce and transcript.has_context(
        visit.transcript, reset.brief_start, reset.brief_nonce
    )
    return Facts(
        working=visit.row.state in (State.BUSY, State.WAITING),
        may_interrupt=reset.step is Step.INTERRUPT and interrupt.is_possible(visit),
        may_type=may_type,
        asking=visit.turn_is_closing or any(p is purpose or not heard for p, heard in under_way),
        handoff_settled=_handoff_is_settled(reset),
        fresh=_is_fresh(visit, reset),
        briefed=bool(by_hook) or visit.row.brief_heard,
    )


def _handoff_is_settled(reset: Reset) -> bool:
    return bool(reset.handoff or reset.no_handoff)


def _is_fresh(visit: Visit, reset: Reset) -> bool:
    compacted = reset.compacted and reset.kind in (Kind.COMPACT, Kind.BRIEF)
    return visit.row.session_id != reset.session_id or (compacted and _handoff_is_settled(reset))


def _command_is_in_the_box(visit: Visit, reset: Reset) -> bool:
    """Ours, from a try whose Enter was lost."""
    return bool(reset.tries) and visit.screen.holds(COMMANDS.get(reset.kind, ""))


def _enter(visit: Visit, db: Session, reset: Reset, step: Step) -> None:
    db.add(reset)
    if step is Step.BRIEF and reset.step is not step and reset.kind is not Kind.BRIEF:
        handoff.save(visit.runtime, reset)
    reset.step, reset.step_at, reset.tries, reset.tried_at = step, visit.now, 0, None


def _try(visit: Visit, db: Session, reset: Reset) -> None:
    db.add(reset)
    reset.tries, reset.tried_at = reset.tries + 1, visit.now


def _settle_without_handoff(reset: Reset, why: str, snapshot: str | None) -> None:
    if not _handoff_is_settled(reset):
        reset.no_handoff, reset.snapshot = why, reset.snapshot or snapshot


def _next(visit: Visit, reset: Reset) -> None:
    with visit.write() as db:
        _enter(visit, db, reset, _ORDER[_ORDER.index(reset.step) + 1])
        if reset.step is Step.DONE:
            _finish(visit, db, reset)


def _finish(visit: Visit, db: Session, reset: Reset) -> None:
    row = visit.row
    reset.ended_at, reset.tokens_after = visit.now, row.context_tokens
    # When the CLI compacts by itself, the turn goes on.
    row.worked = reset.kind is Kind.BRIEF and reset.compacted and row.state is State.BUSY
    row.brief_heard, row.rest_until = False, None
    sizes = {"before": reset.tokens_before, "after": reset.tokens_after}
    missing = f" There was no hand-off: {reset.no_handoff}." if reset.no_handoff else ""
    text = f"The orchestrator has its brief, after a reset ({reset.kind}).{missing}"
    activity.record(db, f"context.{reset.kind}", text, reset=reset.id, **sizes)


def _escape(visit: Visit, reset: Reset) -> None:
    with visit.write() as db:
        _try(visit, db, reset)
        last = resets.ended(db, 1)
        # A message that fills one context after another would otherwise go round for ever.
        blame = bool(last) and visit.since(last[0].ended_at) < BACK_TO_BACK
        interrupt.prepare(
            visit, db, "Longwatch interrupted you to reset your context.", blame=blame
        )
    interrupt.escape(visit)


def _ask_for_handoff(visit: Visit, reset: Reset) -> None:
    reset.snapshot = reset.snapshot or visit.screen.excerpt(40)  # before our request fills it
    _send(visit, reset, Purpose.HANDOFF, handoff.REQUEST)


def _type_brief(visit: Visit, reset: Reset) -> None:
    _send(visit, reset, Purpose.BRIEF, f"{brief.publish(visit.runtime, reset)}\n\n{ACKNOWLEDGE}")


def _send(visit: Visit, reset: Reset, purpose: Purpose, words: str) -> None:
    with visit.write() as db:
        _try(visit, db, reset)
        delivery = keyboard.draw_up(visit, db, purpose, words)
    keyboard.send(visit, delivery)


def _go_without_handoff(visit: Visit, reset: Reset) -> None:
    why = (
        "it did not come in time"
        if reset.tries
        else f"it could not be asked for, as {visit.row.held_by}"
    )
    if reset.tries and visit.row.state is State.IDLE:
        why = "asking for it failed"
    with visit.write() as db:
        _enter(visit, db, reset, Step.INTERRUPT)  # it may still be writing
        _settle_without_handoff(reset, why, visit.screen.excerpt(40))
        title = f"The orchestrator's context is being reset without a hand-off: {why}."
        alerts.event(db, "context.no_handoff", title, visit.screen.excerpt())


def _type_command(visit: Visit, reset: Reset) -> None:
    command, typed = COMMANDS[reset.kind], _command_is_in_the_box(visit, reset)
    with visit.write() as db:
        _try(visit, db, reset)
    if visit.read_screen().holds(command) if typed else keyboard.paste(visit, command):
        keyboard.press(visit, "Enter")


def _end_process(visit: Visit, reset: Reset) -> None:
    """Disown the process and its session. Keep-alive ends the one and starts anew."""
    row = visit.row
    with visit.write() as db:
        db.add(reset)
        if visit.screen.draft:
            kept = f"A person's unsent draft was in the input box:\n\n    {visit.screen.draft}"
            alerts.event(db, "context.draft", "A rotation could not wait for a draft.", kept)
        interrupt.prepare(visit, db, "You were replaced by a new session.", blame=False)
        row.last_screen = visit.screen.excerpt(40)
        row.launch = row.session_id = visit.agent = visit.transcript = None
        visit.note_fresh_context("the session was rotated")
        visit.become(State.STARTING)
    visit.look_again(0)


def _escalate(visit: Visit, reset: Reset) -> None:
    with visit.write() as db:
        failed, kind = reset.kind, Kind.CLEAR if reset.kind is Kind.COMPACT else Kind.ROTATE
        _enter(visit, db, reset, Step.INTERRUPT)
        reset.kind, reset.reason = kind, f"{reset.reason}, and /{failed} would not do"
        activity.record(
            db, "context.escalated", f"/{failed} would not do; about to {kind}.", reset=reset.id
        )


def _abandon(visit: Visit, reset: Reset) -> None:
    with visit.write() as db:
        _enter(visit, db, reset, Step.ABANDONED)
        reset.ended_at, why = visit.now, visit.row.held_by or "the orchestrator is in use"
        reset.reason += f"; given up, as {why}"
        activity.record(
            db, "context.abandoned", f"The reset is given up, as {why}.", reset=reset.id
        )


_MOVES: dict[Move, Callable[[Visit, Reset], None]] = {
    Move.WAIT: lambda *_: None,
    Move.NEXT: _next,
    Move.ESCAPE: _escape,
    Move.ASK_FOR_HANDOFF: _ask_for_handoff,
    Move.GO_WITHOUT_HANDOFF: _go_without_handoff,
    Move.TYPE_COMMAND: _type_command,
    Move.END_PROCESS: _end_process,
    Move.ESCALATE: _escalate,
    Move.ABANDON: _abandon,
    Move.TYPE_BRIEF: _type_brief,
}
