"""What has been spent, by day and by cause, and how much of a subscription is left."""

from collections.abc import Mapping
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.claude.records import Window
from longwatch.clock import utcnow
from longwatch.host.files import Json
from longwatch.runtime import Runtime
from longwatch.store.spending import Spending, UsageWindow

TICKETS, JOBS, ORCHESTRATOR, HOUSEKEEPING = "tickets", "jobs", "orchestrator", "housekeeping"


def add(
    runtime: Runtime,
    db: Session,
    cause: str,
    tokens: int,
    cost: float = 0,
    at: datetime | None = None,
) -> None:
    key = {"day": _day(runtime, at), "cause": cause}
    row = db.get(Spending, key) or Spending(**key, tokens=0, cost_usd=0)
    row.tokens, row.cost_usd = row.tokens + tokens, row.cost_usd + cost
    db.add(row)
    db.flush()


def today(runtime: Runtime, db: Session) -> Json:
    rows = db.scalars(select(Spending).filter_by(day=_day(runtime))).all()
    tokens = dict.fromkeys((ORCHESTRATOR, TICKETS, JOBS, HOUSEKEEPING), 0)
    return {
        "tokens": tokens | {row.cause: row.tokens for row in rows},
        "cost_usd": round(sum(row.cost_usd for row in rows), 6),
    }


def left_today(runtime: Runtime, db: Session) -> float | None:
    budget = runtime.settings.tickets.daily_budget_usd
    return None if budget is None else budget - float(today(runtime, db)["cost_usd"])


def note_usage(db: Session, windows: Mapping[str, Window]) -> None:
    for name, (used, resets_at) in windows.items():
        known = db.get(UsageWindow, name)
        # Use only rises within a window, so a lower reading of the same one is an older reading.
        if not known or (resets_at, used) > (known.resets_at, known.used):
            db.merge(UsageWindow(name=name, used=used, resets_at=resets_at))


def fullest_window(db: Session) -> UsageWindow | None:
    current = select(UsageWindow).where(UsageWindow.resets_at > utcnow())
    return db.scalars(current.order_by(UsageWindow.used.desc())).first()


def _day(runtime: Runtime, at: datetime | None = None) -> date:
    return (at or utcnow()).astimezone(runtime.settings.timezone).date()
