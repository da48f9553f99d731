from datetime import datetime

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from longwatch.store.base import Table


class Glimpse(Table):
    """The orchestrator's screen when somebody last asked for it. There is one row."""

    __tablename__ = "glimpses"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[datetime]
    text: Mapped[str]


class ContextReading(Table):
    """The size of the orchestrator's context, each time that it changed."""

    __tablename__ = "context_readings"
    __table_args__ = (Index("context_readings_in_time", "at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    tokens: Mapped[int]
