"""`longwatch git-sync`, on real repositories."""

import json
import os
import time

import pytest

from longwatch.claude.scripted_model import call, report
from longwatch.jobs import files
from longwatch.jobs.sync import leftovers, rules
from tests.support.jobs import run
from tests.support.rig import SAMPLES, refusal

# Made up, and in pieces so that no scanner takes this file for a leak.
KEY = "-----BEGIN OPENSSH PRIV{0}KEY-----\n{1}\n-----END OPENSSH PRIV{0}KEY-----\n".format(
    "ATE ", "b3BlbnNzaC1rZXk" * 4
)
TOKEN = "ghp" + "_" + "a1B2" * 9


class Repositories:
    """The user's checkout, its remote, and somebody else's clone."""

    def __init__(self, rig):
        self.rig, self.remote, self.other = rig, str(rig.root / "remote.git"), rig.root / "other"
        rig.repository(**{"notes": "one\n", "plan": "one\n", "old.db": "tracked"})
        rig.git("clone", "-q", "--bare", ".", self.remote)
        rig.git("remote", "add", "origin", self.remote)
        rig.git("push", "-qu", "origin", "main")
        rig.git("clone", "-q", self.remote, str(self.other))

    def write(self, texts):
        for name, text in texts.items():
            (path := self.rig.project / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def read(self, name):
        return (self.rig.project / name).read_text()

    def they_push(self, name, text):
        self.rig.git("-C", str(self.other), "pull", "-q")
        (self.other / name).write_text(text)
        for step in (["add", "-f", name], ["commit", "-qm", "Theirs"], ["push", "-q"]):
            self.rig.git("-C", str(self.other), *step)

    def sync(self, *args):
        found = self.rig.ask("git-sync", *args)
        return found | {"held": {one["path"]: one["reason"] for one in found["held"][::-1]}}

    def pushed(self, name):
        return self.rig.git("-C", self.remote, "show", f"main:{name}")

    @property
    def ever_pushed(self):
        listed = self.rig.git("-C", self.remote, "log", "--all", "--name-only", "--format=")
        return set(listed.splitlines()) - {"notes", "plan", "old.db", ""}


@pytest.fixture
def repo(pool):
    return Repositories(pool)


def test_secrets_and_data_stay_here_by_name_or_content_and_are_named(pool, repo):
    held = {
        "id_ed25519": (KEY, "credentials"),
        "service-account.json": (json.dumps({"private_key": KEY}), "credentials"),
        "deep/.env.local": ("A=1\n", "credentials"),
        "deploy": (KEY, "secret"),
        "cloud.json": (json.dumps({"private_key": KEY}), "secret"),
        "windows.txt": (f"use {TOKEN}\r\n".encode("utf-16"), "secret"),
        "plan": (f"one\n{TOKEN}\n", "secret"),
        "mine/a.txt": ("x", "excluded"),
        **dict.fromkeys(["old.db", "a.db-wal", "deep/B.SQLITE3", "backups/x.txt"], ("x", "data")),
        **dict.fromkeys(["deep/dump.sql.gz", "a.bak", "dump.sql"], ("x", "data")),
    }
    free = ["deep/backup.py", "id_ed25519.pub", ".env.example", "*", "-n a"]
    repo.write({name: text for name, (text, _) in held.items()})
    repo.write(dict.fromkeys([*free, "notes"], "password = ask(user)\n"))
    pool.git("add", "deploy", "a.bak")
    pool.git("init", "-q", "inner")

    found = repo.sync("--exclude", "mine/*")
    assert found["held"] == {name: why for name, (_, why) in held.items()} | {
        "inner/": "repository"
    }
    assert (found["outcome"], repo.ever_pushed, repo.pushed("plan")) == ("In sync.", {*free}, "one")
    assert pool.git("diff", "--cached", "--name-only").split() == ["a.bak", "deploy"]

    said = pool.run("git-sync", "--exclude", "mine/*").stdout
    assert "plan: it seems to hold a secret, at line 2." in said
    assert all(name in said.splitlines()[-1] for name in held)
    [alert] = pool.alerts()
    assert ("cloud.json" in alert["cause"], TOKEN in said + alert["cause"]) == (True, False)


def test_a_secret_in_an_earlier_commit_or_its_message_stops_the_push(pool, repo):
    repo.write({"settings.py": TOKEN})
    for step in (["add", "."], ["commit", "-qm", "Oops"], ["rm", "-q", "settings.py"]):
        pool.git(*step)
    pool.git("commit", "-qm", "Take it out")
    said = refusal(pool.run("git-sync"), 1)
    assert f"settings.py in commit {pool.git('rev-parse', 'HEAD~')[:10]}" in said

    pool.git("reset", "-q", "--hard", "origin/main")
    pool.git("commit", "-q", "--allow-empty", "-m", f"Use {TOKEN}")
    assert (repo.sync()["held"], repo.ever_pushed) == ({None: "secret"}, set())
    assert repo.sync("--allow", pool.git("rev-parse", "--short", "HEAD"))["pushed"]


def test_a_false_alarm_is_allowed_once_and_a_later_secret_in_that_file_is_still_held(pool, repo):
    fixture = 'password = "hunter2x9"\n'
    repo.write({"test_login.py": fixture})
    assert repo.sync()["held"] == {"test_login.py": "secret"}
    assert "is not held back" in refusal(pool.run("git-sync", "--allow", "notes"), 2)
    pool.env["LONGWATCH_CALLER"] = "orchestrator"
    assert "Only a person" in refusal(pool.run("git-sync", "--allow", "test_login.py"), 2)
    del pool.env["LONGWATCH_CALLER"]
    assert repo.sync("--allow", "test_login.py")["pushed"]
    repo.write({"test_login.py": f"import os\n{fixture}"})
    assert repo.sync()["pushed"]
    repo.write({"test_login.py": f"{fixture}{TOKEN}\n"})
    assert repo.sync()["held"] == {"test_login.py": "secret"}

    repo.they_push("theirs.py", fixture)  # what has already left is no reason to stop
    repo.sync()
    repo.write({"theirs.py": f"{fixture}more\n"})
    assert repo.sync()["committed"] == ["theirs.py"]


@pytest.mark.parametrize("diverged", [False, True])
def test_an_ignored_file_is_not_overwritten_by_the_upstreams(pool, repo, diverged):
    pool.git("config", "merge.autoStash", "true")
    repo.write({".git/info/exclude": ".env\n", ".env": "mine\n"})
    repo.they_push(".env", "theirs\n")
    if diverged:
        repo.write({"notes": "two\n"})
    assert ".env" in refusal(pool.run("git-sync"), 1)
    assert repo.read(".env") == "mine\n"
    (pool.project / ".env").unlink()
    found = repo.sync()
    assert (found["ok"], found["pulled"], found["pushed"]) == (True, 1, diverged)


def test_a_conflict_or_a_staged_version_is_left_as_it_is(pool, repo):
    repo.write({"plan": "staged\n"})
    pool.git("add", "plan")
    repo.write({"plan": "later\n", "notes": "mine\n"})
    repo.they_push("notes", "theirs\n")
    assert "There is a conflict" in refusal(pool.run("git-sync"), 1)
    assert (repo.read("notes"), repo.pushed("notes")) == ("mine\n", "theirs")
    assert (pool.git("show", ":plan"), repo.read("plan")) == ("staged", "later\n")
    pool.git("checkout", "-q", "--detach")
    assert "No branch" in refusal(pool.run("git-sync"), 1)
    assert "not in a git repository" in refusal(pool.run("git-sync", pool.root), 2)


def test_the_users_hooks_run_and_what_they_add_is_checked(pool, repo):
    hooks = pool.project / ".git" / "hooks"
    (hooks / "pre-commit").symlink_to(pool.script("tidy", "echo tidy >notes; git add notes"))
    (hooks / "pre-push").symlink_to(pool.script("veto", "echo not on Fridays >&2; exit 1"))
    repo.write({"notes": "untidy\n", os.fsdecode(b"caf\xe9"): "x"})
    pool.git("rm", "-q", "--cached", "old.db")
    assert "not on Fridays" in refusal(pool.run("git-sync"), 1)
    assert pool.git("status", "--short") == "?? old.db"
    (hooks / "pre-push").unlink()
    assert (repo.sync()["pushed"], repo.pushed("notes")) == (True, "tidy")

    pool.script("tidy", f"echo {TOKEN} >built; git add built")
    repo.write({"plan": "two\n"})
    assert (repo.sync()["held"]["built"], repo.pushed("plan")) == ("secret", "one")


def test_what_a_hook_mends_and_refuses_goes_with_the_next_sync(pool, repo):
    tidy = pool.script("tidy", "grep -qx tidy notes && exit; echo tidy >notes; echo mended; exit 1")
    (pool.project / ".git" / "hooks" / "pre-commit").symlink_to(tidy)
    repo.write({"notes": "untidy\n", "new": "x", "plan": "two\n"})
    pool.git("add", "plan")
    assert "mended" in refusal(pool.run("git-sync"), 1)
    staged = pool.git("diff", "--cached", "--name-only").split()
    assert (repo.sync()["held"], repo.pushed("notes"), staged) == ({}, "tidy", ["plan"])


def test_a_tracked_file_in_a_folder_that_is_now_ignored_is_synced(repo):
    repo.write({".editor/layout": "one"})
    repo.sync()
    repo.write({".gitignore": ".editor/\n", ".editor/layout": "two", ".editor/cache": "x"})
    assert (repo.sync()["outcome"], repo.pushed(".editor/layout")) == ("In sync.", "two")
    assert repo.ever_pushed == {".gitignore", ".editor/layout"}


def test_what_is_held_back_in_a_folder_that_was_a_file_is_not_staged(pool, repo):
    (pool.project / "plan").unlink()
    repo.write({"plan/.env": "A=1", "plan/monday": "x"})
    assert (repo.sync()["outcome"], repo.ever_pushed) == ("In sync.", {"plan/monday"})
    assert pool.git("status", "--short") == "?? plan/.env"


@pytest.mark.parametrize("way", ["forward", "back"])
def test_the_upstreams_move_of_a_submodule_is_not_undone(pool, repo, way):
    def commit_in_theme():
        pool.git("-C", "theme", "commit", "-q", "--allow-empty", "-m", "More")
        return pool.git("-C", "theme", "rev-parse", "HEAD")

    def published():
        return pool.git("-C", repo.remote, "rev-parse", "main:theme")

    pool.git("init", "-q", "theme")
    first = commit_in_theme()
    pool.git("submodule", "add", "-q", "./theme", "theme")
    repo.sync()
    ours = commit_in_theme()
    assert (repo.sync()["held"], published()) == ({}, ours)

    theirs = first if way == "back" else "1" * 40  # the sync fetches no submodule
    for step in (
        ["pull", "-q"],
        ["update-index", "--cacheinfo", f"160000,{theirs},theme"],
        ["commit", "-qm", "Another theme"],
        ["push", "-q"],
    ):
        pool.git("-C", str(repo.other), *step)
    assert repo.sync()["pulled"] == 1
    assert (repo.sync()["held"], published()) == ({"theme": "repository"}, theirs)


def test_a_branch_is_not_pushed_onto_an_upstream_of_another_name(pool, repo):
    pool.git("checkout", "-qb", "trial", "origin/main")
    repo.write({"idea": "x"})
    assert "would not push trial" in refusal(pool.run("git-sync"), 1)
    pool.git("branch", "-q", "--unset-upstream")
    assert (repo.sync()["committed"], repo.ever_pushed) == (["idea"], set())


@pytest.mark.parametrize("ending", ["failed", "cancelled", "queued", "blocked"])
def test_what_an_unfinished_ticket_left_is_not_committed(pool, repo, model, ending):
    pool.configure(tickets={"max_attempts": 2 if ending == "queued" else 1, "retry_delay": "1h"})
    repo.write({"before": "mine\n"})
    time.sleep(2 * leftovers.TICK.total_seconds())  # files' times are no finer than that
    work = "echo half >>notes; rm plan; echo x >half.py"
    if ending == "blocked":
        model.works("Half", call("Bash", command=work), report("Stuck.", "blocked"))
        ticket = pool.add("Half")
    else:
        ticket = pool.shell(f"{work}; {'sleep 600' if ending == 'cancelled' else 'exit 1'}")
    if ending == "cancelled":
        pool.drain(but=1)
        pool.read("half.py")
        assert repo.sync()["outcome"] == "A ticket is at work; not now."
        pool.run("ticket", "cancel", ticket)
    pool.drain()
    assert pool.ticket(ticket)["state"] == ending

    left = dict.fromkeys(["notes", "plan", "half.py"], "unfinished")
    assert (repo.sync()["held"], repo.ever_pushed) == (left, {"before"})
    repo.write({"after": "mine\n", "half.py": "x\ny\n"})
    assert (repo.sync()["held"], repo.ever_pushed) == (left, {"before", "after"})
    assert repo.sync("--allow", "half.py")["committed"] == ["half.py"]


def test_a_failed_tickets_commit_and_files_go_once_it_is_done(runtime, pool, repo):
    pool.configure(tickets={"max_attempts": 1})
    work = "echo x >a; git add a; git commit -qm Half; echo x >b"
    pool.finished(ticket := pool.shell(f"{work}; test -e {pool.root}/mended"))
    assert (repo.sync()["held"], repo.ever_pushed) == (
        {None: "unfinished", "b": "unfinished"},
        set(),
    )
    (pool.root / "mended").touch()
    pool.run("ticket", "retry", ticket)
    pool.drain()
    assert (repo.sync()["held"], repo.ever_pushed) == ({}, {"a", "b"})


def test_a_configured_vault_index_is_shipped_unless_it_holds_ignored_notes(pool, repo):
    index = pool.project / ".longwatch-index.sqlite3"
    pool.configure(recall={"vaults": [{"path": str(pool.project), "index": str(index)}]})
    repo.write({"pears.md": "Pears ripen late.", "other.sqlite3": "x"})
    pool.ask("index")
    assert repo.sync()["held"] == {"other.sqlite3": "data"}
    pool.git("-C", str(repo.other), "pull", "-q")
    assert (repo.other / index.name).read_bytes() == index.read_bytes()

    repo.write({".gitignore": "diary/\n", "diary/monday.md": "Private."})
    pool.ask("index")
    assert repo.sync()["held"][index.name] == "ignored_notes"
    assert repo.sync("--allow", index.name)["committed"] == [index.name]


def test_a_file_that_is_too_large_to_check_is_held(repo):
    with (repo.rig.project / "film").open("wb") as file:
        file.truncate(rules.LARGEST + 1)
    assert repo.sync()["held"] == {"film": "too_large"}


@pytest.mark.parametrize("released", [False, True])
def test_the_example_job_and_the_released_one_run_this_command(pool, repo, released):
    pool.run("init", "--example", "git-sync")
    if released:
        old = (SAMPLES / "jobs" / "git-sync-0.1.0.md").read_text()
        (pool.runtime.jobs_dir / "git-sync.md").write_text(old)
        (pool.runtime.jobs_dir / "mine.md").write_text(old.replace("*.rdb", "*.rdb *.tax"))
        assert "--exclude GLOB" in files.load(pool.runtime).broken["mine"]
    repo.write({"id_ed25519": KEY, "idea": "x"})
    assert run(pool, "git-sync")["summary"] == "In sync. Held back: id_ed25519."
    assert repo.ever_pushed == {"idea"}


def test_a_job_that_reaches_another_installation_syncs_nothing(pool, repo):
    pool.env |= {"LONGWATCH_JOB": "git-sync", "LONGWATCH_RUN": "elsewhere"}
    assert "another installation's" in refusal(pool.run("git-sync"), 2)
