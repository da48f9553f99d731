from typing import TypeVar

from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

T = TypeVar("T")


def page(
    db: Session,
    query: Select[T],
    key: InstrumentedAttribute[int],
    limit: int | None,
    after: int | None,
    before: int | None = None,
) -> list[T]:
    """Oldest first: the newest so many, or with ``after``, the next so many."""
    query = query if before is None else query.where(key < before)
    if after is None:
        return list(db.scalars(query.order_by(key.desc()).limit(limit)))[::-1]
    return list(db.scalars(query.where(key > after).order_by(key).limit(limit)))
