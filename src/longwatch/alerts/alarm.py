"""Tells the user of damage, or of a service that cannot start, with no disk, board or broker.

What has been told is kept in RAM-backed storage, so that a service which is started again and
again says it once.
"""

import contextlib
import logging
import time
from datetime import timedelta
from pathlib import Path

import msgspec
from sqlalchemy.exc import DBAPIError

from longwatch.alerts import damage, disks, record
from longwatch.alerts.damage import Damage
from longwatch.clock import doubled, spoken, uptime, utcnow
from longwatch.config.queues import Wakeup
from longwatch.errors import LongwatchError
from longwatch.host import files
from longwatch.remote import telegram
from longwatch.runtime import Runtime
from longwatch.scrub import scrub
from longwatch.store.alerts import Alert
from longwatch.store.board_faults import Fault

log = logging.getLogger(__name__)

# In seconds.
LOOK_EVERY = 3
AT_LEAST_EVERY = 60  # for the projects' disks, which may be remote and hang
SILENCE = 15  # of a task that beat sends every ten
LASTING = 5  # a moment's damage is not worth a message
PASSING = 45  # nor is a large import that holds the lock, or a server's restart
STEADY, LONGEST_STEADY = 5, 1800  # without damage, before it is over. Each relapse lengthens it
RELAPSE_WITHIN = 3600
RETRY = 60

NO_START = "start"
_MAY_PASS = (Fault.LOCKED, Fault.UNREACHABLE, Fault.OTHER, NO_START)


class Incident(msgspec.Struct):
    """Its times are uptimes, which are the same in every process and last as long as the notes."""

    kind: str
    text: str
    began: float
    seen: float  # last
    relapses: int = 0
    told: int = 0  # how many messages, reminders included
    told_at: float = 0
    told_kind: str = ""
    try_at: float = 0
    is_over: bool = False


class Incidents(msgspec.Struct):
    incidents: dict[str, Incident] = {}  # one for the disks, and one for the board
    no_start: Incident | None = None  # of a service, for a cause other than damage
    version: int = 1


def is_worth_a_look(runtime: Runtime, since_last: float) -> bool:
    """Cheap enough for the supervisor itself. A task that beat has sent vouches for the board."""
    try:
        ran_at = runtime.paths.last_run(Wakeup.SCHEDULE_JOBS.task).stat().st_mtime
    except OSError:
        return True
    return bool(
        since_last > AT_LEAST_EVERY
        or abs(time.time() - ran_at) > SILENCE
        or runtime.board.is_suspect
        or is_raised(runtime)
        or disks.full([*disks.own(runtime), *disks.of_agents(runtime)])
    )


def stops_all_work(runtime: Runtime) -> bool:
    found = standing(runtime)
    return any(one.is_of_the_board for one in found) or bool(found and disks.own_problem(runtime))


def is_raised(runtime: Runtime) -> bool:
    return bool(standing(runtime))


def standing(runtime: Runtime) -> list[Damage]:
    """As of the last look."""
    incidents = _load(runtime).incidents.values()
    return [Damage(one.kind, one.text) for one in incidents if not one.is_over]


def look(runtime: Runtime, *, at_once: bool = False) -> list[Damage]:
    """``at_once`` is for a caller that will not look again."""
    disks.are_transcripts_lost(runtime)
    found = damage.find(runtime)
    notes, now = _load(runtime), uptime()
    current = {"board" if one.is_of_the_board else damage.DISK: one for one in found}
    for name, one in current.items():
        notes.incidents[name] = _seen(notes.incidents.get(name), one, now)
    _save(runtime, notes)  # what could not be noted would be said again and again
    for name, incident in notes.incidents.items():
        if not incident.is_over and now >= incident.try_at:
            if name in current:
                _tell_if_due(runtime, incident, now, at_once=at_once)
            elif not found:
                _end_if_steady(runtime, name, incident, now)
    _save(runtime, notes)
    return found


def could_not_start(runtime: Runtime, why: str) -> None:
    """systemd tries again every few seconds, and a server that we need may only be slow to boot."""
    if is_raised(runtime):
        return  # which is told already
    notes, now = _load(runtime), uptime()
    found = Damage(NO_START, f"Longwatch cannot start, so no work goes on. {why}")
    notes.no_start = incident = _seen(notes.no_start, found, now)
    _save(runtime, notes)
    if now >= incident.try_at:
        _tell_if_due(runtime, incident, now, at_once=False)
        _save(runtime, notes)


def has_failed_to_start(runtime: Runtime) -> bool:
    return bool((incident := _load(runtime).no_start) and not incident.is_over)


def started(runtime: Runtime) -> None:
    notes = _load(runtime)
    if (incident := notes.no_start) and not incident.is_over:
        incident.is_over = True
        _save(runtime, notes)
        if incident.told:
            lasted = spoken(timedelta(seconds=uptime() - incident.began))
            _send(runtime, incident, f"Recovered after {lasted}: Longwatch has started.")


def message_due(incident: Incident, now: float, *, at_once: bool = False) -> str | None:
    lasted = now - incident.began
    if not incident.told:
        patience = PASSING if incident.kind in _MAY_PASS else LASTING
        is_due = lasted >= patience or (at_once and incident.kind not in _MAY_PASS)
        return incident.text if is_due else None
    if incident.kind != incident.told_kind and incident.kind in (Fault.LOST, Fault.CORRUPT):
        return incident.text  # waiting will no longer do
    gap = doubled(record.FIRST_REMINDER, incident.told - 1, most=record.LONGEST_SILENCE)
    if now - incident.told_at < gap.total_seconds():
        return None
    return f"Still so after {spoken(timedelta(seconds=lasted))}: {incident.text}"


def _seen(before: Incident | None, found: Damage, now: float) -> Incident:
    if before and not before.is_over:
        before.kind, before.text, before.seen = found.kind, found.text, now
        return before
    log.warning("%s", found.text)
    is_a_relapse = before and now - before.seen < RELAPSE_WITHIN
    relapses = before.relapses + bool(before.told) if before and is_a_relapse else 0
    return Incident(found.kind, found.text, now, now, relapses)


def _tell_if_due(runtime: Runtime, incident: Incident, now: float, *, at_once: bool) -> None:
    if (text := message_due(incident, now, at_once=at_once)) and _send(runtime, incident, text):
        incident.told, incident.told_at, incident.told_kind = incident.told + 1, now, incident.kind


def _end_if_steady(runtime: Runtime, name: str, incident: Incident, now: float) -> None:
    if now - incident.seen < min(STEADY * 4**incident.relapses, LONGEST_STEADY):
        return
    what = "the disk has room again" if name == damage.DISK else "the board works again"
    text = f"Recovered after {spoken(timedelta(seconds=incident.seen - incident.began))}: {what}."
    if not incident.told and incident.try_at:  # Telegram was down as well
        text += f"\n\nThis was wrong: {incident.text}"
    if incident.told or incident.try_at:
        if not _send(runtime, incident, text):
            return
        _put_on_record(runtime, name, incident, now)
    log.warning("%s", text.partition("\n")[0])
    incident.is_over = True


def _send(runtime: Runtime, incident: Incident, text: str) -> bool:
    try:
        if chat := runtime.telegram:
            chat.send(f"Longwatch on {runtime.host}\n{scrub(text)}")
    except telegram.NotSent as error:
        log.warning("An alert is kept for later. %s", error)
        incident.try_at = uptime() + (
            error.retry_after.total_seconds() if error.retry_after else RETRY
        )
        return False
    return True


def _put_on_record(runtime: Runtime, name: str, incident: Incident, now: float) -> None:
    """For `longwatch alerts` and the report."""
    began, ended = (
        utcnow() - timedelta(seconds=now - at) for at in (incident.began, incident.seen)
    )
    title, _, cause = incident.text.partition(". ")
    key = f"damage.{name}.{runtime.host}"
    runtime.board.close()  # its file may be another by now
    with contextlib.suppress(LongwatchError, DBAPIError), runtime.board.write() as tx:
        tx.add(
            Alert(
                key=key, title=f"{title.rstrip('.')}.", cause=cause, raised_at=began, ended_at=ended
            )
        )


def _file(runtime: Runtime, *, create: bool = False) -> Path:
    return runtime.paths.in_memory(create=create) / "damage.json"


def _load(runtime: Runtime) -> Incidents:
    try:
        notes = msgspec.json.decode(_file(runtime).read_bytes(), type=Incidents)
    except (OSError, msgspec.MsgspecError):
        return Incidents()
    every = filter(None, [*notes.incidents.values(), notes.no_start])
    is_of_this_boot = all(one.seen <= uptime() for one in every)
    return notes if is_of_this_boot else Incidents()


def _save(runtime: Runtime, notes: Incidents) -> None:
    if notes.incidents or notes.no_start:
        files.write(_file(runtime, create=True), msgspec.json.encode(notes).decode())
