"""Lays a series out for the plot's template, in percent from its top left."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

Series = Sequence[tuple[datetime, int]]
PausedPeriod = tuple[str, datetime, datetime]

_COLUMNS = 300
_THINNEST = 0.5  # of a pause, so that a short one can be seen
_SHORTEST = timedelta(minutes=1)


@dataclass(frozen=True)
class Plot:
    points: str
    levels: list[tuple[str, float]]
    marks: list[tuple[str, datetime, float]]
    pauses: list[tuple[str, float, float]]  # each cause, its left edge and its width
    start: datetime


def lay_out(
    series: Series,
    *,
    now: datetime,
    top: int,
    levels: Mapping[str, int],
    worst: Callable[[Iterable[int]], int],
    marks: Iterable[tuple[str, datetime]] = (),
    pauses: Iterable[PausedPeriod] = (),
) -> Plot | None:
    """Where readings crowd, the ``worst`` stands for them, so that no spike is smoothed away."""
    if not series:
        return None
    start = min(series[0][0], now - _SHORTEST)
    top = max(1, top, *levels.values(), *(value for _, value in series))

    def x(moment: datetime) -> float:
        return round(min(1, max(0, (moment - start) / (now - start))) * 100, 2)

    def y(value: int) -> float:
        return round(100 - 100 * value / top, 2)

    columns: dict[float, list[int]] = {}
    for moment, value in series:
        columns.setdefault(round(x(moment) * _COLUMNS / 100) * 100 / _COLUMNS, []).append(value)
    points, held = [(min(columns), 100.0)], 100.0
    for place, values in columns.items():  # in steps: a reading holds until the next
        points += [(place, held), (place, y(worst(values))), (place, held := y(values[-1]))]
    points += [(100, held), (100, 100)]
    return Plot(
        " ".join(f"{across:.2f},{down}" for across, down in points),
        [(name, y(value)) for name, value in levels.items()],
        [(name, moment, x(moment)) for name, moment in marks if moment >= start],
        [
            (cause, min(x(began), 100 - _THINNEST), max(round(x(ended) - x(began), 2), _THINNEST))
            for cause, began, ended in pauses
            if ended >= start
        ],
        start,
    )
