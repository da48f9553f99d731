"""The board's schema history. Revisions are numbered, so that a later one sorts later."""

from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, text


def configure(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection, revision: str = "head") -> None:
    command.upgrade(configure(connection), revision)


def only_where(condition: str) -> dict[str, Any]:
    """Arguments that make an index partial."""
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}
