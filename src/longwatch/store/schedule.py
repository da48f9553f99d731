from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from longwatch.store.base import Table


class Slot(Table):
    """When something periodic is next due. Whoever advances the row fires it."""

    __tablename__ = "schedule"

    name: Mapped[str] = mapped_column(primary_key=True)
    due_at: Mapped[datetime]
    fired_at: Mapped[datetime | None]
