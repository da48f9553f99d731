"""Brings a backup back, keeps what it replaces, and leaves the work paused."""

import contextlib
import shutil
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from sqlalchemy import update
from sqlalchemy.orm import Session

from longwatch.alerts import record as alerts
from longwatch.audit import backup, restore_changes
from longwatch.audit.restore_changes import RestoredChangeView, WorkSnapshot
from longwatch.audit.restore_tokens import Tokens
from longwatch.clock import utcnow
from longwatch.errors import BadInput, LongwatchError
from longwatch.host import locks
from longwatch.host.processes import Process
from longwatch.orchestrator.process.state import ProcessState, RestartState
from longwatch.recall import indexing
from longwatch.recall.memory import copies, feed, layout, merging, projects
from longwatch.recall.sessions import erasing, forgotten
from longwatch.recall.sessions import merging as sessions
from longwatch.remote.views import JsonView
from longwatch.runs import leases, pauses
from longwatch.runtime import Runtime
from longwatch.store import activity, archive, tokens
from longwatch.store.board import REVISION
from longwatch.store.board_faults import BoardFault, Fault
from longwatch.store.index_file import Damaged
from longwatch.store.ledger import Ledger
from longwatch.store.pauses import Cause, Scope
from longwatch.store.runs import Run


class RestoreView(JsonView):
    made_at: str
    before: str | None  # the backup of what was replaced
    paused: bool
    changes: list[RestoredChangeView]
    revoked_tokens: list[str]
    files: list[str]
    sessions: int
    facts: dict[str, int]
    problems: list[str]


def restore(runtime: Runtime, path: Path) -> RestoreView:
    """The board is replaced. Sessions, facts and files come back where they are missing."""
    paths = runtime.paths
    with contextlib.ExitStack() as held:
        if not held.enter_context(locks.if_free(paths.live / "supervisor.lock")):
            raise LongwatchError("Longwatch is running; stop it and its agents with `down --all`.")
        folder, manifest = held.enter_context(archive.reading(path, paths.data))
        if archive.revision_of(folder) > REVISION:
            raise BadInput(f"{path} was made by a newer Longwatch; upgrade.")
        done = _Done(folder)
        # The settings first, since they say where the board and the jobs belong.
        done.bring_back(folder / "config.toml", paths.config)
        if done.files:
            runtime = Runtime.at(paths)
        _refuse_if_others_work(runtime)
        before = _keep_what_is_there(runtime)
        for name in backup.LEDGERS:
            Ledger(paths.data / name).add(Ledger(folder / name).read())
        changes, revoked = _replace_board(runtime, folder, manifest["made_at"])
        for name, destination in backup.places(runtime).items():
            done.bring_back(folder / name, destination)
        done.merge_index(runtime)
        done.merge_memories(runtime, manifest.get("memories", []))
    return {
        "made_at": manifest["made_at"],
        "before": str(before) if before else None,
        "paused": True,
        "changes": changes,
        "revoked_tokens": revoked,
        "files": done.files,
        "sessions": done.sessions,
        "facts": done.facts,
        "problems": done.problems,
    }


class _Done:
    """Beside the board. One part's trouble is listed, and keeps no other from coming back."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: list[str] = []
        self.sessions = 0
        self.facts: dict[str, int] = {}
        self.problems: list[str] = []

    def merge_index(self, runtime: Runtime) -> None:
        with indexing.apart(self.problems):
            self.sessions = _merge_index(runtime, self._folder / archive.INDEX)

    def bring_back(self, source: Path, target: Path) -> None:
        """A file, or all in a folder."""
        # Git deletes a branch's file when it packs it, and the old one would set the branch back.
        in_use = {at for at in source.rglob(".git") if (target / at.relative_to(source)).exists()}
        for file in filter(Path.is_file, (source, *sorted(source.rglob("*")))):
            if not in_use.isdisjoint(file.parents):
                continue
            with indexing.apart(self.problems):
                if not (destination := target / file.relative_to(source)).exists():
                    destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    destination.unlink(missing_ok=True)  # a link that leads nowhere
                    self.files.append(str(shutil.move(file, destination)))

    def merge_memories(self, runtime: Runtime, remembering: list[str]) -> None:
        if (self._folder / projects.LIST).exists():
            projects.merge_list(runtime, self._folder / projects.LIST)
        for number, project in enumerate(map(Path, remembering)):
            if not projects.is_off(runtime, project):
                with indexing.apart(self.problems):
                    self._merge_memory(runtime, project, self._folder / f"memory-{number}")

    def _merge_memory(self, runtime: Runtime, project: Path, source: Path) -> None:
        if not (pages := layout.read(source)):
            return
        with copies.locked(runtime):
            had = merging.fact_ids(copies.synced(runtime, project).texts)
            if new := merging.fact_ids(copies.synced(runtime, project, pages).texts) - had:
                self.facts[str(project)] = len(new)
        if project.is_dir():
            for name in (*pages, layout.IGNORE):
                (source / name).unlink(missing_ok=True)
            self.bring_back(source, layout.in_use(project))


def _refuse_if_others_work(runtime: Runtime) -> None:
    if runtime.is_shared and not _is_lost(runtime):
        with runtime.board.read() as db:
            if others := set(leases.living_hosts(db)) - {runtime.host}:
                raise LongwatchError(f"Stop the workers on {', '.join(sorted(others))} first.")


def _is_lost(runtime: Runtime) -> bool:
    try:
        runtime.board.is_current()  # one from a newer version is refused untouched
    except BoardFault as error:
        return error.fault is Fault.LOST
    return False


def _replace_board(
    runtime: Runtime, folder: Path, made_at: str
) -> tuple[list[RestoredChangeView], list[str]]:
    """In one transaction, so that no kill leaves it with a revoked token or without the pause."""
    with runtime.board.write_over() as db:
        work, tokens_before = WorkSnapshot.on(db), Tokens.on(db)
        db.expunge_all()
        archive.load(db.connection(), folder)
        changes = restore_changes.between(work, WorkSnapshot.on(db))
        revoked = tokens_before.carry_over(db, tokens.revoked(runtime.paths))
        # Or a new ticket would walk into the folders of one that the backup does not know.
        folders = (*runtime.paths.worktrees.glob("*"), *runtime.paths.artifacts.glob("*"))
        left = (found.name.removeprefix("ticket-") for found in folders)
        archive.count_on(
            db.connection(), "tickets", max(map(int, filter(str.isdigit, left)), default=0)
        )
        if not runtime.is_shared:  # or nobody would ever close those of the machine it came from
            db.execute(update(Run).filter_by(ended_at=None).values(host=runtime.host))
        if not Process.if_alive((orchestrator := ProcessState.of(db)).process):
            orchestrator.end(utcnow())  # it ran when the backup was made, and its end is no news
            RestartState.of(db).stop_on_purpose()
        _end_old_faults(db, datetime.fromisoformat(made_at))
        activity.record(db, "restored", f"The backup of {made_at} was restored.", changes=changes)
        why = "a backup was restored. Look it over, then run `longwatch resume`."
        pauses.until_resumed(db, Cause.RESTORE, Scope.EVERYTHING, why)
    return changes, revoked


def _end_old_faults(db: Session, made_at: datetime) -> None:
    """Or they would be reminded of as still so. One that is gets raised again by its check."""
    for fault in alerts.open_faults(db):
        if fault.remind_at and not fault.key.startswith(pauses.ALERT):  # a pause comes back too
            alerts.close(fault)
            fault.ended_at = made_at


def _keep_what_is_there(runtime: Runtime) -> Path | None:
    file = runtime.board.file
    if (file and not file.exists()) or _is_lost(runtime):
        return None
    try:
        # The index is only added to, or set aside if it is damaged.
        return backup.make(runtime, kind="before-restore", with_index=False)
    except Exception as error:
        is_whole = isinstance(error, BoardFault) and error.fault is not Fault.CORRUPT
        if not file or is_whole or isinstance(error, OSError) or not runtime.explain(error):
            raise
    runtime.board.close()  # it is damaged, which is why they are here
    suffix = f".damaged-{utcnow():%Y-%m-%d-%H%M%S}"
    for part in file.parent.glob(f"{file.name}-journal"):
        part.rename(f"{file}{suffix}-journal")
    return file.rename(f"{file}{suffix}")


def _merge_index(runtime: Runtime, source: Path) -> int:
    """Returns how many sessions came back."""
    if not source.exists():
        return 0
    index, left_out = indexing.sessions(runtime), forgotten.ledger(runtime).read()
    with locks.holding(indexing.lock(runtime)):
        replace(index, path=source).bring_up_to_date()
        try:
            index.check()
        except Damaged:
            for ending in ("-wal", "-shm", ""):
                if (part := Path(f"{index.path}{ending}")).exists():
                    part.replace(f"{index.path}.before-restore{ending}")
        with index.write() as db:
            erasing.remove(db, left_out)
            added = sessions.add_missing(db, source, left_out)
            feed.start_over(db, by=feed.ERASING)  # for the facts that are about to come back
    return added
