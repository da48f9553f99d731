"""Stopping, enabling and disabling jobs, what they run beside, and what is kept of them."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from sqlalchemy import JSON, MetaData, Table, text, update

from longwatch.audit import drift, retention
from longwatch.clock import utcnow
from longwatch.host.processes import Process
from longwatch.host.stack import Stack
from longwatch.jobs import files, history, schedule
from longwatch.runs import dispatch, records
from longwatch.store import migrations, tables
from longwatch.store.jobs import JobRun, JobState
from longwatch.store.runs import Run
from longwatch.tasks.work_kinds import KINDS
from longwatch.workers.app import threads
from tests.support.cgroup import MIB, Cgroup
from tests.support.jobs import YEARLY, run, write
from tests.support.rig import alive, refusal, until
from tests.support.runs import start_runs
from tests.support.site import client

# Until it has become its program, it has the shell's name.
SERVER = "sleep 600 & echo $! >pid; until grep -qx sleep /proc/$!/comm; do true; done"


def start(rig, name):
    rig.ask("job", "run", name)
    dispatch.fill(rig.runtime, KINDS)


def states(rig, name):
    return [one["state"] for one in rig.ask("job", "history", name)]


def test_a_stopped_run_ends_with_its_processes_and_is_neither_repeated_nor_a_failure(pool):
    write(pool, "long", YEARLY, "keep_processes: true", f"command: echo begun; {SERVER}; wait")
    pool.ask("job", "run", "long")
    start_runs(pool)
    pid = pool.read("pid")
    (pool.runtime.jobs_dir / "long.md").write_text("Broken meanwhile.")
    assert pool.ask("job", "stop", "long")["state"] == "stopped"
    until(lambda: not records.folder_of(pool.runtime, pool.runs()[0]).has_runner)
    assert not alive(pid)

    write(pool, "long", YEARLY, "command: echo again")
    start(pool, "long")  # before the stopped run has been closed
    pool.drain()
    assert (states(pool, "long"), pool.alerts()) == (["stopped", "done"], [])
    assert "begun" in pool.run("job", "logs", "long", "--run", 1).stdout
    assert "begun" not in pool.run("job", "logs", "long").stdout
    assert "nothing to stop" in refusal(pool.run("job", "stop", "long"), 1)
    assert "did you mean long" in refusal(pool.run("job", "stop", "lung"), 2)
    for name, number in (("long", 3), ("other", 1), ("long", 10**30)):
        assert f"has no run {number}" in refusal(pool.run("job", "logs", name, "--run", number), 2)


def test_a_stop_between_two_failures_does_not_hide_the_second(pool):
    write(pool, "a", YEARLY, "command: exit 1")
    run(pool, "a")
    pool.ask("job", "run", "a")
    pool.ask("job", "stop", "a")
    run(pool, "a")
    assert states(pool, "a") == ["failed", "stopped", "failed"]
    assert [alert["title"] for alert in pool.alerts()] == ["The job a keeps failing."]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("---\n{}\n---\nenabled: yes\n", "---\n{}\nenabled: false\n---\nenabled: yes\n"),
        ("---\nEnabled:  'Yes' # mine\n{}\n---\nx", "---\nEnabled: false # mine\n{}\n---\nx"),
        ("---\nenabled: # mine\n{}\n---\nx", "---\nenabled: false # mine\n{}\n---\nx"),
        ("\n---\r\n  {}\r\n---\r\n\r\nx", "\r\n---\r\n  {}\r\n  enabled: false\r\n---\r\n\r\nx"),
        (
            "---\n{}\ncommand: |\n  enabled: true\n---\n",
            "---\n{}\ncommand: |\n  enabled: true\nenabled: false\n---\n",
        ),
    ],
)
def test_disabling_changes_one_line_of_the_file_and_keeps_its_link_and_mode(pool, before, after):
    (real := pool.root / "kept-in-git.md").write_bytes(before.format(YEARLY).encode())
    real.chmod(0o664)
    pool.runtime.jobs_dir.mkdir()
    (pool.runtime.jobs_dir / "a.md").symlink_to(real)
    assert pool.ask("job", "disable", "a")["next_run"] is None
    assert (real.read_bytes().decode(), real.stat().st_mode & 0o777) == (
        after.format(YEARLY),
        0o664,
    )
    assert pool.ask("job", "enable", "a")["next_run"]


def test_a_file_that_cannot_be_changed_safely_is_left_alone(pool):
    write(pool, "a", f"{{{YEARLY}, enabled: true, command: ls}}")
    before = (pool.runtime.jobs_dir / "a.md").read_text()
    assert "write `enabled: false`" in refusal(pool.run("job", "disable", "a"), 2)
    assert (pool.runtime.jobs_dir / "a.md").read_text() == before


def test_a_disabled_job_drops_its_queued_run_still_runs_by_hand_and_catches_up_nothing(pool):
    write(pool, "a", "schedule: * * * * *", "catch_up: latest", "command: date")
    for minutes in (0, 1):
        schedule.queue_due(pool.runtime, utcnow() + timedelta(minutes=minutes))
    pool.ask("job", "disable", "a")
    pool.ask("job", "run", "a")
    schedule.queue_due(pool.runtime, utcnow() + timedelta(minutes=2))
    pool.drain()
    pool.ask("job", "enable", "a")
    schedule.queue_due(pool.runtime, utcnow() + timedelta(minutes=30))
    assert states(pool, "a") == ["skipped", "done"]
    schedule.queue_due(pool.runtime, utcnow() + timedelta(minutes=31))
    assert states(pool, "a")[-1] == "queued"


def test_a_program_runs_stops_and_disables_a_job_and_pages_through_its_runs(pool, site):
    write(pool, "a b", YEARLY, "command: echo hello")
    write(pool, "broken", YEARLY)
    with client(pool, "admin") as api:

        def post(action):
            return api.post(f"/api/v1/jobs/a b/{action}")

        assert [post(one).status_code for one in ("run", "run", "stop", "stop")] == [200, 409] * 2
        assert post("disable").json()["enabled"] is False
        assert post("run").json()["state"] == "queued"
        with api.stream("GET", "/api/v1/jobs/a b/runs/2/logs?follow=true&raw=true") as log:
            pool.drain()
            assert [json.loads(line)["text"] for line in log.iter_lines() if line] == ["hello"]
        assert post("enable").json() == api.get("/api/v1/jobs/a b").json()
        assert api.get("/api/v1/jobs").json() == pool.ask("job", "list")
        first = api.get("/api/v1/jobs/a b/runs?limit=1")
        both = first.json() + api.get(first.links["next"]["url"]).json()
        assert both == pool.ask("job", "history")
        assert api.get("/api/v1/jobs/a b/runs/2").json()["summary"] == "hello"
        for path in ("nope", "nope/runs", "broken/runs/2", "broken/runs/2/logs"):
            assert api.get(f"/api/v1/jobs/{path}").status_code == 404
        assert "nothing to do" in api.post("/api/v1/jobs/broken/enable").json()["error"]


def test_more_long_commands_than_there_are_threads_hold_up_no_watchdog_and_no_ticket(pool):
    pool.configure(tickets={"max_running": 1}, pressure={"run_estimate": "1MiB"})
    long = range(threads(pool.runtime, "tickets"))
    for number in long:
        write(pool, f"long{number}", YEARLY, "command: sleep 600")
        pool.ask("job", "run", f"long{number}")
    write(pool, "watchdog", YEARLY, "command: echo alive")
    pool.up()
    until(lambda: len(pool.runs()) == len(long))
    assert pool.ask("job", "run", "watchdog", "--wait", "--timeout", "90s")["summary"] == "alive"
    assert pool.finished(pool.shell("true"))["state"] == "done"
    assert sum(not one.ended_at for one in pool.runs()) == len(long)


def test_a_command_that_waits_for_ram_holds_up_none_that_is_known_to_be_small(pool, monkeypatch):
    pool.configure(pressure={"reserve": "1GiB", "run_estimate": "500MiB"})
    box = Cgroup(pool, limit=4096 * MIB)
    write(pool, "watchdog", YEARLY, "command: 'true'")
    write(pool, "long", YEARLY, "command: sleep 600")
    write(pool, "unknown", YEARLY, "command: 'true'")
    for _ in range(3):
        run(pool, "watchdog")
    start(pool, "long")
    box.set("memory.current", (4096 - 1024 - 600) * MIB)  # the young run may still take 500
    start(pool, "unknown")
    start(pool, "watchdog")
    pool.drain(but=1)
    assert (states(pool, "unknown"), states(pool, "watchdog")) == (["queued"], ["done"] * 4)
    assert pool.ask("job", "history", "unknown")[0]["waiting"] == "Longwatch is not running"
    with monkeypatch.context() as running:
        running.setattr(Stack, "running", lambda paths: True)
        assert "It waits: RAM is short" in pool.run("job", "history", "unknown").stdout
    box.set("memory.current", 0)
    pool.drain(but=1)
    assert states(pool, "unknown") == ["done"]


def test_a_server_that_a_job_starts_is_ended_and_the_outcome_says_so(pool):
    write(pool, "restart", YEARLY, f"command: {SERVER}; echo Restarted.")
    assert run(pool, "restart")["summary"] == (
        "Restarted.\nEnded with the job: sleep. "
        "Set `keep_processes: true` to leave a server running."
    )
    assert not alive(pool.read("pid"))


def test_a_kept_server_outlives_its_run_the_audit_and_down_until_the_job_restarts_it(runtime, pool):
    write(pool, "restart", YEARLY, "keep_processes: true", f"command: kill $(cat pid); {SERVER}")
    servers = []
    for _ in range(2):
        assert run(pool, "restart")["summary"] == "Left running: sleep."
        servers.append(Process.find(int(pool.read("pid"))))
    assert drift.orphans(runtime) == []
    pool.run("down", "--all")
    assert [server.alive for server in servers] == [False, True]


def age(rig, days):
    then = utcnow() - timedelta(days=days)
    with rig.runtime.board.write() as db:
        db.execute(update(JobRun).values(created_at=then, finished_at=then))
        db.execute(update(Run).values(started_at=then, ended_at=then))
    for folder in rig.paths.runs.glob("*/*/"):
        os.utime(folder, (then.timestamp(),) * 2)
    retention.prune(rig.runtime)


def test_retention_leaves_what_a_monthly_job_needs_until_the_job_is_removed(runtime, pool):
    write(pool, "bills", "schedule: '@monthly'", "command: echo unpaid; exit 1")
    write(pool, "audit", "schedule: '@monthly'", "modules: {a: A., b: B.}")
    run(pool, "bills")
    for state in (*[JobState.DONE] * 4, JobState.STOPPED):
        with runtime.board.write() as tx:
            queued = history.queue(tx, "audit", files.load(runtime).get("audit"))
            queued.state, queued.finished_at = state, utcnow()
    age(pool, 31)
    assert states(pool, "audit") == ["done", "done", "done", "stopped"]
    assert "unpaid\n" in pool.run("job", "logs", "bills", "--raw").stdout
    run(pool, "bills")
    assert [alert["title"] for alert in pool.alerts()] == ["The job bills keeps failing."]
    assert pool.ask("job", "run", "audit")["module"] == "b"

    (runtime.jobs_dir / "bills.md").unlink()
    age(pool, 31)
    assert (states(pool, "bills"), list(pool.paths.runs.glob("*/*/"))) == ([], [])


def test_a_vanished_jobs_folder_alerts_and_its_jobs_catch_up_when_it_is_back(pool):
    folder, later = pool.runtime.jobs_dir, utcnow() + timedelta(hours=2)
    schedule.queue_due(pool.runtime)
    assert pool.alerts() == []  # there has never been a job
    write(pool, "a", "schedule: '@hourly'", "catch_up: latest", "command: date")
    schedule.queue_due(pool.runtime)
    folder.rename(away := pool.root / "away")
    for _ in range(2):
        schedule.queue_due(pool.runtime, later)
    [alert] = pool.status()["alerts"]
    assert f"{folder}: No such file or directory" in alert["cause"]
    assert str(folder) in pool.run("job", "list").stderr

    away.rename(folder)
    schedule.queue_due(pool.runtime, later)
    assert (pool.status()["alerts"], states(pool, "a")) == ([], ["queued"])


def test_a_jobs_folder_that_is_suddenly_empty_is_told_of_once(pool):
    for name in "ab":
        write(pool, name, YEARLY, "command: date")
    schedule.queue_due(pool.runtime)
    shutil.rmtree(pool.runtime.jobs_dir)
    pool.runtime.jobs_dir.mkdir()
    for _ in range(2):
        schedule.queue_due(pool.runtime)
    assert [(one["cause"], one["count"]) for one in pool.alerts()] == [
        ("These no longer run: a, b.", 1)
    ]


def test_runs_from_before_the_upgrade_know_their_findings(runtime):
    with runtime.board._writer.begin() as connection:
        connection.execute(text("DROP TABLE IF EXISTS alembic_version"))
        tables.metadata.drop_all(connection)
        command.upgrade(migrations.configure(connection), "0004")
        for day, job, count in ((1, "a", 2), (2, "b", 1), (3, "a", 0), (4, "a", 1)):
            insert(connection, "job_runs", day, job=job, state="done", findings=count)
            for _ in range(count):
                insert(
                    connection, "tickets", day, caller=f"job {job}", finding="x", state="backlog"
                )
    with runtime.board.read() as db:
        assert [one.tickets for one in db.query(JobRun).order_by("id")] == [[1, 2], [3], [], [4]]


def insert(connection, name, day, **given):
    """A row of an old table, with blanks for what does not matter."""
    table = Table(name, MetaData(), autoload_with=connection)
    needed = (one for one in table.c if not one.nullable and one.name not in ("id", "created_at"))
    blanks = {
        one.name: [] if isinstance(one.type, JSON) else one.type.python_type() for one in needed
    }
    at = datetime(2026, 1, day, tzinfo=UTC)
    times = {"created_at": at, "finished_at": at}
    connection.execute(table.insert().values(blanks | times | given))


def test_the_history_of_a_misspelt_job_is_not_said_to_be_empty(rig):
    write(rig, "backup", YEARLY, "command: ls")
    assert "did you mean backup?" in refusal(rig.run("job", "history", "bakup"), 2)
    assert "Nothing has run yet" in rig.run("job", "history", "backup").stdout
