"""Backups of all that cannot be made again."""

import re
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select

from longwatch.alerts import record as alerts
from longwatch.clock import utcnow
from longwatch.errors import BadInput
from longwatch.host import locks
from longwatch.recall import background, indexing
from longwatch.recall.memory import copies, layout, projects
from longwatch.recall.sessions import forgotten
from longwatch.runtime import Runtime
from longwatch.store import archive, tokens
from longwatch.store.activity import Activity
from longwatch.store.index_file import Damaged
from longwatch.store.snapshot import snapshot

FAILING = "backup.failing"
WORTH_KEEPING = timedelta(hours=1)  # a board that is younger gets no daily backup
LEDGERS = (forgotten.NAME, tokens.REVOKED)
_UNMARKED = re.compile(r"daily-\d{4}-\d\d-\d\d-[\d.]+\.tar\.gz")


def make(
    runtime: Runtime, path: Path | None = None, *, kind: str = "by-hand", with_index: bool = True
) -> Path:
    path = path or runtime.backups
    if path == runtime.backups or path.is_dir():
        moment = f"{utcnow():%Y-%m-%d-%H%M%S.%f}"[:-3]
        path /= f"{kind}-{moment}-{runtime.installation}.tar.gz"
    if path.exists():
        raise BadInput(f"{path} exists; name a new file, or a folder.")
    here, remembering = projects.enabled(runtime), projects.remembered(runtime)
    extras = places(runtime) | {n: runtime.paths.data / n for n in (projects.LIST, *LEDGERS)}
    extras |= {f"memory-{remembering.index(project)}": layout.in_use(project) for project in here}
    with archive.writing(path, extras, memories=list(map(str, remembering))) as folder:
        runtime.board.copy_into(folder)
        for number, project in enumerate(remembering):
            if project not in here and (copy := copies.load(runtime, project)):
                (pages := folder / f"memory-{number}").mkdir()
                layout.write(pages, copy.texts, as_read={})
        if with_index and (index := indexing.sessions(runtime)).path.exists():
            index.check()
            with index.read():  # which masks an older one again
                snapshot(index.path, folder / archive.INDEX)
    return path


def daily(runtime: Runtime) -> None:
    if not (keep := runtime.settings.backup.keep):
        with runtime.board.write() as db:
            alerts.recovered(db, FAILING, "the daily backup is turned off.")
        return
    with runtime.board.read() as db:
        oldest = db.scalar(select(Activity.at).order_by(Activity.id).limit(1)) or utcnow()
    with locks.if_free(runtime.paths.live / "backup.lock") as ours:
        if not ours or abs(utcnow() - oldest) < WORTH_KEEPING:
            return
        if any(made.name.startswith(f"daily-{utcnow():%F}-") for made in _dailies(runtime)):
            return
        archive.remove_leftovers(runtime.backups, runtime.paths.data, runtime.paths.indexes)
        try:
            _make_daily(runtime)
        except Exception as error:  # whatever it is, nobody must believe that they have a backup
            cause = runtime.explain(error)
            with runtime.board.write() as db:
                alerts.fault(db, FAILING, "The daily backup fails.", cause or repr(error))
            if not cause:
                raise
            return
        for old in _dailies(runtime)[:-keep]:
            old.unlink()
    with runtime.board.write() as db:
        alerts.recovered(db, FAILING, "the daily backup was made.")


def places(runtime: Runtime) -> dict[str, Path]:
    """Where each of a backup's plain files and folders belongs."""
    paths = runtime.paths
    own = {name: paths.data / name for name in ("handoffs", "secret")}
    beside = {name: paths.config_dir / name for name in ("config.toml", "telegram-token")}
    return own | beside | {"jobs": runtime.jobs_dir}


def _make_daily(runtime: Runtime) -> None:
    """An index that cannot be repaired is left out, and the backups that have a whole one stay."""
    try:
        background.repair(runtime)
        make(runtime, kind="daily")
    except Damaged as error:
        make(runtime, kind="daily", with_index=False)
        raise Damaged(f"It was made without the sessions index. {error}") from None


def _dailies(runtime: Runtime) -> list[Path]:
    """This installation's, the oldest first. Those of a clock that was ahead count as oldest."""
    found = list(runtime.backups.glob(f"daily-*-{runtime.installation}.tar.gz"))
    if not runtime.settings.backup.dir:  # in its own folder, so are those that name none
        found += (p for p in runtime.backups.glob("daily-*") if _UNMARKED.fullmatch(p.name))
    tomorrow = f"daily-{utcnow() + timedelta(days=1):%F}"
    return sorted(found, key=lambda path: (path.name < tomorrow, path.name))
