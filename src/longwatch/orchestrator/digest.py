"""Words one prompt from the messages that are due."""

from collections.abc import Iterable, Sequence

from longwatch.store.inbox import Message

MOST_MESSAGES = 50
MOST_CHARACTERS = 80_000  # well inside the room that is kept for a hand-off


def first_of(due: Iterable[Message]) -> list[Message]:
    """As many as fit, in order, and always one."""
    chosen: list[Message] = []
    room = MOST_CHARACTERS
    for message in due:
        room -= len(message.text)
        if chosen and room < 0:
            break
        chosen.append(message)
    return chosen


def compose(messages: Sequence[Message], session_id: str | None) -> str:
    parts = [_part(message, session_id) for message in messages]
    if len(parts) > 1:
        parts.insert(0, f"{len(parts)} messages. Take them in order; one reply answers them all.")
    return "\n\n".join(parts)


def _part(message: Message, session_id: str | None) -> str:
    heading = f"{'Urgent message' if message.urgent else 'Message'} {message.id}"
    if not message.unfinished:
        return f"{heading} from {message.caller}:\n{message.text}"
    if message.heard_in == session_id:
        return f"{heading}, above, is unanswered: {message.note} Continue with it."
    return (
        f"{heading} from {message.caller}, again: {message.note} "
        f"Check what is already done, and continue.\n{message.text}"
    )
