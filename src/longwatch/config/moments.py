"""Moments as people write them: a date, or an age such as 7d."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from longwatch.clock import utcnow
from longwatch.config.units import parse_duration
from longwatch.errors import BadInput


def parse(text: str, zone: tzinfo, *, ends: bool = False) -> datetime:
    """With ``ends``, a bare date stands for the end of its day."""
    try:
        if re.fullmatch(r"[\d.\s]+[a-z][\w.\s]*", text := text.strip()):
            return utcnow() - parse_duration(text)
        moment = datetime.fromisoformat(text)
        if ends and len(text) <= len("2026-01-31"):
            moment += timedelta(days=1)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{text!r} is not a time; write a date such as 2026-01-31, or an age such as 7d."
        ) from None
