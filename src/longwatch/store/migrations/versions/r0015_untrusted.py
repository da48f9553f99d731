"""Tickets whose text is an outsider's."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column(
        "tickets", sa.Column("untrusted", sa.Boolean(), nullable=False, server_default=sa.false())
    )
