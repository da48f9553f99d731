"""Pauses. Each has a cause, and holds only the work that the cause concerns."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.access.callers import Caller, Right
from longwatch.alerts import record as alerts
from longwatch.clock import doubled, rfc3339, utcnow
from longwatch.config.queues import Wakeup
from longwatch.runs.outages import Outage
from longwatch.runs.views import PauseView
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.pauses import Cause, Pause, Scope
from longwatch.store.runs import Run
from longwatch.store.transaction import Transaction

ALERT = "pause."  # and its cause: the key of the alert
_WHY = {
    Cause.USAGE_LIMIT: "the usage limit has been reached.",
    Cause.LOGIN: "the login has expired. Run `claude`, then /login.",
    Cause.BILLING: "the account has no credit, or has reached its spending cap. Top it up.",
    Cause.ACCOUNT: "the account is refused.",
    Cause.OUTAGE: "something that the work needs is down.",
}
# The CLI may take its own turn up again at the reset, and clocks differ.
AFTER_RESET = timedelta(seconds=3)
LONGEST_GAP = timedelta(minutes=15)
LONGEST_GAP_IN_AN_OUTAGE = timedelta(minutes=5)
RELAPSE_WITHIN = timedelta(minutes=10)


@dataclass(frozen=True)
class Candidate:
    """Something that wants to start: a run, or a turn of the orchestrator."""

    profile: str
    model: str | None
    host: str | None  # none for the orchestrator, whose program is already running
    is_agent: bool = True
    is_landing: bool = False

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.profile, run.model, run.host, bool(run.session_id))

    @classmethod
    def orchestrator(cls, runtime: Runtime) -> Self:
        return cls("orchestrator", runtime.settings.profiles["orchestrator"].model, None)

    def subject(self, scope: Scope) -> str:
        return {Scope.MODEL: self.model or "", Scope.PROFILE: self.profile}.get(scope, "")

    def is_held_by(self, pause: Pause) -> bool:
        is_of_its_kind = self.is_agent or pause.scope in (Scope.EVERYTHING, Scope.PROFILE)
        # A person who pauses the agents does not want their work to go on landing.
        is_of_its_kind |= self.is_landing and pause.cause is Cause.MANUAL
        is_here = pause.host in ("", self.host)
        return is_of_its_kind and is_here and pause.subject == self.subject(pause.scope)


def current(db: Session) -> list[Pause]:
    return list(db.scalars(select(Pause).filter_by(lifted_at=None).order_by(Pause.since)))


def holding(db: Session, candidate: Candidate) -> list[Pause]:
    return list(filter(candidate.is_held_by, current(db)))


def describe(found: list[Pause]) -> str | None:
    causes = ", ".join(dict.fromkeys(pause.cause.replace("_", " ") for pause in found))
    return f"{who_is(found[0])} paused ({causes})" if found else None


def who_is(pause: Pause) -> str:
    match pause.scope:
        case Scope.EVERYTHING:
            return "all work is"
        case Scope.MODEL:
            return f"work on {pause.subject or 'the default model'} is"
        case Scope.PROFILE if pause.cause is Cause.LOOP:
            return "the orchestrator is"
        case Scope.PROFILE:
            return f"work of the profile {pause.subject} is"
    return "agents are"


def as_json(pause: Pause) -> PauseView:
    return {
        "reason": pause.cause.value,
        "until": rfc3339(pause.until),
        "detail": pause.detail,
        "scope": pause.scope.value,
        "subject": pause.subject or None,
        "host": pause.host or None,
        "text": in_words(pause),
    }


def in_words(pause: Pause) -> str:
    """The detail of one that an error began is that error, as the CLI gave it."""
    return f"{who_is(pause).capitalize()} paused: {_WHY.get(pause.cause, pause.detail)}"


def gap_before_probe(runtime: Runtime, pause: Pause) -> timedelta:
    if pause.until:  # a stated reset can be days off, and the user may buy more meanwhile
        return LONGEST_GAP
    first = runtime.settings.pauses.probe_after
    longest = LONGEST_GAP_IN_AN_OUTAGE if pause.cause is Cause.OUTAGE else LONGEST_GAP
    return doubled(first, pause.probes, most=max(first, longest))


def begin(runtime: Runtime, db: Session, outage: Outage, met_by: Candidate) -> None:
    now, host = utcnow(), met_by.host if outage.on_this_host else None
    key = {"cause": outage.cause, "scope": outage.scope, "host": host or ""}
    key["subject"] = met_by.subject(outage.scope)
    pause = db.get(Pause, key)
    if pause is None or pause.lifted_at:
        pause = pause or Pause(**key, since=now, probes=0)
        pause.relapsed, pause.lifted_at = pause.lifted_at is not None, None
        pause.model, pause.detail, pause.until, pause.probe_at = (
            met_by.model,
            outage.detail,
            None,
            None,
        )
        db.add(pause)
        activity.record(
            db, "pause.began", f"{in_words(pause)} ({outage.detail})", cause=outage.cause
        )
    if outage.resets_at and outage.resets_at > (pause.until or now):
        pause.until, pause.probe_at = outage.resets_at, None
    pause.probe_at = pause.probe_at or now + gap_before_probe(runtime, pause)
    alert_if_due(runtime, db, pause)


def is_worth_an_alert(runtime: Runtime, pause: Pause) -> bool:
    """Most outages pass within minutes, and a person could do nothing about them."""
    has_lasted = utcnow() - pause.since >= runtime.settings.pauses.alert_after
    return pause.cause.is_probed and (pause.cause is not Cause.OUTAGE or has_lasted)


def alert_if_due(runtime: Runtime, db: Session, pause: Pause) -> None:
    if is_worth_an_alert(runtime, pause):
        when = (
            f"at {runtime.local_time(pause.until)}" if pause.until else "when a probe gets through"
        )
        alerts.fault(
            db, alert_key(pause.cause), in_words(pause), f"Work goes on {when}.\n{pause.detail}"
        )


def alert_key(cause: Cause) -> str:
    """One for each cause, however many models and hosts it holds."""
    return f"{ALERT}{cause}"


def until_resumed(db: Session, cause: Cause, scope: Scope, detail: str, subject: str = "") -> None:
    if not _stands(db, cause):
        db.add(Pause(cause=cause, scope=scope, subject=subject, since=utcnow(), detail=detail))
        activity.record(db, "pause.began", f"Paused: {detail}", cause=cause)


def by_hand(db: Session) -> None:
    until_resumed(db, Cause.MANUAL, Scope.AGENTS, "on request, until they are resumed.")


def resume(tx: Transaction, *, caller: Caller) -> None:
    """Lift the pauses that wait for a person. Any other must prove that its cause has passed."""
    caller.require(Right.APPROVE, "lift a pause")
    for pause in current(tx):
        # A narrow one may be about a model, a profile or a host that is no longer in use. If it
        # still is, the next run brings the pause back.
        if not pause.cause.is_probed or pause.scope is not Scope.AGENTS or pause.host:
            remove(tx, pause, "Resumed by hand.")
        else:
            pause.model = None  # the user may have moved to another
    probe_now(tx)
    _wake_the_waiting(tx)


def remove(db: Session, pause: Pause, why: str) -> None:
    db.delete(pause)
    _record_end(db, pause.cause, why)
    _recover(db, pause.cause, why)


def probe_now(db: Session) -> None:
    for pause in current(db):
        if pause.cause.is_probed:
            pause.probe_at = utcnow()


def as_it_is_now(db: Session, seen: Pause) -> Pause | None:
    pause = db.get(Pause, (seen.cause, seen.scope, seen.subject, seen.host))
    return pause if pause and not pause.lifted_at else None


def lift(tx: Transaction, seen: Pause, why: str) -> None:
    if pause := as_it_is_now(tx, seen):
        pause.lifted_at = utcnow()
        _record_end(tx, pause.cause, f"A pause has ended: {why}")
        if not pause.relapsed:  # a probe has been wrong before, so wait and see
            _recover(tx, pause.cause, why)
        _wake_the_waiting(tx)


def long_lifted(db: Session) -> list[Pause]:
    return list(db.scalars(select(Pause).where(Pause.lifted_at < utcnow() - RELAPSE_WITHIN)))


def forget_lifted(db: Session) -> None:
    for pause in long_lifted(db):
        db.delete(pause)
        _recover(db, pause.cause, "the agents are working again.")


def is_over(pause: Pause, now: datetime) -> bool:
    return pause.until is not None and now >= pause.until + AFTER_RESET


def _wake_the_waiting(tx: Transaction) -> None:
    for wakeup in (Wakeup.REVIEW_PAUSES, Wakeup.DISPATCH, Wakeup.DELIVER):
        tx.wake(wakeup)


def _stands(db: Session, cause: Cause) -> bool:
    return any(pause.cause is cause for pause in current(db))


def _record_end(db: Session, cause: Cause, text: str) -> None:
    activity.record(db, "pause.lifted", text, cause=cause, others_stand=_stands(db, cause))


def _recover(db: Session, cause: Cause, why: str) -> None:
    if not _stands(db, cause):
        alerts.recovered(db, alert_key(cause), why)
