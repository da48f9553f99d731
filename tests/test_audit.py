import os
import subprocess
from datetime import timedelta

import psutil
import pytest
from sqlalchemy import func, select, update

from longwatch.alerts import duties, record
from longwatch.audit import queues, services, sweep, vitals
from longwatch.clock import utcnow
from longwatch.config.queues import INDEX, INTAKE
from longwatch.errors import LongwatchError
from longwatch.runs.folder import TAG
from longwatch.store.activity import Activity
from longwatch.store.alerts import Alert, Notice
from longwatch.store.inbox import Message
from longwatch.store.tickets import Ticket
from tests.support.rig import until
from tests.support.service import Service
from tests.support.transcripts import Transcript

pytestmark = pytest.mark.rules


def open_alerts(rig):
    return sorted(alert["title"] for alert in rig.status()["alerts"])


@pytest.mark.stack
def test_beat_takes_vitals_and_pings_after_a_sweep(pool):
    with Service() as switch:
        pool.configure(audit={"ping_url": f"{switch.url}/ping", "disk_reserve": "900TiB"})
        pool.with_rare_sweeps().up()
        assert until(lambda: switch.calls)[0][1] == "/ping"
    assert until(lambda: pool.status()["vitals"])["memory_available"] > 0
    until(lambda: any("The disk is low" in title for title in open_alerts(pool)))


def test_a_sweep_that_fails_does_not_ping(pool):
    with Service() as switch:
        pool.configure(
            audit={"ping_url": switch.url}, database_url="sqlite:////no/such/folder/board"
        )
        assert pool.run("audit").returncode == 1
        assert switch.calls == []


def test_watched_units_and_urls_alert_on_the_second_failure_and_recover(pool, monkeypatch):
    """No systemd runs where the tests do, so a script answers for systemctl."""
    pool.script(
        "systemctl",
        f'echo "$@" >>{pool.root}/asked; [ -e {pool.root}/up ] || ! echo failed || exit 3',
    )
    monkeypatch.setenv("PATH", f"{pool.root}:{os.environ['PATH']}")
    with Service() as site:
        pool.configure(
            audit={"units": ["user:shop.service"], "urls": [f"{site.url}/health?token=hush"]}
        )
        site.status = 500
        services.watch(pool.runtime)
        assert open_alerts(pool) == []
        services.watch(pool.runtime)
        assert open_alerts(pool) == [f"{site.url}/health is down.", "user:shop.service is down."]
        site.status = 200
        (pool.root / "up").touch()
        services.watch(pool.runtime)
    assert open_alerts(pool) == []
    assert (pool.root / "asked").read_text().startswith("--user is-active -- shop.service\n")


def test_urls_that_differ_only_in_their_query_are_each_watched(pool):
    with Service() as site:
        pool.configure(audit={"urls": [f"{site.url}/health?of={part}" for part in ("db", "mail")]})
        site.status = 500
        services.watch(pool.runtime)
        services.watch(pool.runtime)
    assert {path for _, path, *_ in site.calls} == {"/health?of=db", "/health?of=mail"}
    assert open_alerts(pool) == [
        f"{site.url}/health (number {n} of audit.urls) is down." for n in (1, 2)
    ]


def test_a_failing_duty_is_not_said_to_work_after_a_night_off_or_once_it_is_no_longer_tried(
    pool, monkeypatch
):
    runtime, now = pool.runtime, utcnow()
    for hours in (14, 13):
        with monkeypatch.context() as then:
            then.setattr(duties, "utcnow", lambda hours=hours: now - timedelta(hours=hours))
            with duties.isolated(runtime, "tidying"):
                raise LongwatchError("It is stuck.")

    def ran(*hours_ago):
        for hours in hours_ago:
            with monkeypatch.context() as then:
                then.setattr(vitals, "utcnow", lambda hours=hours: now - timedelta(hours=hours))
                vitals.take(runtime)
        duties.forget_old(runtime)
        with runtime.board.read() as db:
            return list(db.scalars(select(Notice.text).where(Notice.text.contains("tidying"))))

    [alert] = ran(13, 0)
    assert alert.startswith("Longwatch keeps failing at tidying.")
    [end] = set(ran(1, 2, 3, 4)) - {alert}
    assert end.endswith("tidying is no longer tried.")


def test_stale_rows_and_our_own_orphans_are_mended_and_nobody_elses(runtime, pool):
    pool.shell("true")
    pool.drain()
    stale = pool.shell("true")
    with runtime.board.write() as db:
        db.execute(update(Ticket).filter_by(id=stale).values(state="running"))
    tags = (pool.runs()[0].tag, "of-another-installation")
    ours, theirs = (subprocess.Popen(["sleep", "600"], env=pool.env | {TAG: tag}) for tag in tags)
    for one in (ours, theirs):  # Popen returns a moment before /proc shows the environment
        until(psutil.Process(one.pid).environ)

    assert len(pool.ask("audit")) == 2
    assert (ours.wait(5), theirs.poll(), pool.ticket(stale)["state"]) == (-15, None, "queued")
    assert pool.ask("audit") == []
    theirs.kill()
    theirs.wait()


def test_a_recurring_fault_has_one_open_ticket(runtime, pool):
    def happens(times):
        with runtime.board.write() as db:
            for _ in range(times):
                record.event(db, "role.pane.died", "The pane process died.", "Its last words.")
        sweep.run(runtime)
        return [(ticket["title"], ticket["state"]) for ticket in pool.ask("ticket", "list")]

    assert happens(2) == []
    assert happens(1) == happens(5) == [("Recurring: The pane process died.", "backlog")]
    with runtime.board.write() as db:
        db.execute(update(Ticket).values(state="done", finished_at=utcnow()))
    assert len(happens(0)) == 1


def test_old_history_goes_and_what_is_open_stays(runtime, pool):
    ticket = pool.shell("echo the result")
    pool.drain()
    answered, waiting = pool.tell("old"), pool.tell("still waiting")
    long_ago = utcnow() - timedelta(days=31)
    with runtime.board.write() as db:
        record.event(db, "over", "It is over.")
        record.fault(db, "open", "It goes on.")
        db.execute(update(Alert).filter_by(key="over").values(ended_at=long_ago))
        db.execute(update(Activity).values(at=long_ago))
        db.execute(update(Message).values(created_at=long_ago))
        db.execute(update(Message).filter_by(id=answered).values(state="answered"))
    [folder] = pool.paths.runs.glob("*/*/")
    os.utime(folder, (long_ago.timestamp(),) * 2)

    sweep.run(runtime)
    assert [message["id"] for message in pool.ask("inbox", "list")] == [waiting]
    assert [alert["key"] for alert in pool.alerts()] == ["open"]
    with runtime.board.read() as db:
        assert db.scalar(select(func.count()).select_from(Activity)) == 1
    assert not folder.exists()
    assert pool.ticket(ticket)["summary"] == "the result"
    assert "── Done." in pool.run("ticket", "logs", ticket).stdout


def test_a_chore_that_fails_stops_no_other_and_nothing_is_pinged(pool, monkeypatch):
    stale = pool.shell("true")
    with pool.runtime.board.write() as db:
        db.execute(update(Ticket).values(state="running"))
        db.add(Activity(kind="old", text="", data={}, at=utcnow() - timedelta(days=900)))
    monkeypatch.setattr(sweep, "_recurring", lambda _: 1 / 0)
    with Service() as switch:
        pool.configure(audit={"ping_url": switch.url})
        with pytest.raises(LongwatchError, match="failed at filing recurring alerts"):
            sweep.run(pool.runtime)
        assert switch.calls == []
    with pool.runtime.board.read() as db:
        assert db.get(Ticket, stale).state == "queued"
        assert "old" not in set(db.scalars(select(Activity.kind)))


def test_what_only_a_person_may_delete_is_reported_and_the_rest_is_bounded(pool):
    pool.repository()
    pool.configure(tickets={"max_attempts": 1}, audit={"disk_reserve": "900TiB"})
    pool.shell("head -c 3M /dev/zero >$LONGWATCH_ARTIFACTS/big; exit 1", worktree=True)
    pool.finished(pool.shell("true"))
    (pool.paths.worktrees / "ticket-77").mkdir()
    (cache := pool.paths.caches / "unused").mkdir(parents=True)
    os.utime(cache, ((utcnow() - timedelta(days=3)).timestamp(),) * 2)
    for folder in pool.paths.runs.glob("*/*/"):
        os.utime(folder, (0, 0))

    Transcript(pool).says("An apple.")
    pool.ask("index")

    sizes = pool.ask("audit", "--sizes")
    assert {"indexes", "run logs"} <= {part["name"] for part in sizes["parts"]}
    assert (sizes["parts"][0]["name"], sizes["rows"]["tickets"]) == ("artifacts", 2)
    stray, failed, branches = sizes["left_for_you"]
    assert ("ticket-77" in stray, "ticket-1" in failed, ": 1, of" in branches) == (True,) * 3
    vitals.take(pool.runtime)
    assert "artifacts 3 MiB" in pool.alerts()[0]["cause"]

    sweep.run(pool.runtime)
    assert [folder.name for folder in pool.paths.runs.glob("ticket-2")] == []
    assert not cache.exists()
    assert len(list(pool.paths.worktrees.iterdir())) == 2


def test_a_queue_that_no_worker_reads_is_emptied_but_not_the_services(pool, monkeypatch):
    pool.hide("redis-server", "valkey-server")
    monkeypatch.setenv("PATH", pool.env["PATH"])
    monkeypatch.setattr(queues, "LONGEST", 2)
    (broker := pool.runtime.broker).folder.mkdir()
    for queue in (INDEX, INTAKE) * 3:
        broker.app.send_task("x", queue=queue)
    assert len(queues.empty_unread(pool.runtime)) == 1
    assert {name: n for name, n in queues.lengths(pool.runtime).items() if n} == {INTAKE: 3}
