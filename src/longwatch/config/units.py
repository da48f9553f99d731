"""Values as people write them: durations, schedules, folders and files."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

from longwatch.clock import utcnow

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_NUMBER = r"\d+(?:\.\d+)?"
_PART = rf"({_NUMBER})\s*([a-z]+)\s*"
_LONGEST = timedelta(days=3650)


def parse_duration(value: object) -> timedelta:
    """Read "90s", "1h 30m" or a bare number of seconds."""
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError('must be a duration such as "30s", "10m" or "2h"')
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in parts)
    if seconds > _LONGEST.total_seconds():
        raise ValueError("must be under ten years")
    return timedelta(seconds=seconds)


def check_cron(cron: str) -> str:
    try:
        CronSim(cron, utcnow())
    except CronSimError as error:
        raise ValueError(
            f'must be a cron line such as "0 3 * * *" ({str(error).lower()})'
        ) from None
    return cron


def _positive(span: timedelta) -> timedelta:
    if not span:
        raise ValueError("must be longer than zero")
    return span


def _absolute(path: Path) -> Path:
    try:
        path = path.expanduser()
    except RuntimeError:
        raise ValueError("names a user who does not exist") from None
    if not path.is_absolute():
        raise ValueError('must be a full path, or start with "~/"')
    return path


def _no_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Count = Annotated[int, BeforeValidator(_no_switch)]
Delay = Annotated[timedelta, BeforeValidator(parse_duration)]
Duration = Annotated[Delay, AfterValidator(_positive)]
FullPath = Annotated[Path, AfterValidator(_absolute)]
