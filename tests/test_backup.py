"""Backups, on both databases and from one to the other."""

import os
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, text, update

from longwatch.audit import backup
from longwatch.clock import utcnow
from longwatch.recall import indexing
from longwatch.runs import spending
from longwatch.store import archive, migrations, tables
from longwatch.store.activity import Activity
from tests.support.rig import Rig, refusal
from tests.support.transcripts import Transcript


def rows(runtime):
    with runtime.board.read() as db:
        kept = (t for t in tables.metadata.sorted_tables if t.name not in ("activity", "pauses"))
        return {t.name: sorted(map(repr, db.execute(select(t)))) for t in kept}


@pytest.fixture
def today(monkeypatch):
    """Midnight does not pass meanwhile."""
    now = utcnow()
    monkeypatch.setattr(backup, "utcnow", lambda: now)
    return f"{now:%F}"


def test_a_backup_comes_back_whole_also_on_the_other_database(runtime, pool, postgres):
    log = Transcript(pool).says("Never use tabs here.")
    pool.finished(pool.shell("printf 'é\\n'", key="k"))
    pool.add("later", after=[1], backlog=True)
    pool.tell("hello")
    with runtime.board.write() as db:
        spending.add(runtime, db, spending.TICKETS, 7, 0.5)
    [fact] = pool.ask("memory", "list")
    before, file = rows(runtime), pool.ask("backup", pool.root)["path"]

    log.path.unlink()
    for lost in (
        pool.paths.indexes,
        pool.project / ".longwatch",
        pool.paths.data / "memory-copies",
    ):
        shutil.rmtree(lost)
    pool.add("after the backup")
    kept = pool.ask("restore", file)["before"]
    assert rows(runtime) == before
    assert pool.ask("memory", "list") == [fact]
    assert pool.ask("memory", "verify")["broken"] == []
    assert pool.add("next") == 4  # whoever filed number 3 must not get this one's result

    other = f"sqlite:///{pool.root}/other" if runtime.is_shared else postgres.new_database()
    pool.configure(database_url=other)
    (pool.paths.worktrees / "ticket-7").mkdir(parents=True)
    pool.ask("restore", file)
    assert rows(pool.runtime) == before
    assert pool.add("next") == 8
    pool.ask("restore", kept)
    assert pool.ticket(3)["title"] == "after the backup"


def test_on_a_blank_machine_the_restored_settings_say_where_the_board_goes(pool):
    pool.configure(database_url=f"sqlite:///{pool.root}/elsewhere")
    pool.add("x")
    file = backup.make(pool.runtime)
    pool.runtime.board.close()
    for lost in (pool.paths.config, pool.root / "elsewhere"):
        lost.unlink()
    assert pool.ask("restore", file)["files"] == [str(pool.paths.config)]
    assert pool.ticket(1)["title"] == "x"


def test_a_damaged_index_does_not_stand_in_the_way_of_a_restore(pool):
    Transcript(pool).says("Never use tabs here.")
    pool.ask("index")
    file = backup.make(pool.runtime)
    indexing.sessions(pool.runtime).path.write_text("rubbish" * 999)
    assert pool.ask("restore", file)["before"].endswith(".tar.gz")
    assert pool.ask("search", "tabs", "--in", "sessions")


def test_a_backup_among_writers_is_of_one_moment(runtime, pool):
    with ThreadPoolExecutor(1) as aside:
        writing = aside.submit(lambda: [pool.add("x") for _ in range(60)])
        made = [backup.make(runtime) for _ in range(3)]
        writing.result()
    for path in made:
        with archive.reading(path, pool.root) as (folder, _):
            lines = (folder / archive.ROWS).read_text()
        assert lines.count('["tickets"') == lines.count('"ticket.added"')


@pytest.mark.sqlite
def test_a_bad_or_newer_backup_changes_nothing_and_a_damaged_board_is_kept(pool):
    pool.add("x")
    good, before = backup.make(pool.runtime), pool.paths.board.read_bytes()
    raw = good.read_bytes()
    with archive.writing(pool.root / "newer", {}) as folder:
        (folder / archive.ROWS).write_text('"9999"\n')
    (pool.root / "cut").write_bytes(raw[:-6])
    (pool.root / "text").write_text("hello")
    tarfile.open(pool.root / "empty", "w:gz").close()
    causes = {"newer": "newer", "cut": "cannot be read", "text": "cannot be read"}
    for name, words in (causes | {"empty": "not a backup", "none": "no file"}).items():
        assert words in refusal(pool.run("restore", pool.root / name), 2)
    assert "exists" in refusal(pool.run("backup", good), 2)
    assert pool.paths.board.read_bytes() == before

    pool.runtime.board.close()
    pool.paths.board.write_text("rubbish" * 999)
    assert ".damaged-" in pool.ask("restore", good)["before"]
    assert pool.ticket(1)["title"] == "x"


def test_a_board_is_backed_up_before_it_is_upgraded(runtime, pool):
    with runtime.board._writer.begin() as connection:
        connection.execute(text("DROP TABLE IF EXISTS alembic_version"))
        tables.metadata.drop_all(connection)
        migrations.upgrade(connection, "0001")
        connection.execute(text("INSERT INTO hosts (name) VALUES ('old')"))
    pool.ask("status")
    [kept] = runtime.backups.glob("before-upgrade-0001-*")
    upgraded = rows(runtime)
    pool.tell("later")
    pool.ask("restore", kept)
    assert rows(runtime) == upgraded
    assert "'old'" in upgraded["hosts"][0]


@pytest.mark.parametrize("keep", [0, 2])
def test_one_backup_a_day_is_kept(pool, keep, today):
    pool.configure(backup={"keep": keep})
    a_day_old(pool)
    pool.runtime.backups.mkdir()
    for day in ("01", "02"):
        (pool.runtime.backups / f"daily-2020-01-{day}-000000.tar.gz").touch()
    (killed := pool.runtime.backups / ".draft-x").mkdir()
    os.utime(killed, (0, 0))
    backup.daily(pool.runtime)
    backup.daily(pool.runtime)
    assert killed.exists() == (not keep)
    days = [path.name[6:16] for path in sorted(pool.runtime.backups.glob("daily-*"))]
    assert days == (["2020-01-02", today] if keep else ["2020-01-01", "2020-01-02"])


def test_turning_the_daily_backup_off_ends_its_alert(pool):
    (taken := pool.root / "taken").touch()
    pool.configure(backup={"dir": str(taken / "backups")})
    a_day_old(pool)
    backup.daily(pool.runtime)
    assert [alert["key"] for alert in pool.status()["alerts"]] == [backup.FAILING]
    pool.configure(backup={"keep": 0})
    backup.daily(pool.runtime)
    assert pool.status()["alerts"] == []


def a_day_old(rig):
    rig.add("x")
    with rig.runtime.board.write() as db:
        db.execute(update(Activity).values(at=utcnow() - timedelta(days=1)))


@pytest.mark.sqlite
def test_two_installations_that_share_a_folder_each_keep_their_own(pool, model, today):
    (shared := pool.root / "shared").mkdir()
    (unmarked := shared / "daily-2020-01-01-000000.000.tar.gz").touch()
    (pool.root / "second").mkdir()
    both = [pool, Rig(pool.root / "second", model.url)]
    for rig in both:
        rig.configure(backup={"dir": str(shared), "keep": 1})
        a_day_old(rig)
        rig.tell(str(rig.root))
        backup.daily(rig.runtime)
    first, second = (set(shared.glob(f"*-{r.runtime.installation}.tar.gz")) for r in both)
    assert len(first) == len(second) == 1
    for made in (*first, *second):
        made.rename(shared / made.name.replace(today, "2020-02-02"))
    backup.daily(pool.runtime)
    kept = sorted(path.name[6:16] for path in shared.iterdir())
    assert kept == ["2020-01-01", "2020-02-02", today]
    assert unmarked.exists()
    both[1].runtime.board.close()


def test_links_that_lead_nowhere_or_in_a_circle_stop_neither_backup_nor_restore(pool):
    (jobs := pool.runtime.jobs_dir).mkdir()
    (jobs / "tidy.md").write_text("Tidy.")
    (pool.root / "linked.md").write_text("Linked.")
    links = {
        ".#tidy.md": "me@host.1",
        "self": "self",
        "up": ".",
        "linked.md": pool.root / "linked.md",
    }
    for name, target in links.items():
        (jobs / name).symlink_to(target)
    file = pool.ask("backup")["path"]
    for lost in (jobs / "tidy.md", pool.root / "linked.md"):
        lost.unlink()
    assert pool.ask("restore", file)["files"] == [str(jobs / "linked.md"), str(jobs / "tidy.md")]
    assert (jobs / "linked.md").read_text() == "Linked."


def test_a_damaged_index_is_made_anew_for_the_daily_backup(pool):
    Transcript(pool).says("Never use tabs here.")
    pool.ask("index")
    a_day_old(pool)
    indexing.sessions(pool.runtime).path.write_text("rubbish" * 999)
    backup.daily(pool.runtime)
    [made] = pool.runtime.backups.glob("daily-*")
    with tarfile.open(made) as tar:
        assert {archive.ROWS, "memory-0/corrections.md"} <= set(tar.getnames())
    assert "has been made anew" in str(pool.ask("alerts"))
