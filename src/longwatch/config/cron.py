"""Cron lines, read in a time zone. As in Debian's cron, a fixed time that the clocks skip or
repeat still comes once."""

from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

from longwatch.clock import utcnow

NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def check(line: str) -> str:
    line = _NAMED.get(line.strip().lower(), " ".join(line.split()))
    try:
        if len(line.split()) != 5:  # the library would take a sixth for seconds
            raise CronSimError("it needs five fields")
        CronSim(line, utcnow())
    except CronSimError as error:
        raise ValueError(
            f'must be a cron line such as "0 3 * * *" ({str(error).lower()})'
        ) from None
    return line


def next_after(line: str, moment: datetime, zone: tzinfo) -> datetime:
    slots = (slot.astimezone(UTC) for slot in CronSim(line, moment.astimezone(zone)))
    # In the hour that is repeated, the library can offer that hour's first pass again.
    return next((slot for slot in slots if slot > moment), NEVER)
