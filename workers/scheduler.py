"""Beat's scheduler. Its state is on the board, so two beats fire each slot once between them."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any

from celery.beat import Scheduler
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from longwatch import runtime
from longwatch.beat_schedule import ON_EVERY_HOST
from longwatch.clock import utcnow
from longwatch.errors import LongwatchError
from longwatch.remote.broker import on_host
from longwatch.runs import leases
from longwatch.runtime import Runtime
from longwatch.store.board import Board
from longwatch.store.schedule import Slot

log = logging.getLogger(__name__)


def next_slot(now: datetime, seconds: int) -> datetime:
    """Slots are multiples of the period, so that entries fall together and share one write."""
    return datetime.fromtimestamp((now.timestamp() // seconds + 1) * seconds, UTC)


def claim_due(board: Board, periods: dict[str, int], now: datetime) -> list[str]:
    """Advance the entries that are due, and return their names. Missed slots count as one."""
    with board.read() as db:
        if not _due(db, periods, now):
            return []
    with board.write() as db:
        names = _due(db, periods, now)
        for name in names:
            db.merge(Slot(name=name, due_at=next_slot(now, periods[name]), fired_at=now))
        return names


def _due(db: Session, periods: dict[str, int], now: datetime) -> list[str]:
    due_at = {slot.name: slot.due_at for slot in db.scalars(select(Slot))}
    # A slot further off than two periods means that the clock was set back.
    return [
        name
        for name, seconds in periods.items()
        if not now < due_at.get(name, now) <= now + timedelta(seconds=2 * seconds)
    ]


def _queues(current: Runtime, task: Any) -> list[str]:
    if not current.is_shared or task.name not in ON_EVERY_HOST:
        return [task.queue]
    with current.board.read() as db:
        return [on_host(task.queue, host) for host in leases.living_hosts(db)]


class BoardScheduler(Scheduler):
    def setup_schedule(self) -> None:
        self.merge_inplace(self.app.conf.beat_schedule)

    def tick(self, *_: Any, **__: Any) -> float:
        current, entries = runtime.current(), self.app.conf.beat_schedule
        periods = {name: entry["schedule"] for name, entry in entries.items()}
        current.paths.heartbeat("beat").touch()
        try:
            for name in claim_due(current.board, periods, utcnow()):
                task: Any = self.app.tasks[entries[name]["task"]]
                for queue in _queues(current, task):
                    current.broker.wake(task.name, queue, entries[name]["options"]["expires"])
        except (DBAPIError, LongwatchError) as error:
            log.warning("Beat cannot use the board: %s", getattr(error, "orig", error))
        now = utcnow()
        return min((next_slot(now, period) - now).total_seconds() for period in periods.values())
