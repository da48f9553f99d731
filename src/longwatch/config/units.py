"""Values as people write them: durations, sizes, paths and URLs."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_NUMBER = r"\d{1,30}(?:\.\d+)?"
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


def parse_size(value: object) -> int:
    """Read "500MiB", "1.5 GB" or a bare number of bytes."""
    found = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not found:
        raise ValueError('must be a size such as "500MiB" or "1GiB"')
    power = " kmgt".index(found[2] or " ")
    binary = found[3] or not found[0].endswith("b")  # "1G" is a GiB, as it is to systemd
    return int(round(float(found[1]) * (1024 if binary else 1000) ** power, 0))


def spoken_size(size: float) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.0f} MiB"


def _web_address(url: str) -> str:
    if not re.match(r"https?://[^/\s]+\S*$", url):
        raise ValueError("must start with http:// or https://")
    return url


def _positive(span: timedelta) -> timedelta:
    if not span:
        raise ValueError("must be longer than zero")
    return span


def _has_its_unit(value: object) -> object:
    text = str(value).strip()
    if re.fullmatch(_NUMBER, text) and float(text):
        raise ValueError(f'needs its unit, such as "{text}d", "{text}h" or "{text}m"')
    return value


def _a_day_or_more(span: timedelta) -> timedelta:
    if span < timedelta(days=1):
        raise ValueError('must be "1d" or more, since what is older is deleted')
    return span


def _absolute(path: Path) -> Path:
    try:
        path = path.expanduser()
    except RuntimeError:
        raise ValueError("names a user who does not exist") from None
    if not path.is_absolute():
        raise ValueError('must be a full path, or start with "~/"')
    return path


def typed_spaces(command: str) -> str:
    """A web page can give a non-breaking space, which a shell takes for part of a word."""
    if "\u00a0" in re.sub(r"'[^']*'|\"[^\"]*\"", "", command):
        raise ValueError("has a non-breaking space (U+00A0); type an ordinary one")
    return command


def no_switch(value: object) -> object:
    """Pydantic would take true for 1."""
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Count = Annotated[int, BeforeValidator(no_switch)]
Delay = Annotated[timedelta, BeforeValidator(parse_duration)]
Duration = Annotated[Delay, AfterValidator(_positive)]
# Where 7, meant as days or minutes and read as seconds, would destroy something.
DelayWithUnit = Annotated[Delay, BeforeValidator(_has_its_unit)]
DurationWithUnit = Annotated[Duration, BeforeValidator(_has_its_unit)]
Retention = Annotated[DelayWithUnit, AfterValidator(_a_day_or_more)]
FullPath = Annotated[Path, AfterValidator(_absolute)]
ShellCommand = Annotated[str, AfterValidator(typed_spaces)]
Size = Annotated[int, BeforeValidator(parse_size)]
Url = Annotated[str, AfterValidator(_web_address)]
