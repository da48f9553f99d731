"""Tests on a disk that really fills. `test_damage.py` runs them, in a mount namespace of their own.

Longwatch, Claude Code's folder, the project and the temporary folder are all on that disk.
"""

import contextlib
import itertools
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from longwatch.alerts import alarm
from longwatch.claude.scripted_model import Reply, report
from longwatch.host.git import Git, GitError
from longwatch.landing import checkouts
from longwatch.runs import dispatch, settle
from longwatch.tasks.work_kinds import KINDS
from tests.support import doctor
from tests.support.landings import Shop
from tests.support.rig import UNSANDBOXED, Rig, bash, until


@pytest.fixture
def rig(request, model):
    root = Path(tempfile.mkdtemp(prefix="lw-")).resolve()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m,nr_inodes=3000", "none", root], check=True
    )
    rig, failures = Rig(root, model.url), request.session.testsfailed
    yield rig
    if request.session.testsfailed > failures:
        rig.describe()
    try:
        rig.tear_down()
    finally:
        subprocess.run(["umount", "--lazy", root], check=True)
        root.rmdir()


def fill(rig, *, inodes=False):
    (ballast := rig.root / "ballast").mkdir(exist_ok=True)
    with contextlib.suppress(OSError):
        if inodes:
            for number in itertools.count():
                (ballast / str(number)).touch()
        with (ballast / "bytes").open("ab", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass


@contextlib.contextmanager
def full(rig, **how):
    fill(rig, **how)
    try:
        yield
    finally:
        shutil.rmtree(rig.root / "ballast")


def held(signals, name):
    """A script that counts its start, and waits. Its files are on another disk."""
    return f"echo >>{signals}/{name}; until [ -e {signals}/go ]; do sleep 0.1; done"


def starts(signals, name):
    return len((signals / name).read_text()) if (signals / name).exists() else 0


def test_a_stack_says_it_once_loses_nothing_and_goes_on(pool, model, telegram, tmp_path):
    shop, gate = Shop(pool), model.gate()
    pool.configure(orchestrator={"enabled": True}, tickets={"max_attempts": 1}, **UNSANDBOXED)
    commit = bash("echo new >new.txt; git add -A; git commit -qm New")
    model.works("Add it", commit, replace(report("Added."), after=gate))
    model.when("deploy the shop", Reply("Deployed.", after=gate))
    pool.up()
    ticket, message = pool.add("Add it"), pool.tell("deploy the shop")
    pool.until_message(message, "delivered")
    until(lambda: sum(request.is_worker for request in model.requests) == 2)

    with full(pool):
        gate.set()
        [output] = pool.paths.runs.glob("ticket-1/*/output")
        until(lambda: fill(pool) or '"type":"result"' in output.read_text())
        until(lambda: fill(pool) or telegram.messages)
        checked = pool.run("status", "--check")
        assert (checked.returncode, "The disk is full" in checked.stdout) == (1, True)

    done = pool.finished(ticket)
    assert (done["state"], len(done["runs"]), shop.landed()) == ("done", 1, [ticket])
    pool.until_message(message)
    assert model.turns[-1].conversation.count("deploy the shop") == 1
    until(lambda: telegram.saying("Recovered after"))
    assert "The disk is full" in telegram.messages[0]
    assert len(telegram.messages) == 2, telegram.messages
    assert pool.run("status", "--check").returncode == 0


@pytest.mark.parametrize("inodes", [False, True], ids=["bytes", "inodes"])
def test_no_run_goes_again_that_finished_and_no_attempt_is_spent(pool, tmp_path, inodes):
    pool.configure(tickets={"max_attempts": 1, "max_running": 3})
    write = "head -c 4M /dev/zero >$HOME/$$"
    finishes = pool.shell(f"{held(tmp_path, 'finishes')}; echo The result.")
    fails = pool.shell(f"{held(tmp_path, 'fails')}; {write}")
    checked = pool.shell(f"echo >>{tmp_path}/work", verify=f"{held(tmp_path, 'check')}; {write}")
    dispatch.fill(pool.runtime, KINDS)
    until(lambda: all(starts(tmp_path, name) for name in ("finishes", "fails", "check")))
    waits = pool.shell("true")

    with full(pool, inodes=inodes):
        (tmp_path / "go").touch()
        until(lambda: len(list(pool.paths.runs.glob("*/*/exit.json"))) == 2)
        settle.sweep(pool.runtime, KINDS)
        dispatch.fill(pool.runtime, KINDS)
        assert [run.ended_at for run in pool.runs()] == [None] * 3
        state = pool.status()
        assert ("inodes" if inodes else "MiB") in state["damage"][0]["text"]
        assert state["waiting"].startswith(f"ticket {waits} waits: the disk is full")
        assert "run logs" in pool.run("audit", "--sizes").stdout
        assert doctor.finding(pool, "disk")["state"] == "failed"

    ended = [pool.finished(number) for number in (finishes, fails, checked, waits)]
    assert [(one["state"], one["attempts"]) for one in ended] == [("done", 1)] * 4
    assert ended[0]["summary"] == "The result."
    assert ended[1]["runs"][0]["reason_code"] == "disk_full"
    assert [starts(tmp_path, name) for name in ("finishes", "work")] == [1, 1]


def test_work_that_fills_the_disk_itself_fails_in_the_end(pool):
    pool.configure(tickets={"max_attempts": 1})
    ticket = pool.finished(pool.shell("cat /dev/zero >big; sleep 0.5; rm big; exit 1"))
    assert (ticket["state"], len(ticket["runs"])) == ("failed", 4)
    assert "was full during the run" in ticket["reason"]


def test_a_landing_that_fills_the_disk_leaves_no_half_of_a_file(pool, tmp_path):
    pool.repository(**{"a.txt": "old\n", "big.txt": "old\n"})
    old = pool.git("rev-parse", "main")
    pool.git("switch", "-qc", "work")
    (pool.project / "a.txt").write_text("new\n")
    (pool.project / "big.txt").write_text("a line\n" * 400_000)
    pool.git("commit", "-qam", "Work")
    new, git = pool.git("rev-parse", "work"), Git(pool.project, pool.env)
    pool.git("switch", "-q", "main")

    (room := pool.root / "room").write_bytes(bytes(1 << 20))
    with full(pool):
        room.unlink()
        with pytest.raises(GitError):
            checkouts.advance(git, "main", old, new, tmp_path)
    checkouts.undo_if_cut_off(git, tmp_path)
    assert (pool.git("status", "--porcelain"), git.head()) == ("", old)


def test_a_read_only_board_is_named_and_told_and_costs_no_run(pool, telegram, tmp_path):
    ticket = pool.shell(held(tmp_path, "run"))
    dispatch.fill(pool.runtime, KINDS)
    until(lambda: starts(tmp_path, "run"))
    pool.runtime.board.close()
    subprocess.run(["mount", "-o", "bind,ro", pool.paths.board, pool.paths.board], check=True)
    checked = pool.run("status", "--check")
    assert (checked.returncode, "is read-only" in checked.stdout) == (1, True)
    assert "is read-only" in pool.run("ticket", "add", "y").stderr
    alarm.look(pool.runtime, at_once=True)
    assert len(telegram.saying("is read-only")) == 1

    (tmp_path / "go").touch()
    until(lambda: list(pool.paths.runs.glob("*/*/exit.json")))
    settle.sweep(pool.runtime, KINDS)
    assert pool.runs()[0].ended_at is None
    subprocess.run(["umount", "--lazy", pool.paths.board], check=True)
    assert (pool.finished(ticket)["state"], starts(tmp_path, "run")) == ("done", 1)
