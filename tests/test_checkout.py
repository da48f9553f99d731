"""A person's uncommitted work outlasts any ticket or job in their checkout."""

import os
import subprocess
import time

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from longwatch.checkout import copies, saving
from longwatch.claude.scripted_model import report
from longwatch.runs import records
from tests.support.rig import bash, until

# None stands for a file that they have deleted.
THEIRS = {
    "edited": "mine\n",
    "staged": "mine, staged\n",
    "half": "mine, and more\n",
    "deleted": None,
    "new file": "a draft\n",
    "notes/deep/[x].md": "a note\n",
    ".env": "SECRET=1\n",
}
ORDINARY = [
    "git restore .",
    "git checkout -- .",
    "git reset -q --hard",
    "git reset -q",
    "git reset -q --hard HEAD~",
    "git clean -fdq",
    "git clean -fdxq",
    "git stash -q",
    "git stash -q -u",
    "git stash -q --all",
    "git stash pop -q",
    "git stash clear",
    "git checkout -q -b fix",
    "git checkout -q -f other",
    "git checkout -q --detach",
    "git checkout -q other -- edited",
    "git branch -D main",
    "git add -A",
    "git commit -qam Work",
    "git commit -q --amend -m Amended",
    "git merge other",
    "git rebase other",
    "git rm -qf edited",
    "git mv -f staged moved",
    "git gc -q --prune=now",
    "echo theirs >>edited",
    "echo theirs >made",
]


def dirty(rig):
    names = ("edited", "staged", "half", "deleted", "clean")
    rig.repository(**dict.fromkeys(names, "committed\n"), **{".gitignore": ".env\n*.db*\n"})
    for branch, text in (("other", "other\n"), ("main", "second\n")):
        rig.git("checkout", "-qB", branch, "main")
        (rig.project / "edited").write_text(text)
        rig.git("commit", "-qam", branch)
    (rig.project / "clean").write_text("stashed\n")
    rig.git("stash", "-q")
    (rig.project / "half").write_text("mine\n")
    rig.git("add", "half")
    for name, text in THEIRS.items():
        (path := rig.project / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    rig.git("add", "staged")


def on_disk(rig):
    return {n: p.read_text() if (p := rig.project / n).exists() else None for n in THEIRS}


def in_ref(rig, ref, name):
    shown = subprocess.run(["git", "-C", rig.project, "show", f"{ref}:{name}"], capture_output=True)
    return None if shown.returncode else shown.stdout.decode()


def test_an_agent_that_discards_and_leaves_the_branch_harms_nothing(pool, model):
    dirty(pool)
    before = pool.git("status", "--porcelain")
    work = "git checkout -q -b fix && echo fixed >clean && git commit -qm Fix clean"
    model.works("Fix", bash("git reset -q --hard; git clean -fdxq"), bash(work), report("Fixed."))
    ticket = pool.finished(pool.add("Fix"))

    assert (on_disk(pool), pool.git("status", "--porcelain")) == (THEIRS, before)
    assert (pool.git("branch", "--show-current"), ticket["branch"]) == ("main", "fix")
    assert ticket["commits"] == [pool.git("rev-parse", "fix")]
    assert (ticket["saved_refs"], pool.git("for-each-ref", "refs/longwatch")) == ([], "")
    assert "that the run discarded is back" in pool.run("ticket", "wait", 1).stdout


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(ORDINARY), min_size=1, max_size=5))
@example(["git checkout -q -b fix", "git add -A", "git commit -qam Work"])
@example(["git stash -q --all", "git stash clear", "git gc -q --prune=now"])
@example(["git stash -q -u", "git rebase other"])
@example(["git checkout -q -f other", "git branch -D main", "echo theirs >>edited"])
def test_whatever_git_commands_run_each_file_is_in_place_or_in_the_named_ref(pool, commands):
    subprocess.run(["find", pool.project, "-mindepth", "1", "-delete"], check=True)
    dirty(pool)
    stash = pool.git("rev-parse", "stash")
    ticket = pool.finished(
        pool.shell("\n".join(f"{line} </dev/null" for line in [*commands, "true"]))
    )

    assert ticket["state"] == "done"
    assert not [note for note in ticket["notes"] if "could not" in note]
    for name, found in on_disk(pool).items():
        if found != THEIRS[name]:
            [ref] = [ref for ref in ticket["saved_refs"] if not ref.endswith("-left")]
            assert in_ref(pool, ref, name) == THEIRS[name], name
            assert any(ref in note for note in ticket["notes"])
    assert pool.git("branch", "--show-current") == "main"
    assert stash in pool.git("stash", "list", "--format=%H")


def test_where_the_run_changed_the_same_file_its_work_stays_and_the_ref_is_named(pool):
    dirty(pool)
    work = "echo theirs >edited; git commit -qm Work edited; mv 'new file' moved; echo X >.env"
    ticket = pool.finished(pool.shell(work))
    [ref], found = ticket["saved_refs"], on_disk(pool)
    assert (found["edited"], found["new file"], in_ref(pool, ref, "edited")) == (
        "theirs\n",
        None,
        "mine\n",
    )
    assert f"git diff {ref}" in pool.run("ticket", "show", 1).stdout
    assert in_ref(pool, ref, ".env") is None  # a secret has no place among git's objects
    [kept] = records.folder_of(pool.runtime, pool.runs()[0]).path.glob("saved/*")
    assert (kept / ".env").read_text() == THEIRS[".env"]
    assert any(str(kept) in note for note in ticket["notes"])


def test_a_run_may_undo_what_an_earlier_run_of_its_ticket_left(pool):
    dirty(pool)
    first = "echo debug >debug; echo wrong >clean; touch ../tried; exit 1"
    ticket = pool.finished(
        pool.shell(f"[ -e ../tried ] || {{ {first}; }}; rm debug; git restore clean")
    )
    assert (ticket["attempts"], on_disk(pool)) == (2, THEIRS)
    assert not (pool.project / "debug").exists()
    # A person who wrote them during the first run would have left the same traces.
    [ref], [note] = ticket["saved_refs"], ticket["notes"]
    assert (in_ref(pool, ref, "debug"), in_ref(pool, ref, "clean")) == ("debug\n", "wrong\n")
    assert ref in note


def test_large_files_and_nested_repositories_come_back_but_a_stale_journal_does_not(
    pool, monkeypatch
):
    monkeypatch.setattr(saving, "LARGE", 1 << 19)
    monkeypatch.setattr(copies, "FILE_LIMIT", 1 << 19)
    dirty(pool)
    (large := pool.project / "recording.bin").write_bytes(content := os.urandom(1 << 20))
    pool.git("init", "-q", "nested")
    (pool.project / "nested/idea").write_text("an idea")
    for name in ("shop.db", "shop.db-journal"):
        (pool.project / name).write_text(name)
    pool.finished(pool.shell("git clean -ffdq; rm shop.db-journal"))
    assert (large.read_bytes(), (pool.project / "nested/idea").read_text()) == (content, "an idea")
    assert not (pool.project / "shop.db-journal").exists()
    assert int(pool.git("count-objects").split()[2]) < 500  # kilobytes


def test_work_is_put_back_after_a_cancel_and_in_a_repository_with_no_commit(pool):
    pool.git("init", "-q")
    (draft := pool.project / "draft").write_text("mine")
    pool.shell("git clean -fdq; echo >began; sleep 600")
    pool.drain(but=1)
    pool.read("began")
    pool.ask("ticket", "cancel", 1)
    pool.drain()
    assert draft.read_text() == "mine"


def test_a_checkout_that_its_owner_has_used_since_the_run_ended_is_left_alone(pool):
    dirty(pool)
    pool.shell("until [ -e ../go ]; do sleep 0.05; done")
    pool.drain(but=1)
    (pool.root / "go").touch()
    until((exit_file := records.folder_of(pool.runtime, pool.runs()[0]).path / "exit.json").exists)
    os.utime(exit_file, (time.time() - 3600,) * 2)  # Longwatch was down for an hour
    pool.git("checkout", "-qf", "other")
    [ref] = pool.finished(1)["saved_refs"]
    assert (pool.git("branch", "--show-current"), on_disk(pool)["edited"]) == ("other", "other\n")
    assert in_ref(pool, ref, "edited") == "mine\n"


@pytest.mark.parametrize("kind", ["agent", "command"])
def test_a_job_discards_nothing_for_good(pool, model, kind):
    dirty(pool)
    discard = "git restore edited; rm 'new file'"
    model.works("tidy", bash(discard), report("Tidied."))
    how = "profile: worker" if kind == "agent" else f"command: {discard}"
    pool.runtime.jobs_dir.mkdir()
    (pool.runtime.jobs_dir / "tidy.md").write_text(f"---\nschedule: 0 2 * * *\n{how}\n---\nTidy.")
    pool.ask("job", "run", "tidy")
    pool.drain()
    [slot], found = pool.ask("job", "history"), on_disk(pool)
    assert (slot["state"], found["edited"]) == ("done", "mine\n")
    if kind == "agent":
        assert found == THEIRS
    else:  # the user wrote that `rm`, so it stands
        ref = pool.git("for-each-ref", "--format=%(refname)", "refs/longwatch")
        assert (found["new file"], in_ref(pool, ref, "new file")) == (None, "a draft\n")
        assert ref in slot["summary"]


@pytest.mark.parametrize(("to", "branch"), [("other", "other"), ("other^0", "")])
def test_a_person_who_switches_branches_during_a_run_is_not_fought(pool, to, branch):
    dirty(pool)
    work = "git branch --show-current; git checkout -q -- clean"
    pool.shell(f"{work}; touch ../began; until [ -e ../go ]; do sleep 0.05; done")
    pool.drain(but=1)
    until((pool.root / "began").exists)  # or the two would meet at the index's lock
    pool.git("checkout", "-qf", to)
    (pool.project / "edited").write_text("mine, later\n")
    (pool.root / "go").touch()
    assert "Somebody else" in pool.finished(1)["notes"][0]
    assert (pool.git("branch", "--show-current"), on_disk(pool)["edited"]) == (
        branch,
        "mine, later\n",
    )
    assert list((pool.project / ".git").glob("longwatch*")) == []


def test_work_that_git_status_does_not_show_whole_comes_back_too(pool):
    pool.repository(**{"local.ini": "shared\n", ".gitattributes": "*.nb filter=strip\n"})
    pool.git("config", "filter.strip.clean", "grep -v output")
    pool.git("config", "submodule.recurse", "true")
    pool.git("clone", "-q", ".", "../lib")
    pool.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", f"{pool.root}/lib", "lib"
    )
    pool.git("commit", "-qm", "Add lib")
    pool.git("update-index", "--assume-unchanged", "local.ini")
    theirs = {"local.ini": "private\n", "lib/local.ini": "edited\n", "a.nb": "code\noutput\n"}
    for name, text in theirs.items():
        (pool.project / name).write_text(text)
    pool.finished(pool.shell("git reset -q --hard; git clean -fdq"))
    assert {name: (pool.project / name).read_text() for name in theirs} == theirs


def test_what_a_run_has_rebuilt_stays_so_and_a_loss_is_named(pool, monkeypatch):
    monkeypatch.setattr(copies, "FILE_LIMIT", 100_000)
    pool.repository(**{".gitignore": "dist/\nvendor/\n*.db\n"})
    pool.git("clone", "-q", ".", "vendor")
    (pool.project / "dist").mkdir()
    (pool.project / "dist/old.whl").write_text("old")
    (pool.project / "large.db").write_bytes(bytes(200_000))
    vendored = "cd vendor && git commit -q --allow-empty -m New && git gc -q"
    ticket = pool.finished(
        pool.shell(f"rm -r dist; mkdir dist; touch dist/new.whl; echo >large.db; {vendored}")
    )
    assert [path.name for path in (pool.project / "dist").iterdir()] == ["new.whl"]
    assert pool.git("-C", "vendor", "log", "-1", "--format=%s") == "New"
    assert [("dist/old.whl" in note, "large.db" in note) for note in ticket["notes"]] == [
        (True, False),
        (False, True),
    ]
