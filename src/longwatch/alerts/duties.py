"""One duty's failure is its own: it is logged, the others go on, and if it lasts it is an alert.

A failing duty has a file, so that a failure of the board itself shows too.
"""

import contextlib
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import msgspec

from longwatch.alerts import alarm, damage
from longwatch.alerts import record as alerts
from longwatch.clock import utcnow
from longwatch.host import files
from longwatch.runtime import Runtime
from longwatch.scrub import scrub
from longwatch.store import ageing

log = logging.getLogger(__name__)

LASTING = timedelta(minutes=1)
FORGOTTEN = timedelta(hours=3)  # by then it is no longer tried, as for a run that is gone
LONGEST_NAME = 200  # of a file. A duty may be named for a folder or a URL


class DutyFailure(msgspec.Struct, frozen=True):
    duty: str
    error: str
    since: datetime
    last: datetime


@dataclass
class Attempt:
    problem: str | None = None  # once the block has ended


@contextlib.contextmanager
def watched(runtime: Runtime, duty: str) -> Iterator[None]:
    """Keeps track of its failures, and lets them through."""
    try:
        yield
    except Exception as error:
        _note_failure(runtime, duty, error)
        raise
    note_success(runtime, duty)


def note_success(runtime: Runtime, duty: str) -> None:
    if _file(runtime, duty).exists():
        _clear(runtime, duty)


@contextlib.contextmanager
def isolated(
    runtime: Runtime, duty: str, *, but: tuple[type[Exception], ...] = ()
) -> Iterator[Attempt]:
    """``but`` are the errors that concern more than this duty."""
    is_known, attempt = _file(runtime, duty).exists(), Attempt()
    try:
        yield attempt
    except but:
        raise
    except Exception as error:
        sentence = runtime.explain(error)
        attempt.problem = scrub(sentence or repr(error))
        if not is_known:  # or the log would fill with it
            log.error("%s failed: %s", duty, sentence or repr(error), exc_info=not sentence)
        _note_failure(runtime, duty, error)
    else:
        if is_known:
            _clear(runtime, duty)


def failing(runtime: Runtime) -> list[DutyFailure]:
    """Those that have failed more than once in a row."""
    found = map(_read, sorted(runtime.paths.faults.glob("[!.]*")))
    return [fault for fault in found if fault and fault.last > fault.since]


def forget_old(runtime: Runtime) -> None:
    with runtime.board.read() as db:
        cutoff = ageing.cutoff(db, FORGOTTEN)  # nothing is tried while the machine is off
    for fault in filter(None, map(_read, runtime.paths.faults.glob("[!.]*"))):
        if fault.last < cutoff:
            _clear(runtime, fault.duty, "is no longer tried")


def _note_failure(runtime: Runtime, duty: str, error: Exception) -> None:
    file, now = _file(runtime, duty), utcnow()
    known, said = _read(file), scrub((runtime.explain(error) or repr(error))[:500])
    fault = DutyFailure(duty, said, min(known.since, now) if known else now, now)
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        files.write(file, msgspec.json.encode(fault).decode())
    if now - fault.since >= LASTING and not (
        alarm.is_raised(runtime) and damage.explains(runtime, error)
    ):
        with contextlib.suppress(Exception), runtime.board.write() as db:  # it may be the board
            title = f"Longwatch keeps failing at {duty}."
            alerts.fault(db, _key(runtime, duty), title, f"{said}\n`longwatch logs` has more.")


def _clear(runtime: Runtime, duty: str, how: str = "works again") -> None:
    with contextlib.suppress(Exception):  # the file stays, so that the next success tries again
        with runtime.board.write() as db:
            alerts.recovered(db, _key(runtime, duty), f"{duty} {how}.")
        _file(runtime, duty).unlink()


def _key(runtime: Runtime, duty: str) -> str:
    return f"duty.{runtime.host}.{duty}"


def _file(runtime: Runtime, duty: str) -> Path:
    name = quote(duty, safe="", errors="replace")
    if len(name) > LONGEST_NAME:
        name = hashlib.sha256(name.encode()).hexdigest()
    return runtime.paths.faults / name


def _read(file: Path) -> DutyFailure | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=DutyFailure)
    except (OSError, msgspec.MsgspecError):
        return None
