"""Brings a backup back, and keeps what it replaces."""

import contextlib
import shutil
from pathlib import Path

from sqlalchemy import update

from longwatch.audit import backup
from longwatch.clock import utcnow
from longwatch.errors import BadInput, LongwatchError, Unavailable
from longwatch.host import locks
from longwatch.host.files import Json
from longwatch.recall import indexing
from longwatch.recall.memory import folder as memory
from longwatch.runs import leases
from longwatch.runtime import Runtime
from longwatch.store import activity, archive
from longwatch.store.board import REVISION
from longwatch.store.runs import Run


def restore(runtime: Runtime, path: Path) -> Json:
    """The board and the index are replaced. Other files come back only where they are missing."""
    paths = runtime.paths
    with contextlib.ExitStack() as held:
        if not held.enter_context(locks.if_free(paths.live / "supervisor.lock")):
            raise LongwatchError("Longwatch is running; stop it and its agents with `down --all`.")
        folder, manifest = held.enter_context(archive.reading(path, paths.data))
        if archive.revision_of(folder) > REVISION:
            raise BadInput(f"{path} was made by a newer Longwatch; upgrade.")
        # The settings first, since they say where the board and the jobs belong.
        if brought := _bring_back(folder / "config.toml", paths.config):
            runtime = Runtime.at(paths)
        before = _replace_board(runtime, folder, manifest["made_at"])
        if (folder / backup.INDEX).exists():
            _replace_index(runtime, folder / backup.INDEX)
        for name, place in backup.places(runtime, manifest.get("memories", [])).items():
            brought += _bring_back(folder / name, place)
    return {"made_at": manifest["made_at"], "before": before and str(before), "files": brought}


def _replace_board(runtime: Runtime, folder: Path, made_at: str) -> Path | None:
    if runtime.is_shared:
        with runtime.board.read() as db:
            if others := set(leases.living_hosts(db)) - {runtime.host}:
                raise LongwatchError(f"Stop the workers on {', '.join(sorted(others))} first.")
    before = _keep_what_is_there(runtime)
    runtime.board.replace_from(folder)
    with runtime.board.write() as db:
        # Or a new ticket would walk into the worktree of one that the backup does not know.
        left = (found.name.removeprefix("ticket-") for found in runtime.paths.worktrees.glob("*"))
        archive.count_on(
            db.connection(), "tickets", max(map(int, filter(str.isdigit, left)), default=0)
        )
        if not runtime.is_shared:  # or nobody would ever close those of the machine it came from
            db.execute(update(Run).filter_by(ended_at=None).values(host=runtime.host))
        activity.record(db, "restored", f"The backup of {made_at} was restored.")
    return before


def _keep_what_is_there(runtime: Runtime) -> Path | None:
    file = runtime.board.file
    if file and not file.exists():
        return None
    with contextlib.suppress(Unavailable):
        runtime.board.is_current()  # one from a newer version is refused untouched
    with contextlib.suppress(Exception):  # a damaged index is set aside later
        return backup.make(runtime, kind="before-restore")
    try:
        return backup.make(runtime, kind="before-restore", with_index=False)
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


def _bring_back(source: Path, target: Path) -> list[str]:
    """A file, or all in a folder. Returns those that were missing."""
    found = [file for file in (source, *sorted(source.rglob("*"))) if file.is_file()]
    if found and target.match(memory.PLACE):
        memory.create(target.parents[1])
    brought = []
    for file in found:
        if not (place := target / file.relative_to(source)).exists():
            place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            brought.append(str(shutil.move(file, place)))
    return brought
