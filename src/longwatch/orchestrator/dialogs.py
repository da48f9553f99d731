"""A dialog gets an alert, then a person's answer or a decline. We never approve one."""

import re
from datetime import timedelta

from longwatch.alerts import record as alerts
from longwatch.claude.screen import View
from longwatch.clock import spoken
from longwatch.orchestrator import inbox, interrupt, keyboard, questions
from longwatch.orchestrator.observe import MENU
from longwatch.orchestrator.procedure import SPACING
from longwatch.orchestrator.visit import Visit
from longwatch.store import activity
from longwatch.store.orchestrator import State
from longwatch.store.questions import Question

ALERT_AFTER = timedelta(seconds=15)
TOO_NEW = timedelta(seconds=2)  # the CLI ignores a key that comes before a person could read
ALERT = "orchestrator.dialog"


def attend(visit: Visit) -> None:
    """Start-up dialogs are not for this: declining one would end the CLI."""
    showing = bool(visit.agent) and visit.row.ready and visit.row.state is State.WAITING
    with visit.runtime.board.read() as db:
        question = questions.on_screen(db)
    if question and not (showing and _is_the_same(visit, question)):
        _gone(visit, question)
        question = None
    if not showing:
        return
    if question is None:
        if visit.screen.view is not View.DIALOG and visit.since(visit.row.state_since) < SPACING:
            visit.look_again(0.1)  # the hook comes before the drawing
            return
        question = _appeared(visit)
    elif not question.is_request and _is_a_request(visit):  # it was drawn before the CLI said so
        with visit.write() as db:
            db.add(question)
            question.is_request = True

    patience = visit.runtime.settings.orchestrator.stuck_after
    waited, person = visit.since(question.asked_at), visit.person_within(keyboard.READING)
    alert_after = min(ALERT_AFTER, patience / 2)
    if waited >= alert_after and (question.is_request or not person):
        _alert(visit, question, patience)
    if question.answer and not question.pressed_at:
        _pass_on(visit, question, question.answer)
    elif waited >= patience and not person:
        _decline(visit, question, patience)
    due = alert_after if waited < alert_after else patience
    visit.look_again(max(1, (due - waited).total_seconds()))


def _is_the_same(visit: Visit, question: Question) -> bool:
    # Without the cursor and the wrapping; in a menu, also without any countdown.
    noise = re.compile(r"[\s❯]" if question.is_request else r"[\s❯\d]")
    # On a busy machine a dialog's own hook comes after we have seen it.
    renewed = (visit.row.requested_at or question.asked_at) > question.asked_at + TOO_NEW
    return not renewed and noise.sub("", visit.screen.dialog) == noise.sub("", question.text)


def _is_a_request(visit: Visit) -> bool:
    return visit.row.hook_state == "waiting" or visit.row.detail != MENU


def _appeared(visit: Visit) -> Question:
    with visit.write() as db:
        question = Question(
            text=visit.screen.dialog, is_request=_is_a_request(visit), asked_at=visit.now
        )
        db.add(question)
    return question


def _gone(visit: Visit, question: Question) -> None:
    with visit.write() as db:
        question = db.get_one(Question, question.id)
        question.on_screen = False
        if not (question.declined_at and question.is_request):
            question.settled_at = visit.now
        outcome = "it was declined" if question.declined_at else "it has been dealt with"
        listed = " `longwatch answer` still lists it." * (question.settled_at is None)
        alerts.recovered(db, ALERT, f"the orchestrator's dialog is gone: {outcome}.{listed}")


def _alert(visit: Visit, question: Question, patience: timedelta) -> None:
    with visit.runtime.board.read() as db:
        if ALERT in {alert.key for alert in alerts.open_faults(db)}:
            return
    with visit.write() as db:
        title = f"The orchestrator is waiting for {visit.row.detail}."
        advice = f"Reply with `longwatch answer`. After {spoken(patience)} it is declined."
        alerts.fault(db, ALERT, title, f"{question.text}\n\n{advice}")


def _pass_on(visit: Visit, question: Question, answer: str) -> None:
    key = questions.key_for(question, answer)
    if visit.since(question.asked_at) < TOO_NEW:
        visit.look_again(0.5)
        return
    if not _can_press(visit, question):
        return
    # Stored first: a key that is lost can be given again, but a repeated one could approve more.
    with visit.write() as db:
        stored = db.get_one(Question, question.id)
        if stored.answer != answer:
            return  # withdrawn meanwhile
        stored.pressed_at = visit.now
        activity.record(db, "dialog.answered", f"Question {question.id} was answered by a person.")
        if key is None:
            inbox.post(db, questions.in_words(question, answer), urgent=True)
            interrupt.mark_deliveries(db, "Its turn ended at a dialog.", blame=False)
    if _can_press(visit, question):  # a digit approves, so look again just before it
        keyboard.press(visit, key or "Escape")
    visit.look_again(0.2)


def _decline(visit: Visit, question: Question, patience: timedelta) -> None:
    just_pressed = question.pressed_at and visit.since(question.pressed_at) < SPACING
    if just_pressed or not _can_press(visit, question):
        return
    with visit.write() as db:
        db.add(question)
        if not question.declined_at:
            question.declined_at = visit.now
            activity.record(db, "dialog.declined", f"Question {question.id} was declined.")
            if question.is_request:
                why = (
                    f"Nobody answered your request within {spoken(patience)}, so Longwatch "
                    "declined it. That is not the user's refusal: it stays listed for them, and "
                    "you will be told any answer. Do not ask again, or work around it."
                )
                interrupt.prepare(visit, db, why, blame=True)
        question.pressed_at = visit.now
    keyboard.press(visit, "Escape")
    visit.look_again(0.2)


def _can_press(visit: Visit, question: Question) -> bool:
    """Whether a key would now go to this dialog, and not to a draft or a view."""
    pane = visit.pane
    if pane and pane.in_mode and not visit.person_within(keyboard.READING):
        visit.runtime.tmux.leave_mode(pane)
        visit.look_again(0.1)
    if not pane or pane.in_mode or pane.has_unread_input():
        return False
    return not visit.read_screen().draft and _is_the_same(visit, question)
