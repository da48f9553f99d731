"""When work was paused. It is read from the activity, since a pause's own row goes at its end."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.runs import pauses
from longwatch.store.activity import Activity


class Period(NamedTuple):
    """From the first pause of a cause until none of that cause is left."""

    cause: str
    began: datetime
    ended: datetime | None


def between(db: Session, since: datetime, until: datetime) -> Iterator[Period]:
    changes = select(Activity).where(Activity.kind.startswith("pause."), Activity.at <= until)
    began, seen = dict[str, datetime](), set[str]()
    for change in db.scalars(changes.order_by(Activity.id)):
        if change.data.get("others_stand"):
            continue
        cause = change.data.get("cause", "")
        if change.kind == "pause.began":
            began.setdefault(cause, change.at)
        elif cause in began or cause not in seen:  # its beginning may have been pruned
            start = began.pop(cause, since)
            if change.at > since:
                yield Period(cause, start, change.at)
        seen.add(cause)
    for pause in pauses.current(db):
        if pause.cause not in seen and pause.since <= until:
            began.setdefault(pause.cause, pause.since)
    yield from (Period(cause, start, None) for cause, start in began.items())
