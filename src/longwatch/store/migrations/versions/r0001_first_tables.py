"""The first tables."""

import sqlalchemy as sa
from alembic import op

from longwatch.store.migrations import only_where

revision = "0001"
down_revision = None

MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "activity",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_activity"),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.Column("raised_at", MOMENT, nullable=False),
        sa.Column("ended_at", MOMENT),
        sa.Column("reminders", sa.Integer(), nullable=False),
        sa.Column("remind_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
    )
    op.create_index("alerts_by_key", "alerts", ["key", "raised_at"])
    op.create_index(
        "one_open_alert_per_key", "alerts", ["key"], unique=True, **only_where("ended_at IS NULL")
    )
    op.create_table(
        "callbacks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("try_at", MOMENT, nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_callbacks"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("purpose", sa.String(20), nullable=False),
        sa.Column("nonce", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("launch", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("enters", sa.Integer(), nullable=False),
        sa.Column("acted_at", MOMENT, nullable=False),
        sa.Column("heard", sa.Boolean(), nullable=False),
        sa.Column("cut_short", sa.Text()),
        sa.Column("to_blame", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
    )
    op.create_table(
        "heartbeats",
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("memory_available", sa.BigInteger(), nullable=False),
        sa.Column("memory_stall", sa.Double()),
        sa.Column("swap_used", sa.BigInteger(), nullable=False),
        sa.Column("disk_free", sa.BigInteger(), nullable=False),
        sa.Column("load", sa.Double(), nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("at", "host", name="pk_heartbeats"),
    )
    op.create_table(
        "hosts",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("held_by", sa.Text()),
        sa.Column("held_since", MOMENT),
        sa.Column("pressed_since", MOMENT),
        sa.Column("shed_at", MOMENT),
        sa.PrimaryKeyConstraint("name", name="pk_hosts"),
    )
    op.create_table(
        "job_runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("module", sa.Text()),
        sa.Column("definition", sa.JSON(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("finished_at", MOMENT),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("findings", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_job_runs"),
        sqlite_autoincrement=True,
    )
    op.create_index("history_of_a_job", "job_runs", ["job", "id"])
    op.create_index(
        "one_open_run_per_job",
        "job_runs",
        ["job"],
        unique=True,
        **only_where("finished_at IS NULL"),
    )
    orchestrator = op.create_table(
        "orchestrator",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("state_since", MOMENT),
        sa.Column("detail", sa.Text()),
        sa.Column("screen", sa.Text()),
        sa.Column("host", sa.Text()),
        sa.Column("tmux_socket", sa.Text()),
        sa.Column("server", sa.Text()),
        sa.Column("pane", sa.Text()),
        sa.Column("process", sa.Text()),
        sa.Column("launch", sa.Text()),
        sa.Column("launched_at", MOMENT),
        sa.Column("ready", sa.Boolean(), nullable=False),
        sa.Column("hook_state", sa.Text()),
        sa.Column("tmux_failing_since", MOMENT),
        sa.Column("deaths", sa.Integer(), nullable=False),
        sa.Column("resuming", sa.Boolean(), nullable=False),
        sa.Column("failed_resumes", sa.Integer(), nullable=False),
        sa.Column("untold_death", sa.Text()),
        sa.Column("start_at", MOMENT),
        sa.Column("session_id", sa.Text()),
        sa.Column("transcript_size", sa.BigInteger(), nullable=False),
        sa.Column("context_tokens", sa.Integer()),
        sa.Column("context_is_estimate", sa.Boolean(), nullable=False),
        sa.Column("cli_window", sa.Integer()),
        sa.Column("compaction", sa.Text()),
        sa.Column("tallied", sa.JSON(), nullable=False),
        sa.Column("oom_kills", sa.Integer()),
        sa.Column("has_history", sa.Boolean(), nullable=False),
        sa.Column("fresh_because", sa.Text()),
        sa.Column("tokens_at_reset", sa.Integer()),
        sa.Column("last_screen", sa.Text()),
        sa.Column("brief_heard", sa.Boolean(), nullable=False),
        sa.Column("worked", sa.Boolean(), nullable=False),
        sa.Column("worked_at", MOMENT),
        sa.Column("prompted_at", MOMENT),
        sa.Column("stopped_at", MOMENT),
        sa.Column("requested_at", MOMENT),
        sa.Column("motion", sa.Text()),
        sa.Column("moved_at", MOMENT),
        sa.Column("escaped_at", MOMENT),
        sa.Column("freezes", sa.Integer(), nullable=False),
        sa.Column("held_by", sa.Text()),
        sa.Column("held_since", MOMENT),
        sa.Column("delivered_at", MOMENT),
        sa.Column("digest_limit", sa.Integer()),
        sa.Column("failed_turns", sa.Integer(), nullable=False),
        sa.Column("in_outage", sa.Boolean(), nullable=False),
        sa.Column("rest_until", MOMENT),
        sa.CheckConstraint("id = 1", name="one_orchestrator"),
        sa.PrimaryKeyConstraint("id", name="pk_orchestrator"),
    )
    op.create_table(
        "pauses",
        sa.Column("cause", sa.String(20), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("since", MOMENT, nullable=False),
        sa.Column("until", MOMENT),
        sa.Column("model", sa.Text()),
        sa.Column("probes", sa.Integer(), nullable=False),
        sa.Column("probe_at", MOMENT),
        sa.Column("lifted_at", MOMENT),
        sa.Column("relapsed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("cause", name="pk_pauses"),
    )
    op.create_table(
        "questions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("is_request", sa.Boolean(), nullable=False),
        sa.Column("asked_at", MOMENT, nullable=False),
        sa.Column("on_screen", sa.Boolean(), nullable=False),
        sa.Column("answer", sa.Text()),
        sa.Column("pressed_at", MOMENT),
        sa.Column("declined_at", MOMENT),
        sa.Column("settled_at", MOMENT),
        sa.PrimaryKeyConstraint("id", name="pk_questions"),
        sqlite_autoincrement=True,
    )
    op.create_index("unsettled_questions", "questions", ["id"], **only_where("settled_at IS NULL"))
    op.create_table(
        "resets",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(20), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("by_hand", sa.Boolean(), nullable=False),
        sa.Column("asked_at", MOMENT, nullable=False),
        sa.Column("start_by", MOMENT, nullable=False),
        sa.Column("ended_at", MOMENT),
        sa.Column("step", sa.String(20), nullable=False),
        sa.Column("step_at", MOMENT, nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("tried_at", MOMENT),
        sa.Column("session_id", sa.Text()),
        sa.Column("compacted", sa.Boolean(), nullable=False),
        sa.Column("tokens_before", sa.Integer()),
        sa.Column("tokens_after", sa.Integer()),
        sa.Column("measured", sa.Boolean(), nullable=False),
        sa.Column("handoff_asked_at", MOMENT),
        sa.Column("started_over", sa.Boolean(), nullable=False),
        sa.Column("handoff", sa.Text()),
        sa.Column("no_handoff", sa.Text()),
        sa.Column("snapshot", sa.Text()),
        sa.Column("brief_nonce", sa.Text()),
        sa.Column("brief_start", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_resets"),
    )
    op.create_index("open_resets", "resets", ["id"], **only_where("ended_at IS NULL"))
    op.create_table(
        "schedule",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("due_at", MOMENT, nullable=False),
        sa.Column("fired_at", MOMENT),
        sa.PrimaryKeyConstraint("name", name="pk_schedule"),
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("day", "cause", name="pk_spending"),
    )
    op.create_table(
        "tickets",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("workdir", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("verify", sa.Text()),
        sa.Column("worktree", sa.Boolean(), nullable=False),
        sa.Column("setup", sa.Text()),
        sa.Column("edits", sa.Text()),
        sa.Column("allow", sa.JSON(), nullable=False),
        sa.Column("notify", sa.Text()),
        sa.Column("privileged", sa.Boolean(), nullable=False),
        sa.Column("finding", sa.Text()),
        sa.Column("blocked_by", sa.Integer()),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("not_before", MOMENT),
        sa.Column("finished_at", MOMENT),
        sa.Column("unreported_since", MOMENT),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("cost_usd", sa.Double()),
        sa.Column("branch", sa.Text()),
        sa.Column("commits", sa.JSON(), nullable=False),
        sa.Column("session_id", sa.Text()),
        sa.Column("result", sa.Text()),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tickets"),
        sqlite_autoincrement=True,
    )
    op.create_index("findings", "tickets", ["finding"], **only_where("finding IS NOT NULL"))
    op.create_index("one_ticket_per_key", "tickets", ["caller", "key"], unique=True)
    op.create_index(
        "tickets_in_turn", "tickets", ["state", sa.literal_column("priority DESC"), "id"]
    )
    op.create_index(
        "unreported_tickets",
        "tickets",
        ["unreported_since"],
        **only_where("unreported_since IS NOT NULL"),
    )
    op.create_table(
        "usage_windows",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("used", sa.Double(), nullable=False),
        sa.Column("resets_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_usage_windows"),
    )
    op.create_table(
        "comments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("ticket_id", sa.Integer(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["ticket_id"], ["tickets.id"], name="fk_comments_ticket_id"),
        sa.PrimaryKeyConstraint("id", name="pk_comments"),
    )
    op.create_index("comments_of_a_ticket", "comments", ["ticket_id"])
    op.create_table(
        "dependencies",
        sa.Column("ticket_id", sa.Integer(), nullable=False),
        sa.Column("after_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["after_id"], ["tickets.id"], name="fk_dependencies_after_id"),
        sa.ForeignKeyConstraint(["ticket_id"], ["tickets.id"], name="fk_dependencies_ticket_id"),
        sa.PrimaryKeyConstraint("ticket_id", "after_id", name="pk_dependencies"),
    )
    op.create_index("dependants", "dependencies", ["after_id"])
    op.create_table(
        "messages",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("delivery_id", sa.Integer()),
        sa.Column("strikes", sa.Integer(), nullable=False),
        sa.Column("unfinished", sa.Boolean(), nullable=False),
        sa.Column("heard_in", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("answer", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["delivery_id"], ["deliveries.id"], name="fk_messages_delivery_id"),
        sa.PrimaryKeyConstraint("id", name="pk_messages"),
        sqlite_autoincrement=True,
    )
    op.create_index("messages_in_turn", "messages", ["state", "urgent", "id"])
    op.create_index(
        "messages_under_way", "messages", ["delivery_id"], **only_where("delivery_id IS NOT NULL")
    )
    op.create_index("one_message_per_key", "messages", ["caller", "key"], unique=True)
    op.create_table(
        "notices",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("alert_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("created_at", MOMENT, nullable=False),
        sa.Column("sent_at", MOMENT),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("try_at", MOMENT),
        sa.Column("error", sa.Text()),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name="fk_notices_alert_id"),
        sa.PrimaryKeyConstraint("id", name="pk_notices"),
    )
    op.create_index("unsent_notices", "notices", ["id"], **only_where("sent_at IS NULL"))
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("ticket_id", sa.Integer()),
        sa.Column("job_run_id", sa.Integer()),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("aside", sa.Boolean(), nullable=False),
        sa.Column("repository", sa.Text()),
        sa.Column("session_id", sa.Text()),
        sa.Column("expected_memory", sa.BigInteger(), nullable=False),
        sa.Column("started_at", MOMENT, nullable=False),
        sa.Column("stop_reason", sa.Text()),
        sa.Column("ended_at", MOMENT),
        sa.Column("outcome", sa.String(20)),
        sa.Column("reason", sa.Text()),
        sa.Column("feedback", sa.Text()),
        sa.Column("resumable", sa.Boolean(), nullable=False),
        sa.Column("counts", sa.Boolean(), nullable=False),
        sa.Column("cost_usd", sa.Double()),
        sa.Column("cost_is_guess", sa.Boolean(), nullable=False),
        sa.Column("tokens", sa.BigInteger()),
        sa.Column("peak_memory", sa.BigInteger()),
        sa.CheckConstraint("(ticket_id IS NULL) <> (job_run_id IS NULL)", name="one_owner"),
        sa.ForeignKeyConstraint(["job_run_id"], ["job_runs.id"], name="fk_runs_job_run_id"),
        sa.ForeignKeyConstraint(["ticket_id"], ["tickets.id"], name="fk_runs_ticket_id"),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "one_editor_per_repository",
        "runs",
        ["host", "repository"],
        unique=True,
        **only_where("ended_at IS NULL"),
    )
    op.create_index(
        "one_open_run_per_place", "runs", ["place"], unique=True, **only_where("ended_at IS NULL")
    )
    op.create_index("runs_of_a_job_run", "runs", ["job_run_id"])
    op.create_index("runs_of_a_profile", "runs", ["profile", "id"])
    op.create_index("runs_of_a_ticket", "runs", ["ticket_id"])
    op.bulk_insert(
        orchestrator,
        [
            {
                "id": 1,
                "state": "down",
                "ready": False,
                "deaths": 0,
                "resuming": False,
                "failed_resumes": 0,
                "transcript_size": 0,
                "context_is_estimate": False,
                "tallied": {},
                "has_history": False,
                "brief_heard": False,
                "worked": True,
                "freezes": 0,
                "failed_turns": 0,
                "in_outage": False,
            }
        ],
    )
