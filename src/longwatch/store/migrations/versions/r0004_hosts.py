"""Leases, logs that other hosts can read, and indexes for a large board."""

import sqlalchemy as sa
from alembic import op

from longwatch.store.migrations import only_where

revision = "0004"
down_revision = "0003"

MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("runs", sa.Column("lease_until", MOMENT))
    op.create_index("open_runs", "runs", ["id"], **only_where("ended_at IS NULL"))
    op.create_index("tickets_by_state", "tickets", ["state", "id"])
    op.add_column("hosts", sa.Column("seen_until", MOMENT))
    op.create_table(
        "log_pieces",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("end", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name="fk_log_pieces_run_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "file", "end", name="pk_log_pieces"),
    )
