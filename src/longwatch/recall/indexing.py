"""One pass over all that is indexed: transcripts, vaults and memory. One runs at a time."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from longwatch.errors import LongwatchError
from longwatch.host import locks
from longwatch.recall import sources
from longwatch.recall.memory import learning, projects
from longwatch.recall.progress import IndexProgress
from longwatch.recall.sessions import erasing, forgotten, ingest, owners, upgrading
from longwatch.recall.vaults import ingest as notes
from longwatch.runtime import Runtime
from longwatch.store.index_file import Damaged, IndexFile
from longwatch.store.sessions_index import FORMAT


def sessions(runtime: Runtime) -> IndexFile:
    path = runtime.paths.indexes / "sessions.sqlite3"
    return IndexFile(path, FORMAT, upgrading.upgrade, lock(runtime))


@contextmanager
def writing(runtime: Runtime) -> Iterator[sqlite3.Connection]:
    with locks.holding(lock(runtime)), sessions(runtime).write() as db:
        yield db


def lock(runtime: Runtime) -> Path:
    return runtime.paths.shared / "index.lock"


def watcher_lock(runtime: Runtime) -> Path:
    return runtime.paths.shared / "index-watcher.lock"


def run(
    runtime: Runtime,
    progress: IndexProgress,
    *,
    only: Sequence[str] | None = None,
    rebuild: bool = False,
) -> IndexProgress:
    """``only`` names the transcripts that a watcher saw change."""
    with locks.holding(lock(runtime)):
        progress.begin()
        with apart(progress.problems), _noting_damage(progress), sessions(runtime).write() as db:
            erasing.remove(db, left_out := forgotten.ledger(runtime).read())
            if rebuild:
                ingest.start_over(db)
            roots = sources.transcript_roots(runtime)
            changed = ingest.survey(db, roots) if only is None else ingest.look_at(db, only)
            ingest.read(db, changed, progress, left_out)
            # Whether a prompt was a person's depends on whose session it is.
            if owners.find(runtime, db) and not progress.unfinished:
                for project in projects.present(runtime):
                    with apart(progress.problems):
                        learning.update(runtime, db, project, progress)
        if only is None:
            _update_vaults(runtime, progress, rebuild=rebuild)
    return progress


def catch_up(runtime: Runtime, progress: IndexProgress) -> IndexProgress:
    """Before a question is answered, unless a watcher is seeing to it."""
    if locks.is_held(watcher_lock(runtime)):
        return progress
    while locks.is_held(lock(runtime)):  # half an index would give a wrong answer
        if progress.is_out_of_time():
            return progress
        time.sleep(0.05)
    return run(runtime, progress)


def _update_vaults(runtime: Runtime, progress: IndexProgress, *, rebuild: bool) -> None:
    for vault in (vaults := sources.vaults(runtime)):
        with apart(progress.problems):
            _update(runtime, vault, progress, rebuild=rebuild)
    for index in sources.unused_indexes(runtime, vaults):
        with suppress(LongwatchError):  # nobody asks it, so its damage is no fault
            index.bring_up_to_date()


def _update(
    runtime: Runtime, vault: sources.Vault, progress: IndexProgress, *, rebuild: bool
) -> None:
    try:
        notes.update(vault, progress, rebuild=rebuild)
    except Damaged:
        if vault.index.path.parent != runtime.paths.indexes:
            raise  # it may be a file of the user's that was named by mistake
        vault.index.path.unlink()
        notes.update(vault, progress, rebuild=False)


@contextmanager
def _noting_damage(progress: IndexProgress) -> Iterator[None]:
    try:
        yield
    except Damaged:
        progress.met_damage = True
        raise


@contextmanager
def apart(problems: list[str]) -> Iterator[None]:
    """One part's trouble is noted, and does not hold up the others."""
    try:
        yield
    except LongwatchError as error:
        problems.append(str(error))
    except OSError as error:
        problems.append(f"Cannot use {error.filename}: {error.strerror}.")
