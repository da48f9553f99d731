"""What has been spent, by day and by cause, and how much of a subscription is left."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from longwatch.claude.records import Window, family_of
from longwatch.claude.stream import RunUsage
from longwatch.clock import utcnow
from longwatch.runs import records
from longwatch.runs.views import SpendingView
from longwatch.runtime import Runtime
from longwatch.store.runs import Run
from longwatch.store.spending import Charge, Spending, UsageWindow

CENT = 0.01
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
    if cost:
        db.add(Charge(at=at or utcnow(), cause=cause, cost_usd=cost))
    db.flush()


def between(db: Session, since: datetime, until: datetime) -> dict[str, float]:
    """Dollars by cause, and their total. A run counts when it ends."""
    each = select(Charge.cause, func.sum(Charge.cost_usd)).group_by(Charge.cause)
    found = dict(db.execute(each.where(Charge.at > since, Charge.at <= until)).all())
    costs = dict.fromkeys((TICKETS, ORCHESTRATOR, JOBS, HOUSEKEEPING), 0.0) | found
    return {name: round(usd, 6) for name, usd in {"total": sum(found.values()), **costs}.items()}


def merge_before(db: Session, cutoff: datetime) -> int:
    """Leaves one charge for each day and cause, so that a long report still has the whole cost.

    Returns how many rows went.
    """
    is_old = Charge.at < cutoff
    kept = select(func.max(Charge.id)).where(is_old).group_by(func.date(Charge.at), Charge.cause)
    sums = kept.add_columns(func.sum(Charge.cost_usd)).having(func.count() > 1)
    if not (rows := [{"id": number, "cost_usd": usd} for number, usd in db.execute(sums)]):
        return 0
    db.execute(update(Charge), rows)
    merged = delete(Charge).where(is_old, Charge.id.not_in(kept.correlate(None)))
    return db.connection().execute(merged).rowcount


def cost_of(db: Session, run: Run, usage: RunUsage) -> tuple[float, bool]:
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


def today(runtime: Runtime, db: Session) -> SpendingView:
    rows = db.scalars(select(Spending).filter_by(day=_day(runtime))).all()
    tokens = dict.fromkeys((ORCHESTRATOR, TICKETS, JOBS, HOUSEKEEPING), 0)
    return {
        "tokens": tokens | {row.cause: row.tokens for row in rows},
        "cost_usd": round(sum(row.cost_usd for row in rows), 6),
    }


def left_today(runtime: Runtime, db: Session) -> float | None:
    """For a run, under the tighter of the two daily budgets."""
    budgets = _budgets(runtime, db, _day(runtime), of_runs=True)
    return min((left for _, left in budgets), default=None)


def used_up_its_day(runtime: Runtime, db: Session, run: Run) -> bool:
    """A run is given what is left of the day on which it begins, and is charged when it ends."""
    day = _day(runtime, run.started_at)
    charged_later = (run.cost_usd or 0) if day != _day(runtime) else 0
    return any(left <= charged_later for _, left in _budgets(runtime, db, day, of_runs=True))


def spent_budget(runtime: Runtime, db: Session, *, of_runs: bool) -> str | None:
    budgets = _budgets(runtime, db, _day(runtime), of_runs=of_runs)
    spent = (budget for budget, left in budgets if left < CENT)
    return next((f"today's budget of ${budget:.2f} is spent" for budget in spent), None)


def _budgets(
    runtime: Runtime, db: Session, day: date, *, of_runs: bool
) -> Iterator[tuple[float, float]]:
    """Each that applies, and what is left of it."""
    cost = select(func.coalesce(func.sum(Spending.cost_usd), 0)).filter_by(day=day)
    if budget := runtime.settings.agent.daily_budget_usd:
        yield budget, budget - db.scalars(cost).one()
    if of_runs and (budget := runtime.settings.tickets.daily_budget_usd):
        yield budget, budget - db.scalars(cost.where(Spending.cause != ORCHESTRATOR)).one()


def note_usage(db: Session, windows: Mapping[str, Window]) -> None:
    for name, (used, resets_at) in windows.items():
        known = db.get(UsageWindow, name)
        # Use only rises within a window, so a lower reading of the same one is an older reading.
        if not known or (resets_at, used) > (known.resets_at, known.used):
            db.merge(UsageWindow(name=name, used=used, resets_at=resets_at))


def fullest_window(db: Session, model: str | None = None) -> UsageWindow | None:
    """Of the limits that this model counts against."""
    current = select(UsageWindow).where(UsageWindow.resets_at > utcnow())
    for window in db.scalars(current.order_by(UsageWindow.used.desc())).all():
        family = family_of(window.name)
        if not family or family in (_last_used_for(db, model) or model or family).lower():
            return window
    return None


def _last_used_for(db: Session, model: str | None) -> str | None:
    """Only the CLI knows which model an alias, or the default, stands for."""
    known = select(Run.model_used).filter_by(model=model).where(Run.model_used.is_not(None))
    return db.scalar(known.order_by(Run.id.desc()).limit(1))


def _day(runtime: Runtime, at: datetime | None = None) -> date:
    return (at or utcnow()).astimezone(runtime.settings.timezone).date()
