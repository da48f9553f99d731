"""The report: what has happened since the last one, from rows alone."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, case, func, or_, select
from sqlalchemy.orm import Session

from longwatch.access.callers import Caller, Right
from longwatch.alerts import duties, keys, notes
from longwatch.alerts import record as alerts
from longwatch.clock import SKEW, rfc3339, utcnow
from longwatch.config import moments
from longwatch.errors import BadInput
from longwatch.jobs import history
from longwatch.overview import needs
from longwatch.overview.views import (
    CorrectionView,
    IncidentView,
    JobTotalsView,
    NeedView,
    NotificationView,
    ReportView,
)
from longwatch.recall.memory import facts, projects
from longwatch.recall.memory.folder import Memory
from longwatch.runs import pause_history, pauses, spending
from longwatch.runtime import Runtime
from longwatch.store.activity import Activity
from longwatch.store.alerts import Alert
from longwatch.store.jobs import JobRun, JobState
from longwatch.store.pauses import Cause
from longwatch.store.schedule import Slot
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import endings, lookup, waiting

SLOT = "report"  # its ``fired_at`` is the mark: where the last report that was sent ended
DAY = timedelta(days=1)
_IS_DONE, _HAS_FAILED = Ticket.state == TicketState.DONE, Ticket.state == TicketState.FAILED
_PART = case(
    (_IS_DONE & Ticket.landed_commit.is_not(None), "landed"),
    (needs.TO_LAND, "to_land"),
    (_IS_DONE, "done"),
    (_HAS_FAILED & Ticket.dismissed, "dismissed"),
    (_HAS_FAILED, "failed"),
)


def mark(db: Session) -> datetime:
    """Until a report has been sent, each covers a day. So it does after a clock that was ahead."""
    slot, now = db.get(Slot, SLOT), utcnow()
    return slot.fired_at if slot and slot.fired_at and slot.fired_at < now + SKEW else now - DAY


def start(runtime: Runtime, when: str | None) -> datetime | None:
    """From a date, or an age such as 12h."""
    return moments.parse(when, runtime.zone) if when else None


def is_recent(view: ReportView) -> bool:
    span = datetime.fromisoformat(view["until"]) - datetime.fromisoformat(view["since"])
    return span < DAY / 2


def of_the_night(runtime: Runtime, *, caller: Caller) -> ReportView:
    with runtime.board.read() as db:
        since = _start_of_the_night(db)
    return build(runtime, since, caller=caller)


def at_a_glance(
    runtime: Runtime, standing: list[NeedView], most: int, *, caller: Caller
) -> tuple[ReportView, dict[str, int]]:
    """The night with only the latest tickets of each part, and how many each part leaves out.

    It is for a page that refreshes, which should not read a busy night whole each time.
    """
    caller.require(Right.SEE_ALL, "read the report")
    with runtime.board.read() as db:
        since, until, parts = _start_of_the_night(db), utcnow(), defaultdict[str, list[int]](list)
        ended = select(_PART, Ticket.id).where(_ended(since, until), _IS_DONE | _HAS_FAILED)
        for part, number in db.execute(ended.order_by(Ticket.finished_at, Ticket.id)):
            parts[part].append(number)
        latest = Ticket.id.in_([number for ids in parts.values() for number in ids[-most:]])
        view = _between(runtime, db, since, until, latest, standing, caller=caller)
    return view, {part: len(ids[:-most]) for part, ids in parts.items()}


def _start_of_the_night(db: Session) -> datetime:
    """At least a day ago, so that the night is still there after the morning's report has gone."""
    return min(mark(db), utcnow() - DAY)


def build(
    runtime: Runtime,
    since: datetime | None = None,
    until: datetime | None = None,
    *,
    caller: Caller,
) -> ReportView:
    """It moves no mark."""
    caller.require(Right.SEE_ALL, "read the report")
    if since and since > utcnow():
        raise BadInput("The report would begin in the future; give an earlier time.")
    with runtime.board.read() as db:
        since, until = since or mark(db), until or utcnow()
        tickets, standing = _ended(since, until), needs.standing(db)
        return _between(runtime, db, since, until, tickets, standing, caller=caller)


def _ended(since: datetime, until: datetime) -> ColumnElement[bool]:
    return (Ticket.finished_at > since) & (Ticket.finished_at <= until)


def _between(
    runtime: Runtime,
    db: Session,
    since: datetime,
    until: datetime,
    tickets: ColumnElement[bool],
    standing: list[NeedView],
    *,
    caller: Caller,
) -> ReportView:
    ended = db.scalars(select(Ticket).where(tickets).order_by(Ticket.finished_at, Ticket.id))
    views = [lookup.as_json(ticket) for ticket in ended]
    done = [view for view in views if view["state"] == TicketState.DONE]
    counts = lookup.counts(db, caller=caller)
    may_recall = caller.may(Right.RECALL_ALL)
    return {
        "since": rfc3339(since),
        "until": rfc3339(until),
        "needs_you": standing,
        "landed": [view for view in done if view["landed"]],
        "done": [view for view in done if not view["landed"]],
        "to_land": needs.of_tickets(db, tickets & needs.TO_LAND),
        "failed": [view for view in views if view["state"] == TicketState.FAILED],
        "waiting": {
            "running": counts[TicketState.RUNNING],
            "queued": counts[TicketState.QUEUED],
            "why": waiting.of_the_next(runtime, db),
        },
        "jobs": list(_jobs(db, since, until)),
        "incidents": _incidents(db, since, until, but={need["key"] for need in standing}),
        "notes": [] if runtime.telegram else _notes(db, since, until),
        "corrections": list(_corrections(runtime, since)) if may_recall else [],
        "cost_usd": spending.between(db, since, until),
    }


def _jobs(db: Session, since: datetime, until: datetime) -> Iterator[JobTotalsView]:
    totals = (
        select(
            JobRun.job,
            func.count().filter(JobRun.state == JobState.DONE),
            func.count().filter(JobRun.state == JobState.FAILED),
            func.max(JobRun.id),
        )
        .where(JobRun.finished_at > since, JobRun.finished_at <= until)
        .where(JobRun.state.in_(history.JUDGED))
    )
    for job, done, failed, last_id in db.execute(totals.group_by(JobRun.job).order_by(JobRun.job)):
        last = db.get_one(JobRun, last_id)
        yield {
            "job": job,
            "done": done,
            "failed": failed,
            "last_state": last.state.value,
            "said": last.reason or last.summary,
        }


def _incidents(
    db: Session, since: datetime, until: datetime, *, but: set[str]
) -> list[IncidentView]:
    """One for each thing that went wrong, however often. Jobs and tickets have their own lists."""
    overlaps = (Alert.raised_at <= until) & or_(Alert.ended_at.is_(None), Alert.ended_at > since)
    elsewhere = (keys.JOB_FAILING, pauses.alert_key(Cause.OUTAGE), endings.OUTCOME)
    found: list[IncidentView] = [
        {
            "text": alert.title,
            "count": alert.count,
            "at": rfc3339(alert.raised_at),
            "ended_at": rfc3339(alert.ended_at),
        }
        for alert in db.scalars(select(Alert).where(overlaps))
        if not alert.key.startswith(elsewhere) and alerts.need_key(alert) not in but
        if alert.raised_at > since or not alert.dismissed
    ]
    merged: dict[str, IncidentView] = {}
    for one in sorted([*found, *_outages(db, since, until)], key=lambda one: one["at"]):
        if (first := merged.setdefault(one["text"], one)) is not one:
            first["count"], first["ended_at"] = first["count"] + one["count"], one["ended_at"]
    return list(merged.values())


def _outages(db: Session, since: datetime, until: datetime) -> Iterator[IncidentView]:
    """A short one raises no alert."""
    text = "Work was paused, since something that it needs was down."
    for cause, began, ended in pause_history.between(db, since, until):
        if cause == Cause.OUTAGE:
            yield {"text": text, "count": 1, "at": rfc3339(began), "ended_at": rfc3339(ended)}


def _notes(db: Session, since: datetime, until: datetime) -> list[NotificationView]:
    written = select(Activity).filter_by(kind=notes.KIND).order_by(Activity.id)
    found = db.scalars(written.where(Activity.at > since, Activity.at <= until))
    return [{"text": note.text, "at": rfc3339(note.at)} for note in found]


def _corrections(runtime: Runtime, since: datetime) -> Iterator[CorrectionView]:
    """Those that agents are now told, and that no person has looked at. A fact has only a day."""
    first_day = since.astimezone(UTC).date().isoformat()
    for project in projects.enabled(runtime):
        with duties.isolated(runtime, f"reporting on the memory of {project}"):
            for fact in Memory(project).current(facts.CORRECTION):
                if fact.is_standing and not fact.is_a_persons and (fact.added or "") >= first_day:
                    yield {"id": fact.id, "project": str(project), "text": fact.text}
