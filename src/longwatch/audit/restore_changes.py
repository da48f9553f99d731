"""What a restore changed on the board, so that a person can look before work goes on."""

from dataclasses import dataclass, field

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from longwatch.remote.views import JsonView
from longwatch.store.inbox import Message
from longwatch.store.jobs import JobRun
from longwatch.store.tickets import Comment, Ticket

_ENDED = {"done", "failed", "cancelled", "skipped", "answered", "dead", "dropped"}
_TITLE = 100  # characters

Rows = dict[int, tuple[str, str]]  # by id: a state and a title


class RestoredChangeView(JsonView):
    kind: str
    id: int
    title: str
    change: str
    was: str | int | None  # a state, or a number of comments
    now: str | int | None


@dataclass(frozen=True)
class WorkSnapshot:
    tickets: Rows = field(default_factory=dict)
    messages: Rows = field(default_factory=dict)
    job_runs: Rows = field(default_factory=dict)
    comments: dict[int, int] = field(default_factory=dict)  # how many each ticket has

    @classmethod
    def on(cls, db: Session) -> "WorkSnapshot":
        tickets, messages, job_runs = (
            {key: (state.value, title) for key, state, title in db.execute(query)}
            for query in (
                select(Ticket.id, Ticket.state, func.substr(Ticket.title, 1, _TITLE)),
                select(Message.id, Message.state, func.substr(Message.text, 1, _TITLE)),
                select(JobRun.id, JobRun.state, JobRun.job),
            )
        )
        counted = db.execute(select(Comment.ticket_id, func.count()).group_by(Comment.ticket_id))
        return cls(tickets, messages, job_runs, {row[0]: row[1] for row in counted})


def between(before: WorkSnapshot, after: WorkSnapshot) -> list[RestoredChangeView]:
    """Work that had ended and is open again comes first, since it would be done twice."""
    changes = [
        *_of("ticket", before.tickets, after.tickets),
        *_of("message", before.messages, after.messages),
        *_of("job run", before.job_runs, after.job_runs),
    ]
    for key, count in before.comments.items():
        if key in after.tickets and (left := after.comments.get(key, 0)) < count:
            title = after.tickets[key][1]
            changes.append(
                RestoredChangeView(
                    kind="ticket", id=key, title=title, change="lost comments", was=count, now=left
                )
            )
    return sorted(changes, key=lambda one: one["change"] != "open again")


def _of(kind: str, before: Rows, after: Rows) -> list[RestoredChangeView]:
    changes: list[RestoredChangeView] = []
    for key in sorted(before.keys() | after.keys()):
        was, now = (rows[key][0] if key in rows else None for rows in (before, after))
        if was == now or (was is None and now in _ENDED):
            continue
        if now is None:
            change = "gone"
        elif was is None:
            change = "back"
        else:
            change = "open again" if was in _ENDED and now not in _ENDED else "set back"
        title = (after.get(key) or before[key])[1]
        changes.append(
            {"kind": kind, "id": key, "title": title, "change": change, "was": was, "now": now}
        )
    return changes
