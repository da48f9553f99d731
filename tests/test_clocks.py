"""Suspends, steps of the clock, skew between hosts, time zones, reboots and a slow machine."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest
from sqlalchemy import insert, select, update

from longwatch import clock
from longwatch.alerts import damage, outbox, record
from longwatch.audit import backup, drift, retention, timers
from longwatch.cli.checks import installation
from longwatch.clock import utcnow
from longwatch.config import cron, zones
from longwatch.config.queues import Wakeup
from longwatch.errors import BadInput
from longwatch.host import processes, runner
from longwatch.host.processes import Process
from longwatch.host.stack import Stack
from longwatch.jobs import schedule
from longwatch.overview import report
from longwatch.runs import dispatch, records, settle
from longwatch.store import activity, ageing, board_faults
from longwatch.store.alerts import Notice
from longwatch.store.hosts import Heartbeat
from longwatch.store.jobs import JobRun
from longwatch.store.orchestrator import ProcessRow
from longwatch.store.schedule import Slot
from longwatch.store.tickets import Ticket
from longwatch.tasks.base import LastRun
from longwatch.tasks.work_kinds import KINDS
from longwatch.workers.role_set import RoleSet
from tests.support.fake_terminal import HANG, shift_clock
from tests.support.jobs import write
from tests.support.rig import alive, refusal, until

pytestmark = pytest.mark.rules

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400


@pytest.fixture
def step(monkeypatch):
    return shift_clock(monkeypatch)


def beat(runtime, *moments):
    vitals = {"host": "here", "memory_available": 0, "swap_used": 0, "disk_free": 0, "load": 0}
    with runtime.board.write() as tx:
        tx.execute(insert(Heartbeat), [{"at": at, "runs": 0, **vitals} for at in moments])


def test_after_a_suspend_a_healthy_run_goes_on_and_a_frozen_runner_is_ended(
    pool, step, monkeypatch
):
    monkeypatch.setattr(settle, "RUNNER_PATIENCE", 2)
    pool.shell("echo $$ >pid; exec sleep 60")
    dispatch.fill(pool.runtime, KINDS)
    pid, folder = int(pool.read("pid")), records.folder_of(pool.runtime, pool.runs()[0])
    step(3 * HOUR)
    began = time.monotonic()
    while time.monotonic() - began < 2.5:
        settle.sweep(pool.runtime, KINDS)
        pulse = folder.pulse
        until(lambda pulse=pulse: folder.pulse != pulse)
    assert alive(pid)

    os.kill(psutil.Process(pid).ppid(), signal.SIGSTOP)
    until(lambda: settle.sweep(pool.runtime, KINDS) or not alive(pid))


def test_the_hours_for_which_a_guest_was_paused_count_against_no_limit(tmp_path, monkeypatch):
    watches = clock.Stopwatch(longest_gap=10), runner.Stopwatch(tmp_path)
    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 3 * HOUR)
    for module in (clock, runner):
        monkeypatch.setattr(module, "time", later)
    assert [watch.read() for watch in watches] == [10, 10]


@pytest.mark.parametrize("jump", [3 * HOUR, -YEAR])
def test_a_jump_neither_freezes_a_turn_nor_hides_a_frozen_one(rig, fake, jump):
    fake.configure(orchestrator={"stuck_after": "2m"})
    fake.replies["think"] = HANG
    rig.tell("think")
    fake.until(lambda: rig.orchestrator["state"] == "busy")
    rig.tell("and then this")
    fake.skip(jump)
    timers.reset_those_ahead(rig.runtime)
    fake.elapse(80)
    assert (rig.alerts(), "Escape" in fake.keys) == ([], False)
    fake.until(lambda: "Escape" in fake.keys, 70)


def test_a_request_is_not_declined_for_the_hours_of_a_suspend(rig, fake):
    fake.replies["risky"] = fake.ask_permission
    rig.tell("risky")
    fake.until(rig.alerts)
    fake.skip(3 * HOUR)
    fake.elapse(30)
    assert "Escape" not in fake.keys


def test_a_clock_that_was_once_ahead_holds_nothing_up(runtime, pool, telegram, step):
    step(301 - utcnow().timestamp() % 300)  # so that none of the job's slots passes by itself
    runtime, retried = pool.runtime, pool.shell("true")
    write(pool, "often", 'schedule: "*/5 * * * *"', "command: x")
    step(YEAR)
    with runtime.board.write() as tx:
        record.event(tx, "again", "It happened.")
        activity.record(tx, "then", "It is history.")
        tx.execute(update(Notice).values(try_at=utcnow()))
        tx.execute(update(Ticket).values(not_before=utcnow()))
        tx.add(Slot(name=report.SLOT, fired_at=utcnow(), due_at=utcnow()))
    step(-YEAR + 5 * HOUR)
    schedule.queue_due(runtime)
    step(-5 * HOUR)

    timers.reset_those_ahead(runtime)
    with runtime.board.write() as tx:
        record.event(tx, "again", "It happened.")
        assert report.mark(tx) < utcnow()
    outbox.send_due(runtime)
    assert len(telegram.saying("It happened.")) == 2
    assert pool.finished(retried)["state"] == "done"
    assert pool.activity("then")[0].at > utcnow()
    for minutes in (0, 5):
        schedule.queue_due(runtime, utcnow() + timedelta(minutes=minutes))
    with runtime.board.read() as db:
        assert db.scalars(select(JobRun.job)).all() == ["often"]


def test_a_retry_that_is_only_not_due_yet_keeps_its_time(pool):
    pool.shell("true")
    with pool.runtime.board.write() as tx:
        tx.execute(update(Ticket).values(not_before=(due := utcnow() + timedelta(minutes=50))))
    timers.reset_those_ahead(pool.runtime)
    with pool.runtime.board.read() as db:
        assert db.scalar(select(Ticket.not_before)) == due


def test_a_step_back_repeats_no_daily_slot():
    fired = datetime(2026, 5, 1, 3, tzinfo=UTC)
    slot = Slot(fired_at=fired, due_at=fired + timedelta(days=1))
    assert not slot.is_from_a_wrong_clock(fired - timedelta(hours=5))


def test_a_clock_that_jumps_ahead_deletes_no_history_and_no_worktree(pool, step):
    pool.repository()
    pool.finished(pool.shell("git commit -q --allow-empty -m Work", worktree=True))
    runtime, history = pool.runtime, len(pool.activity(""))
    beat(runtime, utcnow())
    step(YEAR)
    for _ in ("before the next heartbeat", "and after it"):
        assert (retention.prune(runtime), drift.finished_worktrees(runtime)) == ([], [])
        beat(runtime, utcnow())
    assert len(pool.activity("")) == history

    beat(runtime, *(utcnow() + timedelta(hours=hour) for hour in range(1, 74)))
    step(73 * HOUR)
    assert "removed" in drift.finished_worktrees(runtime)[0]


def test_age_leaves_out_the_breaks_in_the_heartbeat(runtime):
    now = utcnow()
    beat(runtime, *(now - timedelta(hours=hour) for hour in (0, 1, 2, 50, 51, 52, 53)))
    with runtime.board.read() as db:
        ages = [now - ageing.cutoff(db, timedelta(hours=hours)) for hours in (1, 4)]
    assert [round(age / timedelta(hours=1)) for age in ages] == [1, 52]


def test_backups_from_a_clock_that_was_ahead_push_out_none_of_today(pool, step):
    pool.configure(backup={"keep": 1})
    step(YEAR)
    with pool.runtime.board.write() as tx:
        activity.record(tx, "first", "The board begins.")
    for seconds in (DAY, -YEAR):
        step(seconds)
        began = utcnow()
        backup.daily(pool.runtime)
        [kept] = pool.runtime.backups.glob("daily-*")
        assert any(f"{day:%F}" in kept.name for day in (began, utcnow()))


def test_a_sweep_is_sent_with_no_date_that_celery_would_drop_it_by(pool, monkeypatch):
    pool.hide("redis-server", "valkey-server")
    monkeypatch.setenv("PATH", pool.env["PATH"])
    (broker := pool.runtime.broker).folder.mkdir()
    with mock.patch.object(Stack, "running", return_value=Stack.begin(broker.url, None)):
        assert broker.send(Wakeup.SWEEP_RUNS, expires=4)
    with broker.app.connection() as connection:
        headers = connection.default_channel.basic_get(Wakeup.SWEEP_RUNS.queue, no_ack=True).headers
    assert (headers["expires"], headers["stale_after"]) == (None, 4)


def test_another_hosts_clock_drops_no_sweep_and_a_backlog_is_still_skipped(monkeypatch):
    def sent(ago, **headers):
        return SimpleNamespace(sent_at=time.time() - ago, **headers)

    (last := LastRun()).begin()
    assert last.came_after(sent(5, boot=processes.boot_id()))
    assert not last.came_after(sent(5, boot="another host's"))
    assert last.makes_stale(sent(HOUR, stale_after=4))
    assert not last.makes_stale(sent(0, stale_after=4))
    a_period_later = time.monotonic() + 2
    monkeypatch.setattr(time, "monotonic", lambda: a_period_later)
    assert not last.makes_stale(sent(HOUR, stale_after=4))


@pytest.mark.parametrize(
    "name",
    [
        *("CST-8", "UTC+3", "<+0545>-5:45", "CET-1CEST,M3.5.0,M10.5.0/3", "EST5EDT", "Etc/GMT-8"),
        *("", ":Asia/Tokyo", ":/usr/share/zoneinfo/Europe/Berlin"),
    ],
)
def test_a_schedule_follows_tz_as_date_does(monkeypatch, name):
    monkeypatch.setenv("TZ", name)
    for month in (1, 7):
        slot = cron.next_after("0 3 * * *", datetime(2026, month, 9, tzinfo=UTC), zones.local())
        assert subprocess.check_output(["date", "-d", f"@{slot.timestamp()}", "+%R"]) == b"03:00\n"


@pytest.mark.parametrize("name", ["Europe/Berln", "Europe", ":/nowhere", "CET-1CEST,soon,late"])
def test_a_tz_that_means_nothing_is_refused_by_name(pool, name):
    pool.env["TZ"] = name
    assert f"TZ ({name!r}) is no time zone" in refusal(pool.run("up", "--detach"), 2)
    with mock.patch.dict(os.environ, TZ=name), pytest.raises(BadInput, match="set timezone"):
        installation.check_settings(pool.runtime)


def test_a_reboot_is_called_one_and_is_followed_by_a_brief(rig, fake):
    fake.answer_to("before")
    fake.kill()
    with rig.runtime.board.write() as tx:
        ProcessRow.of(tx).process = ProcessRow.of(tx).server = "another-boot:1:1"
    fake.until(lambda: rig.alerts() and "# Brief" in fake.prompts[-1])
    title = "The orchestrator was ended by a reboot, and is back with its conversation."
    assert [alert["title"] for alert in rig.alerts()] == [title]


@pytest.mark.parametrize(("screen", "computes"), [(" ", False), ("Loading", True)])
def test_a_slow_start_wants_nobody_until_it_takes_too_long(
    rig, fake, monkeypatch, screen, computes
):
    monkeypatch.setattr(Process, "is_at_work", lambda _: computes)
    fake.until(fake.panes)
    fake.screen = screen
    for _ in range(8):
        fake.skip(30)
        assert not fake.elapse(0, rig.alerts)
    fake.until(rig.alerts)


def test_an_agent_that_is_still_computing_gets_no_second_enter(rig, fake, monkeypatch):
    fake.answer_to("first")
    fake.swallows, computes = 1, [True]
    monkeypatch.setattr(Process, "is_at_work", lambda _: computes[0])
    message = rig.tell("second")
    fake.elapse(8)
    assert fake.keys == ["Enter"] * 2
    computes[0] = False
    fake.until(lambda: rig.message(message).state == "answered")


@pytest.mark.parametrize(
    ("command", "lasts"), [("exec sleep 60", 45), ("while :; do :; done", 450)]
)
def test_a_silent_role_is_given_longer_while_it_computes(pool, command, lasts):
    roles = RoleSet(pool.runtime, None, -1, on_change=None)
    role = SimpleNamespace(heartbeat=1, heard_at=0, worked_at=0)
    with subprocess.Popen(["sh", "-c", f"exec nice sh -c 'echo; {command}'"], stdout=-1) as child:
        try:
            child.stdout.readline()
            until(lambda: Process.find(child.pid).is_at_work() == (lasts > 45))
            assert [roles._is_deaf(role, child, lasts + more) for more in (-1, 1)] == [False, True]
        finally:
            processes.end([me := Process.find(child.pid), *me.descendants()], grace=0)


@pytest.mark.sqlite
def test_waiting_for_a_role_that_computes_with_the_board_locked_is_no_fault(pool, monkeypatch):
    monkeypatch.setattr(board_faults, "PATIENCE", 0.1)
    roles = RoleSet(pool.runtime, None, -1, on_change=None)
    role = SimpleNamespace(heartbeat=1, heard_at=0, worked_at=0)
    pool.runtime.board.open()
    holds = (
        f"db = __import__('sqlite3').connect('{pool.paths.board}'); db.execute('BEGIN IMMEDIATE')"
    )
    computes = ["nice", sys.executable, "-uc", f"{holds}; print()\nwhile True: pass"]
    with (
        subprocess.Popen(["sleep", "60"]) as waiter,
        subprocess.Popen(computes, stdout=-1) as holder,
    ):
        try:
            holder.stdout.readline()
            until(lambda: not Process.find(waiter.pid).is_at_work())
            assert [one.kind for one in damage.find(pool.runtime)] == ["locked"]  # by a stranger
            replace(Stack.begin("", None), pids={"pane": holder.pid}).publish(pool.paths)
            assert damage.find(pool.runtime) == []
            assert not roles._is_deaf(role, waiter, 46)
        finally:
            waiter.kill()
            holder.kill()
            (pool.paths.live / "stack.json").unlink(missing_ok=True)
