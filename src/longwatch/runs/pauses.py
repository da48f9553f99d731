"""Pauses, one per cause. Any of them holds every agent: its runs, deliveries and rotation."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.claude.records import ApiError
from longwatch.clock import doubled, rfc3339, utcnow
from longwatch.host.files import Json
from longwatch.remote.broker import PANE, TICKETS
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.pauses import Cause, Pause

CAUSES = {
    "rate_limit": Cause.USAGE_LIMIT,
    "authentication_failed": Cause.LOGIN,
    "billing_error": Cause.BILLING,
}
_TITLES = {
    Cause.USAGE_LIMIT: "Agents are paused: the usage limit has been reached.",
    Cause.LOGIN: "Agents are paused: the login has expired. Run `claude`, then /login.",
    Cause.BILLING: "Agents are paused: the account has no credit. Top it up.",
}
# The CLI may take its own turn up again at the reset, and clocks differ.
AFTER_RESET = timedelta(seconds=3)
LONGEST_GAP = timedelta(minutes=15)
RELAPSE_WITHIN = timedelta(minutes=10)


def current(db: Session) -> list[Pause]:
    return list(db.scalars(select(Pause).filter_by(lifted_at=None).order_by(Pause.since)))


def describe(db: Session) -> str | None:
    causes = ", ".join(pause.cause.replace("_", " ") for pause in current(db))
    return f"agents are paused ({causes})" if causes else None


def gap_before_probe(runtime: Runtime, pause: Pause) -> timedelta:
    first = runtime.settings.pauses.probe_after
    return doubled(first, pause.probes, most=max(first, LONGEST_GAP))


def as_json(pause: Pause) -> Json:
    return {"reason": pause.cause.value, "until": rfc3339(pause.until), "detail": pause.detail}


def begin(runtime: Runtime, db: Session, error: ApiError, model: str | None) -> None:
    cause, now = CAUSES[error.kind], utcnow()
    pause = db.get(Pause, cause)
    if pause is None or pause.lifted_at:
        relapsed, probes = pause is not None, pause.probes if pause else 0
        values = {
            "since": now,
            "model": model,
            "detail": error.text,
            "until": None,
            "probe_at": None,
        }
        pause = db.merge(
            Pause(cause=cause, lifted_at=None, relapsed=relapsed, probes=probes, **values)
        )
        activity.record(db, "pause.began", f"Paused: {error.text}", cause=cause)
    if error.resets_at and error.resets_at > now:
        pause.until, pause.probe_at = max(error.resets_at, pause.until or now), None
    elif not pause.until:
        pause.probe_at = pause.probe_at or now + gap_before_probe(runtime, pause)
    when = f"at {runtime.local_time(pause.until)}" if pause.until else "when a probe gets through"
    alerts.fault(db, f"pause.{cause}", _TITLES[cause], f"{error.text}\nWork goes on {when}.")


def by_hand(db: Session) -> None:
    if db.get(Pause, Cause.MANUAL) is None:
        db.add(Pause(cause=Cause.MANUAL, since=utcnow(), detail="by `longwatch pause`"))
        activity.record(db, "pause.began", "Paused by hand.", cause=Cause.MANUAL)


def resume(db: Session) -> None:
    """Lift the pause made by hand. Any other must prove that its cause has passed."""
    if manual := db.get(Pause, Cause.MANUAL):
        db.delete(manual)
        activity.record(db, "pause.lifted", "Resumed by hand.", cause=Cause.MANUAL)
    for pause in current(db):
        pause.model = None  # the user may have moved to another
    probe_now(db)


def probe_now(db: Session) -> None:
    for pause in current(db):
        if pause.cause is not Cause.MANUAL:
            pause.probe_at = utcnow()


def lift(db: Session, cause: Cause, why: str) -> None:
    if (pause := db.get(Pause, cause)) and not pause.lifted_at:
        pause.lifted_at = utcnow()
        activity.record(db, "pause.lifted", f"A pause has ended: {why}", cause=cause)
        if not pause.relapsed:  # a probe has been wrong before, so wait and see
            alerts.recovered(db, f"pause.{cause}", why)


def long_lifted(db: Session) -> list[Pause]:
    return list(db.scalars(select(Pause).where(Pause.lifted_at < utcnow() - RELAPSE_WITHIN)))


def forget_lifted(db: Session) -> None:
    for pause in long_lifted(db):
        alerts.recovered(db, f"pause.{pause.cause}", "the agents are working again.")
        db.delete(pause)


def is_over(pause: Pause, now: datetime) -> bool:
    return pause.until is not None and now >= pause.until + AFTER_RESET


def wake_the_waiting(runtime: Runtime) -> None:
    runtime.broker.wake("pauses.review", TICKETS)
    runtime.broker.wake("tickets.dispatch", TICKETS)
    runtime.broker.wake("inbox.deliver", PANE)
