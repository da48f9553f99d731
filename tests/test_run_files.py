"""A run's files are typed and versioned, and a failed git call is no empty answer."""

import json

import pytest

from longwatch.host import locks, processes
from longwatch.host.git import Git, GitError
from longwatch.runs import dispatch, evidence, records
from longwatch.runs.folder import TAG, RunFolder
from longwatch.tasks.work_kinds import KINDS
from tests.support.rig import until

pytestmark = pytest.mark.rules

WORK = {"argv": ["x"], "name": "work", "input": "input", "output": "output", "errors": "errors"}
VERIFY = {"argv": ["x"], "name": "verify", "input": None, "output": "verify", "errors": "verify"}
SPEC_1 = {"version": 1, "cwd": "/", "timeout": 60.0, "stall_after": 60.0, "memory_limit": None}
SPEC_1["steps"] = [step | {"cwd": None, "agent": None} for step in (WORK, VERIFY)]


def judged(folder, exits):
    (folder / "spec.json").write_text(json.dumps(SPEC_1))
    (folder / "exit.json").write_text(exits if isinstance(exits, str) else json.dumps(exits))
    found = evidence.judge(RunFolder(folder, ""), is_agent=False)
    return found.outcome, found.code


def test_a_run_that_the_first_release_planned_is_judged_by_its_steps(tmp_path):
    for code, expected in ((0, ("done", None)), (1, ("failed", "verify"))):
        steps = {"work": {"code": 0, "ended": None}, "verify": {"code": code, "ended": None}}
        assert judged(tmp_path, {"version": 1, "steps": steps}) == expected


@pytest.mark.parametrize(
    "exits",
    ["", '{"version": 1, "ste', {"version": 9, "steps": {}}, {"version": 1, "steps": {"work": 0}}],
)
def test_a_damaged_or_newer_file_is_named_and_is_not_the_tickets_fault(tmp_path, exits):
    assert judged(tmp_path, exits) == ("lost", "unreadable")


def test_a_damaged_spec_ends_its_run_and_the_ticket_goes_on(pool):
    number = pool.shell("until [ -e go ]; do sleep 0.05; done")
    pool.drain(but=1)
    folder = records.folder_of(pool.runtime, pool.runs()[0])
    until(folder.output.exists)
    (folder.path / "spec.json").write_text("{")
    (pool.project / "go").touch()
    ticket = pool.finished(number)
    assert [run["reason_code"] for run in ticket["runs"]] == ["unreadable", None]
    assert "spec.json is damaged" in ticket["runs"][0]["reason"]


def test_a_git_call_that_fails_or_hangs_raises(pool):
    pool.repository()
    with pytest.raises(GitError, match="nosuch"):
        pool.runtime.git(pool.project).run("rev-list", "nosuch..HEAD")
    pool.script("git", "exec sleep 60")
    with pytest.raises(GitError, match="did not end"):
        Git(pool.project, {"PATH": f"{pool.root}:/bin"}).run("rev-parse", "HEAD", timeout=0.1)


def test_a_ticket_is_not_credited_with_the_history_when_git_fails(pool):
    pool.repository()
    pool.configure(tickets={"max_attempts": 1})
    pool.script("git", '! echo "$*" | grep -q rev-parse || exit 128; PATH=${PATH#*:} exec git "$@"')
    pool.agent_env(PATH=f"{pool.root}:{pool.env['PATH']}")
    ticket = pool.finished(pool.shell("true"))
    assert (ticket["state"], ticket["commits"]) == ("failed", [])
    assert "git rev-parse" in ticket["reason"]


def test_our_git_runs_no_hook_or_monitor_that_an_agent_could_have_written(pool):
    pool.repository()
    planted = pool.script("post-checkout", f"touch {pool.root}/ran")
    pool.git("config", "core.hooksPath", str(pool.root))
    pool.git("config", "core.fsmonitor", planted)
    assert pool.finished(pool.shell("true", worktree=True))["state"] == "done"
    pool.runtime.git(pool.project).uncommitted()
    assert not (pool.root / "ran").exists()


def test_a_failure_is_told_without_the_rules_around_its_last_line(pool):
    pool.configure(tickets={"max_attempts": 1})
    ticket = pool.shell("true", verify="echo '===== 2 failed ====='; echo ------; false")
    assert pool.finished(ticket)["reason"].endswith("code 1: 2 failed")


def test_a_runner_that_is_killed_while_its_run_is_planned_fails_no_ticket(pool, monkeypatch):
    prepare = RunFolder.prepare

    def kill_first(folder, *args):
        monkeypatch.undo()
        processes.end(until(lambda: processes.tagged(TAG, folder.tag)), grace=0)
        prepare(folder, *args)

    monkeypatch.setattr(RunFolder, "prepare", kill_first)
    assert pool.finished(pool.shell("true"))["state"] == "done"
    assert [run.outcome for run in pool.runs()] == ["lost", "done"]


def test_the_runner_of_a_run_that_cannot_be_planned_does_nothing_and_frees_its_locks(pool):
    (gone := pool.root / "gone").mkdir()
    ticket = pool.shell("true", workdir=str(gone))
    gone.rmdir()
    dispatch.fill(pool.runtime, KINDS)
    folder = records.folder_of(pool.runtime, pool.runs()[0])
    assert "is gone" in pool.ticket(ticket)["reason"]
    assert not any([folder.has_runner, folder.has_ended, locks.is_held(folder.work_lock)])
    assert not (folder.path / "runner.log").read_text()
