"""What has been spent, by day and by cause, and how much of a subscription is left."""

from collections.abc import Mapping
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.claude.records import Window
from longwatch.claude.stream import Usage
from longwatch.clock import utcnow
from longwatch.host.files import Json
from longwatch.runs import records
from longwatch.runtime import Runtime
from longwatch.store.runs import Run
from longwatch.store.spending import Spending, UsageWindow

FIRST_GUESS = 3e-6  # dollars a token, until a run has reported its cost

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


def cost_of(db: Session, run: Run, usage: Usage) -> tuple[float, bool]:
    """What one run cost, and whether that is a guess. Without one, a budget would never see it."""
    if usage.total_cost_usd is None:
        reported = select(Run).where(Run.profile == run.profile, Run.tokens > 0, ~Run.cost_is_guess)
        recent = db.scalars(reported.order_by(Run.id.desc()).limit(20)).all()
        tokens, cost = sum(r.tokens or 0 for r in recent), sum(r.cost_usd or 0 for r in recent)
        return round(usage.tokens * (cost / tokens if tokens else FIRST_GUESS), 6), True
    # A resumed conversation's total takes in its earlier runs, as far as they could save theirs.
    same = [past for past in records.earlier(db, run) if past.session_id == run.session_id]
    own = usage.total_cost_usd - sum(past.cost_usd or 0 for past in same)
    if own < 0 or any(past.cost_is_guess for past in same):
        own = usage.total_cost_usd * usage.tokens / max(1, usage.tokens, usage.total_tokens)
    return round(own, 6), False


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
