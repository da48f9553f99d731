"""What a restore keeps of the time since its backup, and what it says it changed."""

import shutil
import subprocess
from datetime import timedelta

import pytest

from longwatch.access import tokens
from longwatch.alerts import record
from longwatch.audit import backup, restore
from longwatch.clock import utcnow
from longwatch.runs import dispatch
from longwatch.store.tokens import TokenScope, Use
from longwatch.tasks.work_kinds import KINDS
from tests.support.transcripts import Transcript


def works(rig, secret, use=Use.API):
    return bool(tokens.check(rig.runtime, secret, use))


def facts(rig):
    return {fact["text"] for fact in rig.ask("memory", "list")}


def test_a_revoked_token_stays_revoked_and_a_newer_one_works(runtime, pool):
    kept, revoked, replaced = (tokens.add(runtime, name, TokenScope.READ) for name in "abc")
    cookie = tokens.sign_in(runtime, tokens.sign_in_link(runtime).partition("=")[2])
    file = pool.ask("backup")["path"]
    for name in "bc":
        tokens.revoke(runtime, name)
    tokens.sign_out(runtime, cookie)
    newer = tokens.add(runtime, "c", TokenScope.READ)
    assert pool.ask("restore", file)["revoked_tokens"] == ["b", "c", "dashboard"]
    assert [works(pool, one) for one in (kept, newer, revoked, replaced)] == [1, 1, 0, 0]
    assert not works(pool, cookie, Use.COOKIE)

    pool.configure(database_url=f"sqlite:///{pool.root}/blank")
    pool.ask("restore", file)
    assert [works(pool, one) for one in (kept, revoked, replaced)] == [1, 0, 0]


@pytest.mark.sqlite
def test_a_revocation_outlasts_the_loss_of_the_board(pool):
    kept, revoked = (tokens.add(pool.runtime, name, TokenScope.READ) for name in "ab")
    file = pool.ask("backup")["path"]
    pool.ask("token", "revoke", "b")
    pool.runtime.board.close()
    pool.paths.board.write_text("rubbish" * 999)
    pool.ask("restore", file)
    assert (works(pool, kept), works(pool, revoked)) == (True, False)


def test_a_restore_lists_what_it_changed_and_leaves_the_work_paused(pool):
    cancelled, finished, same = pool.add("Deploy"), pool.shell("true"), pool.add("X", backlog=True)
    file = pool.ask("backup")["path"]
    pool.ask("ticket", "cancel", cancelled)
    pool.finished(finished)
    pool.ask("ticket", "comment", same, "Mind the cache.")
    later, message = pool.add("Filed later"), pool.tell("hello")
    done = pool.ask("restore", file)
    assert [(c["kind"], c["id"], c["change"], c["was"], c["now"]) for c in done["changes"]] == [
        ("ticket", cancelled, "open again", "cancelled", "queued"),
        ("ticket", finished, "open again", "done", "queued"),
        ("ticket", later, "gone", "queued", None),
        ("message", message, "gone", "pending", None),
        ("ticket", same, "lost comments", 1, 0),
    ]
    pool.ask("ticket", "cancel", finished)
    dispatch.fill(pool.runtime, KINDS)
    assert (pool.runs(), pool.status()["paused"][0]["reason"]) == ([], "restore")

    said = pool.run("restore", done["before"]).stdout
    assert all(words in said for words in ("Filed later", "back", "longwatch resume"))
    assert pool.ask("resume") == []


def test_memory_is_merged_fact_by_fact(pool):
    ids = {text: pool.ask("memory", "add", text)["id"] for text in ("Lost.", "Dropped.", "Old.")}
    file = pool.ask("backup")["path"]
    for lost in (pool.project / ".longwatch", pool.paths.data / "memory-copies"):
        shutil.rmtree(lost)
    for text in ("Made anew.", "Dropped.", "Old."):
        pool.ask("memory", "add", text)
    pool.ask("memory", "forget", ids["Dropped."])
    page = pool.project / ".longwatch/memory/notes.md"
    page.write_text(page.read_text().replace("- Old.", "- Reworded."))
    assert pool.ask("restore", file)["facts"] == {str(pool.project): 1}
    assert facts(pool) == {"Lost.", "Made anew.", "Reworded."}


def test_a_memory_waits_for_its_project_and_one_that_is_off_stays_off(pool):
    absent, off = pool.root / "absent", pool.root / "off"
    for project in (absent, off):
        project.mkdir()
        pool.ask("memory", "add", "A fact.", "--project", project)
    shutil.rmtree(absent)
    file = pool.ask("backup")["path"]
    pool.ask("memory", "off", "--project", off)
    for lost in (off / ".longwatch", pool.paths.data / "memory-copies"):
        shutil.rmtree(lost)
    pool.ask("restore", file)
    assert not absent.exists()
    absent.mkdir()
    assert [len(pool.ask("memory", "list", "--project", one)) for one in (absent, off)] == [1, 0]
    assert list(off.iterdir()) == []


def test_sessions_are_merged_and_a_forgotten_one_stays_out(pool):
    old, cut, private = (Transcript(pool).says(word) for word in ("quince", "medlar", "taxes"))
    cut.says("damson").says("sloe")
    pool.ask("index")
    file = pool.ask("backup")["path"]
    pool.ask("sessions", "forget", private.id)
    shutil.rmtree(pool.paths.indexes)
    old.path.unlink()
    cut.path.write_text("")
    cut.says("bullace")
    newer = Transcript(pool).says("lychee")
    pool.ask("index")
    newer.path.unlink()
    assert pool.ask("restore", file)["sessions"] == 2
    words = {"quince": [old.id], "lychee": [newer.id], "taxes": []}
    words |= {"damson": [cut.id], "bullace": [cut.id]}
    found = {w: [h["session_id"] for h in pool.ask("search", w, "--in", "sessions")] for w in words}
    assert found == words


def test_a_fault_of_the_backups_day_is_not_said_to_be_still_so(pool):
    with pool.runtime.board.write() as db:
        record.fault(db, backup.FAILING, "The daily backup fails.")
        record.fault(db, "duty.another-machine.tidying", "Longwatch keeps failing at tidying.")
        record.failure(db, "job.failing:tidy", "The job tidy has failed.", "", push_at=utcnow())
    restore.restore(pool.runtime, backup.make(pool.runtime))
    with pool.runtime.board.read() as db:
        assert record.due_reminders(db, utcnow() + timedelta(days=1)) == []
        assert [fault.key for fault in record.open_faults(db)] == ["job.failing:tidy"]


def test_a_repository_of_job_files_keeps_its_newer_commits_and_a_lost_one_comes_back(pool):
    (jobs := pool.runtime.jobs_dir).mkdir()

    def git(*words):
        command = ["git", "-C", jobs, "-c", "user.name=A", "-c", "user.email=a@example.org", *words]
        return subprocess.check_output(command, env=pool.env, text=True).split()

    git("init")
    git("commit", "--allow-empty", "-m", "older")
    file = backup.make(pool.runtime)
    git("commit", "--allow-empty", "-m", "newer")
    git("gc")  # after which the branch has no file of its own
    restore.restore(pool.runtime, file)
    assert git("log", "--format=%s") == ["newer", "older"]

    shutil.rmtree(jobs)
    restore.restore(pool.runtime, file)
    assert git("log", "--format=%s") == ["older"]
