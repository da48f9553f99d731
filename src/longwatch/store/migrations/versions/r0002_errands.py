"""Errands, as a third kind of work that a run can belong to."""

import sqlalchemy as sa
from alembic import op

from longwatch.store.migrations import only_where

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "errands",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("closed_at", MOMENT),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.Column("answer", sa.JSON(), nullable=False),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("prompt", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_errands"),
        sqlite_autoincrement=True,
    )
    op.create_index("open_errands", "errands", ["kind", "id"], **only_where("closed_at IS NULL"))
    with op.batch_alter_table("runs", table_kwargs={"sqlite_autoincrement": True}) as runs:
        runs.add_column(sa.Column("errand_id", sa.Integer()))
        runs.create_foreign_key("fk_runs_errand_id", "errands", ["errand_id"], ["id"])
        runs.drop_constraint("one_owner", type_="check")
        runs.create_check_constraint(
            "one_owner",
            "CAST(ticket_id IS NOT NULL AS INTEGER) + CAST(job_run_id IS NOT NULL AS INTEGER) "
            "+ CAST(errand_id IS NOT NULL AS INTEGER) = 1",
        )
    op.create_index("runs_of_an_errand", "runs", ["errand_id"])
    op.create_index("runs_of_a_session", "runs", ["session_id"])
