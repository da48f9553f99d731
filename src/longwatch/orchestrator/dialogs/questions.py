"""The orchestrator's dialogs as a person sees them: listed, and answered from anywhere."""

import re
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.access.callers import Caller, Right
from longwatch.claude import menus
from longwatch.clock import rfc3339, utcnow, wait_for
from longwatch.config.queues import Wakeup
from longwatch.errors import BadInput, LongwatchError, NotRunning
from longwatch.orchestrator.dialogs import state
from longwatch.orchestrator.inbox import messages
from longwatch.orchestrator.views import QuestionView
from longwatch.runtime import Runtime
from longwatch.store.board import LARGEST_ID
from longwatch.store.questions import Question
from longwatch.store.transaction import Transaction

_REFUSAL = re.compile(r"(No|Deny)(,|$| \()")
NOT_TAKEN = timedelta(seconds=5)  # a dialog that outlasts its key by this much may be given another
NOT_WHOLE = "Longwatch cannot show all of this request, so it takes no Yes."


def unsettled(db: Session) -> list[Question]:
    return list(db.scalars(select(Question).filter_by(settled_at=None).order_by(Question.id)))


def on_screen(db: Session) -> Question | None:
    return next((question for question in unsettled(db) if question.on_screen), None)


def chat_name(question: Question) -> str:
    """Of its message in Telegram. With the time, since a restored board reuses its ids."""
    return f"question-{question.id}-{question.asked_at.timestamp():.0f}"


def listed(db: Session) -> list[Question]:
    """Those that we declined, and that still want a person."""
    return [question for question in unsettled(db) if question.declined_at]


def shown(question: Question) -> str:
    if can_be_approved(question):
        return question.whole_text or question.text
    return f"{question.text}\n\n{NOT_WHOLE}"


def can_be_approved(question: Question) -> bool:
    """Only what is shown whole. A menu, with no Yes in it, approves nothing."""
    has_a_yes = any(label.startswith("Yes") for label in _on_the_screen(question).values())
    return question.whole_text is not None or not (question.is_request or has_a_yes)


def options(question: Question) -> dict[str, str]:
    """Each key that can be pressed, and its label."""
    return _on_the_screen(question) if can_be_approved(question) else refusals(question)


def refusals(question: Question) -> dict[str, str]:
    return {key: label for key, label in _on_the_screen(question).items() if _REFUSAL.match(label)}


def _on_the_screen(question: Question) -> dict[str, str]:
    return menu(question).options


def menu(question: Question) -> menus.Menu:
    return menus.read(question.text)


def keys_for(question: Question, answer: str) -> list[str]:
    """Those of the options that an answer names; none if it is in a person's own words."""
    return menu(question).named_by(answer)


def can_take(question: Question, answer: str) -> bool:
    return set(keys_for(question, answer)) <= set(options(question))


def answer(runtime: Runtime, words: str, question_id: int | None, *, caller: Caller) -> Question:
    """Store an answer to this one request. The pane worker passes it on."""
    caller.require(Right.APPROVE, "answer the orchestrator's question")
    if not words.strip():
        raise BadInput("The answer is empty; give an option's number, or your own words.")
    with runtime.board.write() as tx:
        question = _find(tx, question_id)
        just_pressed = question.pressed_at and utcnow() - question.pressed_at < NOT_TAKEN
        if question.answer and just_pressed and not question.declined_at:
            raise LongwatchError(f"Question {question.id} has just been answered.")
        if not can_take(question, words):
            raise BadInput(f"{NOT_WHOLE} Say no, or decide in `longwatch attach` while it is open.")
        _check_is_clear(question, words.strip())
        if question.declined_at:
            messages.post(tx, in_words(tx, question, words), urgent=True)
        elif runtime.is_down:
            raise NotRunning("Longwatch is not running; answer in `longwatch attach`.")
        state.answer(question, words, utcnow())
        tx.wake(Wakeup.REACT)
    return question


def _check_is_clear(question: Question, words: str) -> None:
    offered = menu(question)
    if offered.is_ambiguous(words):
        full = " or ".join(f'"{key}. {label}"' for key, label in offered.options.items())
        raise BadInput(f'"{words}" could mean two of the options; answer {full}.')
    # Where the dialog takes words, a number may be the answer itself, such as a port.
    is_a_slip = len(words) == 1 and words.isdigit() and not offered.takes_words
    if is_a_slip and not offered.named_by(words):
        raise BadInput(f"There is no option {words} to pick; `longwatch answer` shows them.")


def once_passed_on(runtime: Runtime, question: Question) -> Question:
    """Wait until an answer has reached the dialog, and take it back if it does not."""

    def latest() -> Question:
        with runtime.board.read() as db:
            return db.get_one(Question, question.id)

    wait_for(lambda: not latest().on_screen, 10, every=0.05)
    if not question.declined_at and latest().on_screen and latest().pressed_at:
        raise LongwatchError("The dialog did not take the key; give your answer again.")
    if question.declined_at or (found := withdraw(runtime, question.id)).answer:
        return latest()
    why = "is hidden by a draft or a view" if found.on_screen else "went before it was answered"
    raise LongwatchError(f"The dialog {why}, so your answer was not given; see `longwatch attach`.")


def withdraw(runtime: Runtime, question_id: int) -> Question:
    """Take back an answer that has not been passed on, so that it cannot approve later."""
    with runtime.board.write() as tx:
        state.withdraw_answer(question := tx.get_one(Question, question_id))
    return question


def dismiss(tx: Transaction, question_id: int | None, *, caller: Caller) -> Question:
    caller.require(Right.APPROVE, "dismiss the orchestrator's question")
    state.dismiss(question := _find(tx, question_id), utcnow())
    return question


def in_words(db: Session, question: Question, words: str) -> str:
    """With the answers to the dialog's earlier questions, which closing it throws away."""
    same_dialog = select(Question).filter_by(request=question.request).order_by(Question.id)
    earlier = same_dialog.where(Question.id < question.id, Question.answer.is_not(None))
    answers = [(one, one.answer or "") for one in db.scalars(earlier)] if question.request else []
    return "\n\n".join(
        f"You had asked:\n{one.text}\n\nThe user's answer: {spelled_out(one, said)}"
        for one, said in [*answers, (question, words)]
    )


def spelled_out(question: Question, answer: str) -> str:
    """With the options' labels in place of their numbers."""
    labels = _on_the_screen(question)
    return ", ".join(labels[key] for key in keys_for(question, answer)) or answer


def as_json(question: Question) -> QuestionView:
    return {
        "id": question.id,
        "text": shown(question),
        "can_approve": can_be_approved(question),
        "state": _state_of(question),
        "asked_at": rfc3339(question.asked_at),
        "options": options(question),
        "multiple": menu(question).takes_several,
        "answer": question.answer,
    }


def _state_of(question: Question) -> str:
    if question.settled_at:
        return "settled"
    return "declined" if question.declined_at else "open"


def _find(db: Session, question_id: int | None) -> Question:
    if question_id is not None:
        question = db.get(Question, question_id) if 0 < question_id <= LARGEST_ID else None
        if question is None or question.settled_at:
            raise LongwatchError(
                f"Question {question_id} is not waiting; `longwatch answer` lists those that are."
            )
        return question
    found = unsettled(db)
    if not found:
        raise LongwatchError(
            "The orchestrator has no open question; `longwatch tell` sends a message."
        )
    if len(found) > 1 and not on_screen(db):
        raise BadInput("Several questions are waiting; name one with --question ID.")
    return on_screen(db) or found[0]
