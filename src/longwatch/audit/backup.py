"""Backups of all that cannot be made again, and restoring one."""

import contextlib
import shutil
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select, update

from longwatch.alerts import record as alerts
from longwatch.clock import utcnow
from longwatch.errors import BadInput, Unavailable
from longwatch.host import locks
from longwatch.host.files import Json
from longwatch.recall import indexing
from longwatch.recall.memory import folder as memory
from longwatch.recall.memory import projects
from longwatch.runtime import Runtime
from longwatch.store import activity, archive
from longwatch.store.activity import Activity
from longwatch.store.board import REVISION
from longwatch.store.runs import Run
from longwatch.store.snapshot import snapshot

FAILING = "backup.failing"
WORTH_KEEPING = timedelta(hours=1)  # a board that is younger gets no daily backup
_INDEX = "sessions.sqlite3"


def make(runtime: Runtime, path: Path | None = None, *, kind: str = "by-hand") -> Path:
    path = path or runtime.backups
    if path == runtime.backups or path.is_dir():
        path /= f"{kind}-{utcnow():%Y-%m-%d-%H%M%S.%f}"[:-3] + ".tar.gz"
    if path.exists():
        raise BadInput(f"{path} exists; name a new file, or a folder.")
    remembering = list(map(str, projects.enabled(runtime)))
    extras = _files(runtime) | _memories(runtime, remembering)
    with archive.writing(path, extras, memories=remembering) as folder:
        runtime.board.copy_into(folder)
        if (index := indexing.sessions(runtime).path).exists():
            snapshot(index, folder / _INDEX)
    return path


def daily(runtime: Runtime) -> None:
    keep = runtime.settings.backup.keep
    with runtime.board.read() as db:
        oldest = db.scalar(select(Activity.at).order_by(Activity.id).limit(1)) or utcnow()
    with locks.if_free(runtime.paths.live / "backup.lock") as ours:
        has_todays = any(runtime.backups.glob(f"daily-{utcnow():%Y-%m-%d}-*.tar.gz"))
        if not ours or not keep or has_todays or utcnow() - oldest < WORTH_KEEPING:
            return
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


def restore(runtime: Runtime, path: Path) -> Json:
    """The board and the index are replaced. Other files come back only where they are missing."""
    with archive.reading(path, runtime.paths.data) as (folder, manifest):
        if archive.revision_of(folder) > REVISION:
            raise BadInput(f"{path} was made by a newer Longwatch; upgrade.")
        before = _keep_what_is_there(runtime)
        runtime.board.replace_from(folder)
        if (folder / _INDEX).exists():
            _replace_index(runtime, folder / _INDEX)
        places = _files(runtime) | _memories(runtime, manifest.get("memories", []))
        brought = [
            str(target)
            for name, place in places.items()
            for source, target in _pairs(folder / name, place)
            if _bring_back(source, target)
        ]
    with runtime.board.write() as db:
        if not runtime.is_shared:  # or nobody would ever close those of the machine it came from
            db.execute(update(Run).filter_by(ended_at=None).values(host=runtime.host))
        activity.record(db, "restored", f"The backup of {manifest['made_at']} was restored.")
    return {"made_at": manifest["made_at"], "before": before and str(before), "files": brought}


def _keep_what_is_there(runtime: Runtime) -> Path | None:
    file = runtime.board.file
    if file and not file.exists():
        return None
    with contextlib.suppress(Unavailable):
        runtime.board.is_current()  # one from a newer version is refused untouched
    try:
        return make(runtime, kind="before-restore")
    except Exception as error:
        if not file or isinstance(error, OSError) or not runtime.explain(error):
            raise
    runtime.board.close()  # it is damaged, which is why they are here
    aside = f".damaged-{utcnow():%Y-%m-%d-%H%M%S}"
    for part in file.parent.glob(f"{file.name}-journal"):
        part.rename(f"{file}{aside}-journal")
    return file.rename(f"{file}{aside}")


def _replace_index(runtime: Runtime, source: Path) -> None:
    (target := indexing.sessions(runtime).path).parent.mkdir(exist_ok=True)
    with locks.holding(indexing.lock(runtime)):
        for ending in ("-wal", "-shm", ""):
            if (part := Path(f"{target}{ending}")).exists():
                part.replace(f"{target}.before-restore{ending}")
        shutil.move(source, target)


def _files(runtime: Runtime) -> dict[str, Path]:
    paths = runtime.paths
    own = {name: paths.data / name for name in ("handoffs", "memories.json", "secret")}
    beside = {name: paths.config_dir / name for name in ("config.toml", "telegram-token")}
    return own | beside | {"jobs": runtime.jobs_dir}


def _memories(runtime: Runtime, folders: list[str]) -> dict[str, Path]:
    """Of the projects that are here. Making one's folder would stand in the way of its clone."""
    here = (runtime.workdir.resolve(), *filter(Path.is_dir, map(Path, folders)))
    found = enumerate(map(Path, folders))
    return {f"memory-{n}": project / memory.PLACE for n, project in found if project in here}


def _pairs(source: Path, target: Path) -> list[tuple[Path, Path]]:
    found = [file for file in (source, *sorted(source.rglob("*"))) if file.is_file()]
    if found and target.match(memory.PLACE):
        memory.create(target.parents[1])
    return [(file, target / file.relative_to(source)) for file in found]


def _bring_back(source: Path, target: Path) -> bool:
    if target.exists():
        return False
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.move(source, target)
    return True
