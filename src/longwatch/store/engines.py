"""How each database is connected to, so that on both the writers go one at a time."""

import contextlib
import sqlite3
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from longwatch.errors import BadInput

PATIENCE = 30  # seconds to wait for another writer
WRITE_LOCK = 0x4C57
# Frees the locks of a writer that has frozen, or that was cut off.
LIMIT_SILENCE = f"SET LOCAL idle_in_transaction_session_timeout = '{PATIENCE}s'"


def parse_url(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise BadInput("database_url is not a URL; write postgresql://user@host/name.") from None
    return parsed if parsed.drivername == "sqlite" else parsed.set(drivername="postgresql+psycopg")


def create(url: URL) -> Engine:
    return _sqlite(url) if url.drivername == "sqlite" else _postgresql(url)


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": PATIENCE}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(driver: Any, _: object) -> None:
        driver.isolation_level = None  # we say BEGIN ourselves
        driver.execute("PRAGMA foreign_keys = ON")
        # Not WAL: before SQLite 3.51.3 it has a corruption race between writing processes.
        driver.execute("PRAGMA journal_mode = TRUNCATE")
        driver.execute("PRAGMA synchronous = FULL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    @event.listens_for(engine, "close")
    def unlock(driver: Any, _: object) -> None:
        # One that is dropped after an error keeps its lock for as long as its cursor lives.
        with contextlib.suppress(sqlite3.Error):
            driver.rollback()

    return engine


def _postgresql(url: URL) -> Engine:
    try:
        # Without the last four, a call to a server that was cut off waits a quarter of an hour.
        limits = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
        limits |= {"keepalives_interval": 2, "keepalives_count": 3}
        # Behind PgBouncer, a prepared statement would stay on a connection that others get next.
        options = {**limits, "prepare_threshold": None}
        engine = create_engine(url, pool_pre_ping=True, connect_args=options)
    except ImportError:
        raise BadInput(
            "database_url names PostgreSQL; install Longwatch with its `postgres` extra."
        ) from None

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if connection.get_execution_options().get("writes"):
            connection.exec_driver_sql(
                f"{LIMIT_SILENCE}; SELECT pg_advisory_xact_lock({WRITE_LOCK})"
            )

    return engine


def tolerate_silence(connection: Connection) -> None:
    """For a transaction that waits on an archive, which can take longer than the limit."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
