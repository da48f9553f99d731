"""Backups of all that cannot be made again."""

from datetime import timedelta
from pathlib import Path

from sqlalchemy import select

from longwatch.alerts import record as alerts
from longwatch.clock import utcnow
from longwatch.errors import BadInput
from longwatch.host import locks
from longwatch.recall import indexing
from longwatch.recall.memory import folder as memory
from longwatch.recall.memory import projects
from longwatch.runtime import Runtime
from longwatch.store import archive
from longwatch.store.activity import Activity
from longwatch.store.snapshot import snapshot

FAILING = "backup.failing"
WORTH_KEEPING = timedelta(hours=1)  # a board that is younger gets no daily backup
INDEX = "sessions.sqlite3"


def make(
    runtime: Runtime, path: Path | None = None, *, kind: str = "by-hand", with_index: bool = True
) -> Path:
    path = path or runtime.backups
    if path == runtime.backups or path.is_dir():
        path /= f"{kind}-{utcnow():%Y-%m-%d-%H%M%S.%f}"[:-3] + ".tar.gz"
    if path.exists():
        raise BadInput(f"{path} exists; name a new file, or a folder.")
    remembering = list(map(str, projects.enabled(runtime)))
    extras = places(runtime, remembering)
    with archive.writing(path, extras, memories=remembering) as folder:
        runtime.board.copy_into(folder)
        if with_index and (index := indexing.sessions(runtime).path).exists():
            snapshot(index, folder / INDEX)
    return path


def daily(runtime: Runtime) -> None:
    keep = runtime.settings.backup.keep
    with runtime.board.read() as db:
        oldest = db.scalar(select(Activity.at).order_by(Activity.id).limit(1)) or utcnow()
    with locks.if_free(runtime.paths.live / "backup.lock") as ours:
        has_todays = any(runtime.backups.glob(f"daily-{utcnow():%Y-%m-%d}-*.tar.gz"))
        if not ours or not keep or has_todays or utcnow() - oldest < WORTH_KEEPING:
            return
        archive.remove_leftovers(runtime.backups, runtime.paths.data)
        try:
            make(runtime, kind="daily")
        except Exception as error:  # whatever it is, nobody must believe that they have a backup
            cause = runtime.explain(error)
            with runtime.board.write() as db:
                alerts.fault(db, FAILING, "The daily backup fails.", cause or repr(error))
            if not cause:
                raise
            return
        for old in sorted(runtime.backups.glob("daily-*.tar.gz"))[:-keep]:
            old.unlink()
    with runtime.board.write() as db:
        alerts.recovered(db, FAILING, "the daily backup was made.")


def places(runtime: Runtime, remembering: list[str]) -> dict[str, Path]:
    """Where each of a backup's files and folders belongs."""
    paths = runtime.paths
    own = {name: paths.data / name for name in ("handoffs", "memories.json", "secret")}
    beside = {name: paths.config_dir / name for name in ("config.toml", "telegram-token")}
    return own | beside | {"jobs": runtime.jobs_dir} | _memories(runtime, remembering)


def _memories(runtime: Runtime, folders: list[str]) -> dict[str, Path]:
    """Of the projects that are here. Making one's folder would stand in the way of its clone."""
    here = (runtime.workdir.resolve(), *filter(Path.is_dir, map(Path, folders)))
    found = enumerate(map(Path, folders))
    return {f"memory-{n}": project / memory.PLACE for n, project in found if project in here}
