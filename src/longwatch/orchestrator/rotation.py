"""Asks for a rotation when its time has come: once per slot, whatever the clocks do."""

from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim

from longwatch.clock import utcnow
from longwatch.orchestrator import resets
from longwatch.remote.broker import PANE
from longwatch.runtime import Runtime
from longwatch.store.resets import Kind
from longwatch.store.schedule import Slot

SLOT = "rotation"


def next_after(cron: str, moment: datetime, zone: tzinfo) -> datetime:
    never = datetime.max.replace(tzinfo=UTC)
    slots = (slot.astimezone(UTC) for slot in CronSim(cron, moment.astimezone(zone)))
    # In the hour that is repeated, the library can offer that hour's first pass again.
    return next((slot for slot in slots if slot > moment), never)


def request_if_due(runtime: Runtime, now: datetime | None = None) -> None:
    context, now = runtime.settings.context, now or utcnow()
    if not context.rotate or not runtime.settings.orchestrator.enabled:
        return

    def is_due(slot: Slot | None) -> bool:
        # From the last firing and not from due_at, so that a changed setting counts at once.
        return bool(
            slot
            and slot.fired_at
            and next_after(context.rotate, slot.fired_at, runtime.zone) <= now
        )

    with runtime.board.read() as db:
        slot = db.get(Slot, SLOT)
    # One that fired in the far future did so by a wrong clock.
    if slot and slot.fired_at and slot.fired_at < now + timedelta(days=1) and not is_due(slot):
        return
    with runtime.board.write() as db:
        # The slot and its request commit together, so it is neither lost nor fired twice.
        if is_due(db.get(Slot, SLOT)):
            resets.ask(
                db, Kind.ROTATE, "it was time for the regular rotation", wait=context.max_defer
            )
        db.merge(
            Slot(name=SLOT, fired_at=now, due_at=next_after(context.rotate, now, runtime.zone))
        )
    runtime.broker.wake("orchestrator.watchdog", PANE)
