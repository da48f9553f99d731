"""A backup: a tar file with the board's rows, at any revision and from either database."""

import base64
import itertools
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    Date,
    DateTime,
    LargeBinary,
    MetaData,
    Table,
    func,
    select,
)

from longwatch.clock import rfc3339, utcnow
from longwatch.errors import BadInput
from longwatch.host import files
from longwatch.host.files import Json
from longwatch.store import engines

VERSION = 1
MANIFEST, ROWS, INDEX = "manifest.json", "board.jsonl", "sessions.sqlite3"
_BATCH = 500


@contextmanager
def writing(path: Path, extras: Mapping[str, Path], **notes: object) -> Iterator[Path]:
    """Yields a folder to fill. The archive appears whole, or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as scratch:
        (folder := Path(scratch, "contents")).mkdir()
        yield folder
        made = {"version": VERSION, "made_at": rfc3339(utcnow()), **notes}
        files.write_json(folder / MANIFEST, made)
        (draft := Path(scratch, "archive")).touch(mode=0o600)
        with draft.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1, dereference=True) as tar:
                for name, source in ({p.name: p for p in folder.iterdir()} | dict(extras)).items():
                    _pack(tar, source, name, above=frozenset())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def reading(path: Path, scratch: Path) -> Iterator[tuple[Path, Json]]:
    """Yields its contents, unpacked and checked, and its manifest."""
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".restore-") as folder:
        try:
            with tarfile.open(path, "r:gz") as tar:
                for member in tar:
                    _unpack(tar, member, Path(folder))
                while tar.fileobj and tar.fileobj.read(1 << 20):
                    pass  # to the end, where gzip checks its sum
        except FileNotFoundError:
            raise BadInput(f"There is no file {path}; `longwatch backup` makes one.") from None
        except Exception as error:  # tar, gzip and zlib each have their own
            raise BadInput(f"{path} cannot be read as a backup ({error}); try another.") from None
        manifest = files.read_json(Path(folder, MANIFEST))
        if not manifest or not Path(folder, ROWS).exists():
            raise BadInput(f"{path} is not a backup of Longwatch's; try another.")
        if manifest["version"] > VERSION:
            raise BadInput(f"{path} was made by a newer Longwatch; upgrade.")
        yield Path(folder), manifest


def remove_leftovers(*folders: Path) -> None:
    """Of a backup or a restore that was killed."""
    for found in (found for folder in folders for found in folder.glob(".*")):
        is_ours = found.name.startswith((".draft-", ".restore-"))
        with suppress(FileNotFoundError):  # another installation has just finished its backup
            if is_ours and time.time() - found.lstat().st_mtime > 86400:
                shutil.rmtree(found, ignore_errors=True)


def dump(connection: Connection, folder: Path) -> None:
    """By the schema that is there, which need not be this version's."""
    tables = _tables(connection)
    revision = connection.scalar(select(tables.pop("alembic_version")))
    with (folder / ROWS).open("w") as file:
        print(json.dumps(revision), file=file)
        for name, table in tables.items():
            rows = connection.execute(select(table).execution_options(yield_per=_BATCH))
            for row in rows.mappings():
                print(json.dumps([name, dict(row)], default=_as_text), file=file)


def revision_of(folder: Path) -> str:
    with (folder / ROWS).open() as file:
        return str(json.loads(file.readline()))


def load(connection: Connection, folder: Path) -> None:
    """Replaces Longwatch's tables, within the caller's transaction, and upgrades them."""
    from longwatch.store import migrations  # Alembic, which no role should carry

    engines.tolerate_silence(connection)
    old = _tables(connection)
    given = {
        name: connection.scalar(select(func.max(old[name].c.id))) or 0
        for name in old.keys() & {"tickets", "messages"}
    }
    for table in reversed(old.values()):
        table.drop(connection)
    migrations.upgrade(connection, revision_of(folder))
    tables = _tables(connection)
    for name in tables.keys() - {"alembic_version"}:  # the migrations give some a first row
        connection.execute(tables[name].delete())
    with (folder / ROWS).open() as file:
        rows = map(json.loads, itertools.islice(file, 1, None))
        for name, group in itertools.groupby(rows, key=lambda row: row[0]):
            table = tables[name]
            values = ({k: _value(table.c[k], v) for k, v in row.items()} for _, row in group)
            while batch := list(itertools.islice(values, _BATCH)):
                connection.execute(table.insert(), batch)
            if connection.dialect.name == "postgresql" and "id" in table.c:
                counter = func.pg_get_serial_sequence(name, "id")
                connection.execute(select(func.setval(counter, func.max(table.c.id))))
    migrations.upgrade(connection)
    for name, last in given.items():  # callers may still hold these ids
        count_on(connection, name, last)


def count_on(connection: Connection, table: str, last: int) -> None:
    """Have a table's next id be above this one."""
    if connection.dialect.name == "postgresql":
        counter = func.pg_get_serial_sequence(table, "id")
        if last > (connection.scalar(select(func.pg_sequence_last_value(counter))) or 0):
            connection.execute(select(func.setval(counter, last)))
        return
    run = connection.exec_driver_sql
    if last > (run("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).scalar() or 0):
        run("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        run("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last))


def _tables(connection: Connection) -> dict[str, Table]:
    """Ours alone, since the database may hold others. Parents come first."""
    from longwatch.store.tables import metadata

    found = MetaData()
    found.reflect(connection, only=lambda name, _: name in {*metadata.tables, "alembic_version"})
    return {table.name: table for table in found.sorted_tables}


def _pack(tar: tarfile.TarFile, source: Path, name: str, *, above: frozenset[Path]) -> None:
    """Links are followed. One that leads nowhere, as an editor's lock does, has nothing to save."""
    with suppress(FileNotFoundError):  # it was deleted just now
        if source.is_file():
            tar.add(source, name)
        elif source.is_dir() and (real := source.resolve()) not in above:
            for inner in sorted(source.iterdir()):
                _pack(tar, inner, f"{name}/{inner.name}", above=above | {real})


def _unpack(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    target = folder / member.name
    if member.isfile() and target.resolve().is_relative_to(folder.resolve()):
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        tar.makefile(member, str(target))
        target.chmod(member.mode & 0o700 | 0o600)


def _as_text(value: date | bytes) -> str:
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)).isoformat()
    return value.isoformat() if isinstance(value, date) else base64.b64encode(value).decode()


def _value(column: Column[Any], stored: Any) -> object:
    if stored is None:
        return None
    if isinstance(column.type, DateTime):
        return datetime.fromisoformat(stored)
    if isinstance(column.type, Date):
        return date.fromisoformat(stored)
    return base64.b64decode(stored) if isinstance(column.type, LargeBinary) else stored
