from datetime import datetime
from enum import StrEnum

from sqlalchemy.orm import Mapped, mapped_column

from longwatch.store.base import Table


class Cause(StrEnum):
    USAGE_LIMIT = "usage_limit"
    LOGIN = "login"
    BILLING = "billing"
    MANUAL = "manual"


class Pause(Table):
    __tablename__ = "pauses"

    cause: Mapped[Cause] = mapped_column(primary_key=True)
    detail: Mapped[str]
    since: Mapped[datetime]
    until: Mapped[datetime | None]  # the stated reset
    model: Mapped[str | None]  # a limit can be one model's, so the probe asks that one
    probes: Mapped[int] = mapped_column(default=0)
    probe_at: Mapped[datetime | None]
    # A lifted pause is kept a while. If it comes back, its back-off goes on where it was.
    lifted_at: Mapped[datetime | None]
    relapsed: Mapped[bool] = mapped_column(default=False)
