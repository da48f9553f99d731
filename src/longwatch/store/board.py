"""The board: its transactions, its upgrade, and whether it is whole."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, event, inspect, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from longwatch.clock import utcnow
from longwatch.errors import LongwatchError
from longwatch.host import files
from longwatch.store import board_faults, engines
from longwatch.store.board_faults import BoardFault, Fault
from longwatch.store.snapshot import snapshot
from longwatch.store.transaction import Transaction

REVISION = "0015"  # named here so that opening a current board need not import Alembic
LARGEST_ID = 2**31 - 1


class Board:
    def __init__(
        self,
        url: str | None,
        default: Path,
        backups: Path,
        wake: Callable[[str, str], object] | None = None,
        before_upgrade: Callable[[], object] = lambda: None,
        marks: Path | None = None,
    ) -> None:
        """``marks`` is the folder in which to note that the board exists, or seems corrupt."""
        self._backups, self._wake = backups, wake
        self._before_upgrade = before_upgrade
        address = engines.parse_url(url) if url else URL.create("sqlite", database=str(default))
        self._engine = engines.create(address)
        self._writer = self._engine.execution_options(writes=True)
        self._current = False
        # SQLite's waiters sleep and try again, so threads that queue here get in sooner.
        self._turn = threading.RLock()
        # By the URL, since naming another board is no loss of this one.
        which = f"-{hashlib.sha256(os.fsencode(str(self))).hexdigest()[:8]}" if url else ""
        self._existed = marks and marks / f"had-board{which}"
        self._suspect = marks and marks / f"suspect-board{which}"
        if self.file:
            event.listen(self._engine, "do_connect", self._create_file)
            event.listen(self._engine, "handle_error", self._note_error)

    def __str__(self) -> str:
        url = self._engine.url
        return str(url.database if url.drivername == "sqlite" else url.set(query={}))

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Keep it short: on SQLite a reader holds up the writer."""
        self.open()
        with Session(self._engine, expire_on_commit=False) as db:
            yield db

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Writers go one at a time on both databases, so what one has read stays true."""
        self.open()
        with self._turn, Transaction(self._writer) as tx, tx.begin():
            yield tx
        if self._wake:
            for task, queue in tx.wakeups:
                self._wake(task, queue)

    @contextmanager
    def write_over(self) -> Iterator[Transaction]:
        """For a restore. A lost board is made anew within it, and so stays lost if that fails."""
        from longwatch.store import migrations

        self.close()
        if self.file and not self.file.exists():
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.file.touch(mode=0o600)
        with self._turn, Transaction(self._writer) as tx, tx.begin():
            engines.tolerate_silence(tx.connection())
            migrations.upgrade(tx.connection())
            yield tx
        self._current = False
        self.open()

    @contextmanager
    def write_out_of_turn(self) -> Iterator[Session]:
        """On PostgreSQL, for a host's own rows. It does not queue behind the other writers."""
        with self.read() as db, db.begin():
            db.execute(text(engines.LIMIT_SILENCE))
            yield db

    def open(self) -> None:
        """Create or upgrade the schema if need be."""
        if self._current:
            return
        if not self.is_current():
            from longwatch.store import archive, migrations

            with self._explained(), self._writer.begin() as connection:
                engines.tolerate_silence(connection)
                if (old := _revision(connection)) not in (None, REVISION):
                    self._before_upgrade()
                    name = f"before-upgrade-{old}-{utcnow():%Y-%m-%d-%H%M%S}.tar.gz"
                    with archive.writing(self._backups / name, {}) as folder:
                        archive.dump(connection, folder)
                migrations.upgrade(connection)
        if not self.has_existed:
            _mark(self._existed)
        self._current = True

    def probe(self) -> None:
        """Raise a BoardFault, and soon, unless it would take a write. Nothing is changed."""
        if not (self._current or self.has_existed):
            return
        if not self.file:
            with self._explained(), self._engine.connect() as db:
                db.execute(text(f"SET LOCAL lock_timeout = '{board_faults.PATIENCE}s'"))
                db.execute(text(f"SELECT pg_advisory_xact_lock({engines.WRITE_LOCK})"))
                db.execute(text("DELETE FROM alembic_version WHERE false"))
            return
        before = files.changed_at(self.file)
        try:
            self._probe_file(self.file, thorough=self.is_suspect)
        except BoardFault as error:
            is_only_busy = error.fault is Fault.LOCKED and files.changed_at(self.file) != before
            if not is_only_busy:
                raise

    def check(self) -> None:
        """Raise if any page of it is corrupt. Writers wait meanwhile."""
        if self.file:
            self._probe_file(self.file, thorough=True)

    @property
    def has_existed(self) -> bool:
        return bool(self._existed and self._existed.exists())

    @property
    def is_suspect(self) -> bool:
        """Some query has met a corrupt page, which a probe alone would not."""
        return bool(self._suspect and self._suspect.exists())

    def copy_into(self, folder: Path) -> None:
        """As it stood at one moment, without holding up its writers."""
        from longwatch.store import archive

        self.open()
        if not self.file:
            with self._engine.execution_options(isolation_level="REPEATABLE READ").begin() as db:
                archive.dump(db, folder)
            return
        self._refuse_if_deleted()
        taken = snapshot(self.file, folder / "snapshot")
        with self._explained(), closing(sqlite3.connect(taken)) as whole:
            self._check_pages(whole)  # or good backups would make way for bad ones
        copy = engines.create(URL.create("sqlite", database=str(taken)))
        with copy.begin() as db:
            archive.dump(db, folder)
        copy.dispose()
        for leftover in folder.glob("snapshot*"):
            leftover.unlink()

    @property
    def file(self) -> Path | None:
        url = self._engine.url
        return Path(url.database or "") if url.drivername == "sqlite" else None

    def is_current(self) -> bool:
        has_existed = self.has_existed  # first, since another process may be creating it
        with self._explained(), self._engine.connect() as connection:
            found = _revision(connection)
        if has_existed and not found:
            raise self._lost("empty")
        if found and found > REVISION:
            raise LongwatchError(
                f"The board at {self} was written by a newer Longwatch (schema {found}); upgrade."
            )
        return found == REVISION

    def close(self) -> None:
        """Drop every connection, as one must before a fork."""
        self._engine.dispose()

    def fault_of(self, error: DBAPIError | sqlite3.Error) -> BoardFault:
        original = error.orig if isinstance(error, DBAPIError) else error
        fault, cause = board_faults.of(original), str(original).strip().partition("\n")[0]
        if fault is Fault.LOST:
            return self._lost("missing" if self.file and not self.file.exists() else "empty")
        return BoardFault(fault, board_faults.in_words(fault, cause, self, self._backups))

    def explain(self, error: DBAPIError) -> str:
        return str(self.fault_of(error))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            if (found := self.fault_of(error)).fault is Fault.CORRUPT:
                _mark(self._suspect)
            raise found from None

    def _probe_file(self, file: Path, *, thorough: bool) -> None:
        self._refuse_if_deleted()
        uri, wait = f"{file.absolute().as_uri()}?mode=rw", board_faults.PATIENCE
        with self._explained(), closing(sqlite3.connect(uri, timeout=wait, uri=True)) as db:
            db.execute("PRAGMA journal_mode = TRUNCATE")
            db.execute("SELECT * FROM alembic_version").fetchall()
            if thorough:
                self._check_pages(db)
            db.execute("BEGIN EXCLUSIVE")  # which a reader that never ends holds up too
            db.execute("PRAGMA user_version = 0")
            db.rollback()
        if thorough and self._suspect:
            self._suspect.unlink(missing_ok=True)

    def _check_pages(self, db: sqlite3.Connection) -> None:
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            _mark(self._suspect)
            said = board_faults.in_words(
                Fault.CORRUPT, verdict.splitlines()[-1], self, self._backups
            )
            raise BoardFault(Fault.CORRUPT, said)

    def _create_file(self, *_: object) -> None:
        """SQLite would make it for all to read, and also in the place of one that was lost."""
        self._refuse_if_deleted()
        if self.file and self.file.parent.is_dir() and not self.file.exists():
            self.file.touch(mode=0o600)

    def _refuse_if_deleted(self) -> None:
        if self.file and (self._current or self.has_existed) and not self.file.exists():
            raise self._lost("missing")

    def _note_error(self, context: ExceptionContext) -> None:
        fault = board_faults.of(context.original_exception)
        if fault is Fault.CORRUPT:
            _mark(self._suspect)
        # A connection stays with the file, and the rights, that it found when it was opened.
        if fault in (Fault.LOST, Fault.CORRUPT, Fault.READ_ONLY):
            context.is_disconnect = True

    def _lost(self, how: str) -> BoardFault:
        return BoardFault(
            Fault.LOST,
            f"The board at {self} is {how}, though this installation had one. Put it back, or "
            f"{board_faults.RESTORE} from {self._backups}. To start with an empty board instead, "
            f"delete {self._existed}.",
        )


def _mark(file: Path | None) -> None:
    if file:
        with suppress(OSError):  # the disk may be full, and the board must still be read
            file.touch(mode=0o600)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found
