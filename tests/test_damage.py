"""A bad board or a full disk: named, told once, and at no cost to the work."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy.exc import DBAPIError

from longwatch.alerts import alarm
from longwatch.audit import backup, vitals
from longwatch.host.disk import Disk
from longwatch.recall import background, indexing
from longwatch.runs import dispatch, settle
from longwatch.store import board_faults, engines
from longwatch.tasks.work_kinds import KINDS
from longwatch.workers import scheduler
from tests.support import patient
from tests.support.rig import refusal, until
from tests.support.transcripts import Transcript

pytestmark = [pytest.mark.rules, pytest.mark.sqlite]


@pytest.fixture(autouse=True)
def _short_patience(monkeypatch):
    monkeypatch.setattr(board_faults, "PATIENCE", 0.1)


@pytest.fixture
def looks(pool, monkeypatch):
    """Looks as the supervisor does, after each of these waits."""
    now = [0.0]
    monkeypatch.setattr(alarm, "uptime", lambda: now[0])

    def look(*waits):
        for wait in waits:
            now[0] += wait
            alarm.look(pool.runtime)

    return look


def tear_a_page(path, table):
    with contextlib.closing(sqlite3.connect(path)) as db:
        [[page]] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
        [[size]] = db.execute("PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


LOSSES = {
    "is missing": lambda path: path.unlink(),
    "is empty": lambda path: path.write_bytes(b""),
    "is damaged": lambda path: path.write_bytes(path.read_bytes()[:9000]),
}


@pytest.mark.parametrize("words", LOSSES)
def test_a_lost_board_is_refused_told_once_and_restored(pool, telegram, looks, words):
    pool.add("Keep me")
    saved = backup.make(pool.runtime)
    LOSSES[words](pool.paths.board)
    left = pool.paths.board.exists() and pool.paths.board.read_bytes()
    for command in (["status", "--check"], ["status"], ["ticket", "add", "New"], ["backup"]):
        said = refusal(pool.run(*command), 1)
        assert words in said
        assert "longwatch restore" in said
    looks(0, 6, 6, 600)
    assert (pool.paths.board.exists() and pool.paths.board.read_bytes()) == left
    [told] = telegram.messages
    assert words in told

    pool.ask("restore", saved)
    looks(6, 6)
    assert telegram.messages[1:] == telegram.saying("Recovered after 10m 12s: the board works")
    assert len(telegram.messages) == 2
    with contextlib.suppress(DBAPIError):  # a connection to the old file fails once, and is dropped
        pool.add("New")
    assert pool.ticket(pool.add("Newer"))["title"] == "Newer"
    assert pool.ticket(1)["title"] == "Keep me"
    assert [alert["key"].split(".")[0] for alert in pool.alerts()] == ["damage"]


@pytest.mark.parametrize("words", LOSSES)
def test_status_of_a_lost_board_is_json_and_only_its_owner_learns_the_path(pool, site, words):
    pool.add("x")
    LOSSES[words](pool.paths.board)
    pool.runtime.board.close()
    for flags in ([], ["--check"]):
        done = pool.run("status", "--json", *flags)
        said, state = refusal(done, 1), json.loads(done.stdout)
        assert (state["running"], [one["text"] for one in state["damage"]]) == (False, [said])
        assert str(pool.paths.board) in said

    pool.env |= {"LONGWATCH_RUN": "a-run", "CLAUDECODE": "1"}
    for command in (["status"], ["status", "--check", "--json"], ["ticket", "list"]):
        done = pool.run(*command)
        assert "board" in refusal(done, 1)
        assert str(pool.root) not in done.stdout + done.stderr

    with patient.Client(base_url=site.url, headers={"Authorization": "Bearer made-up"}) as web:
        answer = web.get("/api/v1/status")
    assert (answer.status_code, str(pool.root) in answer.text) == (503, False)


def test_deleting_the_mark_starts_an_empty_board(pool):
    pool.add("x")
    pool.paths.board.unlink()
    mark = refusal(pool.run("ticket", "list"), 1).rpartition("delete ")[2].rstrip(".")
    (pool.paths.data / mark).unlink()
    assert pool.ask("ticket", "list") == []


def test_a_torn_page_is_damage_once_anything_has_met_it_and_is_never_backed_up(pool):
    pool.add("x")
    good, whole = backup.make(pool.runtime), pool.paths.board.read_bytes()
    tear_a_page(pool.paths.board, "alerts_by_key")
    assert "is damaged" in refusal(pool.run("backup"), 1)
    assert "is damaged" in refusal(pool.run("status", "--check"), 1)
    assert ".damaged-" in pool.ask("restore", good)["before"]
    assert pool.run("status", "--check").returncode == 3

    pool.paths.board.write_bytes(whole)
    tear_a_page(pool.paths.board, "activity")
    assert "is damaged" in refusal(pool.run("activity"), 1)
    assert "is damaged" in refusal(pool.run("status", "--check"), 1)


def test_a_connection_that_has_met_damage_leaves_the_board_unlocked(pool):
    pool.add("x")
    tear_a_page(pool.paths.board, "activity")
    pool.runtime.board.close()
    with pytest.raises(DBAPIError) as held:  # which keeps the cursor alive, as a traceback does
        pool.activity("")
    with contextlib.closing(sqlite3.connect(pool.paths.board, timeout=0)) as other:
        other.execute("BEGIN EXCLUSIVE")
    assert "malformed" in str(held.value)


@pytest.mark.parametrize("holder", ["BEGIN IMMEDIATE", "BEGIN; SELECT count(*) FROM tickets"])
def test_a_lock_is_told_only_if_it_lasts_and_a_relapse_is_no_flood(pool, telegram, looks, holder):
    @contextlib.contextmanager
    def locked():
        with contextlib.closing(sqlite3.connect(pool.paths.board)) as db:
            db.executescript(holder)
            yield

    pool.add("x")
    with locked():
        assert "is locked" in refusal(pool.run("status", "--check"), 1)
        looks(0, 20)
    looks(10)
    assert telegram.messages == []
    for _ in range(5):
        with locked():
            looks(1, 50)
        looks(10)
    assert [said.split("\n")[1][:9] for said in telegram.messages] == [
        *("The board", "Recovered", "The board")
    ]
    with locked():
        looks(3600)
    assert "Still so after 1h" in telegram.messages[3]


def test_a_run_that_finishes_while_the_board_is_locked_does_not_go_again(pool, monkeypatch):
    monkeypatch.setattr(engines, "PATIENCE", 0.1)
    ticket = pool.shell("echo >>starts; until [ -e go ]; do sleep 0.1; done; echo The result.")
    dispatch.fill(pool.runtime, KINDS)
    pool.read("starts")
    with contextlib.closing(sqlite3.connect(pool.paths.board)) as db:
        db.execute("BEGIN IMMEDIATE")
        (pool.project / "go").touch()
        until(lambda: list(pool.paths.runs.glob("*/*/exit.json")))
        settle.sweep(pool.runtime, KINDS)
        assert pool.runs()[0].ended_at is None
    done = pool.finished(ticket)
    assert (done["state"], done["summary"], len(done["runs"])) == ("done", "The result.", 1)


def test_damage_that_telegram_could_not_take_is_told_afterwards(pool, telegram, looks):
    pool.add("x")
    shutil.move(pool.paths.board, pool.root / "aside")
    telegram.refusal = (502, {"description": "Bad Gateway"})
    looks(0, 6, 3, 3)
    shutil.move(pool.root / "aside", pool.paths.board)
    telegram.refusal = None
    looks(61, 3)
    [told] = telegram.messages
    assert (telegram.refused, "Recovered" in told, "is missing" in told) == (1, True, True)


def test_postgresql_locked_read_only_emptied_or_unreachable(pool, postgres, telegram, looks):
    url = postgres.new_board()
    pool.configure(database_url=url)
    pool.add("Keep me")
    saved = backup.make(pool.runtime)
    name = url.partition("@/")[2].partition("?")[0]
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("SELECT pg_advisory_lock(19543)")
        assert "is locked" in refusal(pool.run("status", "--check"), 1)
        db.execute("SELECT pg_advisory_unlock_all()")
        db.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        shown = pool.run("status", "--check")
        assert (shown.returncode, "is read-only" in shown.stdout) == (1, True)
        db.execute(f"ALTER DATABASE {name} RESET ALL; DROP SCHEMA public CASCADE")
        db.execute("CREATE SCHEMA public")
    assert "longwatch restore" in refusal(pool.run("ticket", "list"), 1)
    pool.ask("restore", saved)
    assert pool.ask("ticket", "show", 1)["title"] == "Keep me"

    (pool.root / "link").symlink_to(postgres.folder)
    pool.configure(database_url=url.replace(str(postgres.folder), str(pool.root / "link")))
    (pool.root / "link").unlink()
    assert "check that it is reachable" in refusal(pool.run("status", "--check"), 1)
    looks(0, 30, 30, 30)
    assert len(telegram.saying("check that it is reachable")) == len(telegram.messages) == 1


def indexed(rig, count):
    """Sessions whose transcripts are gone."""
    for number in range(count):
        log = Transcript(rig, str(uuid.UUID(int=number)))  # so that they are stored in this order
        for turn in range(20):
            log.says(f"apple{number} turn {turn} " + "filler " * 200)
    rig.ask("index")
    shutil.rmtree(rig.claude_dir / "projects")
    return indexing.sessions(rig.runtime).path


def found(rig, word):
    return bool(rig.ask("search", word, "--in", "sessions"))


@pytest.mark.parametrize("harm", ["a page", "its end"])
def test_a_rebuilt_index_keeps_what_can_be_read_of_sessions_that_are_gone(pool, harm):
    whole = (path := indexed(pool, 6)).read_bytes()
    page = whole.index(b"apple2 turn 9 ") // 8192 * 8192
    torn = whole[:page] + bytes(8192) + whole[page + 8192 :]
    path.write_bytes(torn if harm == "a page" else whole[: whole.index(b"apple5 turn 9 ")])
    Transcript(pool).says("A banana.")
    saved = pool.run("backup")
    assert (saved.returncode, "without the sessions index" in saved.stderr) == (0, True)

    assert "Sessions kept: 6" in pool.run("index", "--rebuild").stderr
    assert all(found(pool, word) for word in ("banana", *(f"apple{n}" for n in range(6))))
    with indexing.sessions(pool.runtime).read() as db:
        assert db.execute("SELECT count(*) FROM events").fetchone()[0] >= 100


def test_an_index_that_is_rubbish_comes_back_by_itself_from_a_backup(pool):
    path = indexed(pool, 2)
    backup.make(pool.runtime)
    pool.ask("sessions", "forget", pool.ask("search", "apple1")[0]["session_id"])
    path.write_text("rubbish" * 999)
    background.take_a_turn(pool.runtime, None)
    assert "has been made anew" in until(pool.alerts)[0]["title"]
    assert (found(pool, "apple0"), found(pool, "apple1")) == (True, False)


@pytest.mark.stack
@pytest.mark.timeout(300)
def test_on_a_disk_that_really_fills():
    unshare = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--mount"]
    tests = Path(__file__).with_name("on_a_small_disk.py")
    argv = [*unshare, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    env = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    done = subprocess.run(argv, env=env, cwd=tests.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_beat_says_once_that_it_cannot_use_the_board(pool, monkeypatch, caplog):
    pool.add("x")
    monkeypatch.setattr(scheduler.runtime, "current", lambda: pool.runtime)
    monkeypatch.setattr(alarm, "is_worth_a_look", lambda *_: False)
    beat = scheduler.BoardScheduler.__new__(scheduler.BoardScheduler)
    beat.app = SimpleNamespace(conf=SimpleNamespace(beat_schedule={}))
    pool.runtime.board.close()
    pool.paths.board.unlink()
    for _ in range(3):
        beat.tick()
    assert caplog.text.count("Beat cannot use the board") == 1


def test_a_full_disk_is_told_also_where_only_a_ticket_names_it(pool, monkeypatch):
    (elsewhere := pool.root / "elsewhere").mkdir()
    pool.shell("true", workdir=str(elsewhere))
    as_it_is, full = Disk.of, Disk(elsewhere, -1, 0, None, is_read_only=False)
    with monkeypatch.context() as patch:
        patch.setattr(Disk, "of", lambda folder: full if folder == elsewhere else as_it_is(folder))
        vitals.take(pool.runtime)
        (alert,) = (one for one in pool.alerts() if str(elsewhere) in one["title"])
        assert alert["title"].startswith("Work is waiting: the disk is full")
    vitals.take(pool.runtime)
    assert all(one["ended_at"] for one in pool.alerts() if one["id"] == alert["id"])
