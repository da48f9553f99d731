"""Follows each typed prompt to its end, and writes down what that means for its messages."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.claude import records, transcript
from longwatch.claude.records import ApiError
from longwatch.claude.transcript import Progress, Turn
from longwatch.clock import doubled
from longwatch.orchestrator import digest, inbox, keyboard, resets
from longwatch.orchestrator.fate import SETTLE, Fate, Scene, fate_of
from longwatch.orchestrator.visit import Visit
from longwatch.runs import pauses
from longwatch.store.inbox import Delivery, Message, MessageState, Purpose
from longwatch.store.orchestrator import State
from longwatch.store.resets import Kind

# A refusal is surely the message's doing. A crash or a lost paste only may be.
DEAD_AT, REFUSAL, MISHAP = 6, 3, 1
FIRST_REST, LONGEST_REST = timedelta(seconds=2), timedelta(minutes=10)


def follow_up(visit: Visit) -> None:
    with visit.runtime.board.read() as db:
        deliveries = db.scalars(select(Delivery).order_by(Delivery.id)).all()
    visit.had_delivery = bool(deliveries)
    if not deliveries:
        _follow_others_turn(visit)
    for delivery in deliveries:
        gone = not visit.agent or delivery.launch != visit.row.launch
        at_work = not gone and visit.row.state is not State.IDLE
        if delivery.heard and at_work and not visit.heard("Stop", "Interrupt"):
            continue  # a long turn's transcript is not worth reading again and again
        turn = _turn(visit, delivery)
        _act(visit, delivery, turn, fate_of(turn, _scene(visit, delivery, gone=gone)))


def _follow_others_turn(visit: Visit) -> None:
    """A turn that a person began can meet a usage limit too, or show that it has passed."""
    for event in visit.events:
        if event.get("hook_event_name") == "StopFailure" and event.get("error") in pauses.CAUSES:
            error = visit.tail.error or ApiError(event["error"], event["error"].replace("_", " "))
            with visit.write() as db:
                _after_error(visit, db, error)
                inbox.ask_to_continue(db, f"Your last turn failed ({error.text}).")
        elif event.get("hook_event_name") == "Stop":
            with visit.write() as db:
                pauses.probe_now(db)


def _turn(visit: Visit, delivery: Delivery) -> Turn:
    path = visit.runtime.claude.transcript(delivery.session_id)
    turn = transcript.follow(delivery.nonce, records.read(path, delivery.start))
    if turn.progress is Progress.UNSEEN and visit.transcript != path:  # a /clear came first
        return transcript.follow(delivery.nonce, records.read(visit.transcript))
    return turn


def _scene(visit: Visit, delivery: Delivery, *, gone: bool) -> Scene:
    pane = visit.pane
    # With keys still unread, the screen does not show what they will do.
    current = bool(pane and not gone and not pane.in_mode and not pane.has_unread_input())
    ours = current and visit.screen.holds(delivery.text)
    being_edited = ours and visit.person_within(keyboard.TYPING)
    return Scene(
        gone=gone,
        idle_for=None if being_edited else visit.idle_for,
        box_is_ours=ours and not being_edited,
        box_is_empty=current and visit.screen.is_empty_prompt,
        in_dialog=visit.row.state is State.WAITING,
        cut_short=bool(delivery.cut_short),
        enters=delivery.enters,
        since_acted=visit.since(delivery.acted_at),
    )


def _act(visit: Visit, delivery: Delivery, turn: Turn, fate: Fate) -> None:
    newly_heard = turn.progress is not Progress.UNSEEN and not delivery.heard
    still_open = fate in (Fate.OPEN, Fate.NEEDS_ENTER)
    if fate is Fate.NEEDS_ENTER and visit.read_screen().holds(delivery.text):
        keyboard.submit(visit, delivery)
    if fate in (Fate.REFUSED, Fate.WITHDRAWN) and visit.read_screen().holds(delivery.text):
        keyboard.press(visit, "C-c")  # at an idle prompt, one only empties the box
    if newly_heard or not still_open:
        with visit.write() as db:
            db.add(delivery)
            messages = db.scalars(select(Message).filter_by(delivery_id=delivery.id)).all()
            if newly_heard:
                _mark_heard(visit, delivery, messages)
            if not still_open:
                _close(visit, db, delivery, messages, turn, fate)

    if not still_open or turn.progress is Progress.DELEGATED:
        return
    idle = visit.row.state is State.IDLE
    visit.turn_is_closing |= idle
    if idle or not delivery.heard:
        lately = min(visit.since(delivery.acted_at), visit.since(visit.row.state_since)) < SETTLE
        visit.look_again(0.05 if lately else 1)


def _mark_heard(visit: Visit, delivery: Delivery, messages: Sequence[Message]) -> None:
    delivery.heard = True
    visit.row.brief_heard |= delivery.purpose is Purpose.BRIEF
    for message in messages:
        visit.note_work()
        if not visit.row.failed_turns:  # trying again through an outage is no progress
            visit.row.delivered_at = visit.now
        message.state, message.heard_in = MessageState.DELIVERED, delivery.session_id


def _close(
    visit: Visit,
    db: Session,
    delivery: Delivery,
    messages: Sequence[Message],
    turn: Turn,
    fate: Fate,
) -> None:
    row = visit.row
    note, strikes = _consequence(visit, db, delivery, turn, fate)
    for message in messages:
        message.delivery_id = None
        if fate is Fate.ANSWERED:
            message.state, message.answer = MessageState.ANSWERED, turn.answer
        elif message.state is MessageState.TYPED:
            message.state = MessageState.PENDING
        if delivery.heard or not message.unfinished:
            message.note = note
        if fate is Fate.WITHDRAWN:
            message.heard_in = None
        left_alone = fate is Fate.INTERRUPTED and not delivery.cut_short
        message.unfinished = message.state is MessageState.DELIVERED and not left_alone
    db.flush()
    db.delete(delivery)

    if fate is Fate.ANSWERED and delivery.purpose is Purpose.HANDOFF:
        resets.take_handoff(db, turn.answer)
    if fate is Fate.ANSWERED:
        row.failed_turns, row.rest_until, row.delivered_at = 0, None, visit.now
        limit = 2 * (row.digest_limit or digest.MOST_MESSAGES)
        row.digest_limit = limit if limit < digest.MOST_MESSAGES else None
    elif strikes and len(messages) > 1:
        row.digest_limit = len(messages) // 2  # until the one at fault goes alone
    elif strikes and messages:
        _strike(db, messages[0], strikes)


def _consequence(
    visit: Visit, db: Session, delivery: Delivery, turn: Turn, fate: Fate
) -> tuple[str | None, int]:
    """What to say of a prompt's end, and how much it counts against its messages."""
    match fate:
        case Fate.REFUSED:
            return "The CLI would not take it; a UserPromptSubmit hook may block it.", REFUSAL
        case Fate.LOST:
            return "It was typed but never reached the conversation.", MISHAP * bool(
                delivery.enters
            )
        case Fate.FAILED if turn.error:
            return f"Its turn failed ({turn.error.text}).", _after_error(visit, db, turn.error)
        case Fate.CUT_OFF if not delivery.cut_short:
            return "You were restarted in the middle of its turn.", MISHAP
        case Fate.INTERRUPTED | Fate.CUT_OFF | Fate.WITHDRAWN:
            return (
                delivery.cut_short or "A person interrupted its turn.",
                MISHAP * delivery.to_blame,
            )
    return None, 0


def _after_error(visit: Visit, db: Session, error: ApiError) -> int:
    if error.kind in pauses.CAUSES:
        pauses.begin(
            visit.runtime, db, error, visit.runtime.settings.profiles["orchestrator"].model
        )
        return 0
    row = visit.row
    if error.is_overflow and not resets.under_way(db):
        resets.ask(db, Kind.CLEAR, "the context was too full for the model", wait=timedelta(0))
    row.rest_until = visit.now + doubled(FIRST_REST, row.failed_turns, most=LONGEST_REST)
    row.failed_turns += 1
    return MISHAP if error.kind == "invalid_request" else 0  # an outage is nobody's fault


def _strike(db: Session, message: Message, strikes: int) -> None:
    message.strikes += strikes
    if message.strikes >= DEAD_AT:
        message.state, message.unfinished = MessageState.DEAD, False
        title = f"Message {message.id} cannot be delivered; see `longwatch inbox list`."
        alerts.event(db, "inbox.dead", title, message.note or "")
