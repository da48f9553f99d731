"""The queue, on real git, with a script for each worker."""

import json
from datetime import timedelta

import pytest

from longwatch.access.callers import CLI
from longwatch.claude.scripted_model import report
from longwatch.landing import holds
from longwatch.runs import records, settle
from longwatch.tasks.work_kinds import KINDS
from longwatch.tickets import actions
from tests.support.landings import Shop
from tests.support.rig import bash, refusal, until
from tests.support.runs import open_runs, start_runs

REBASE_IF_TOLD = """$(echo "$said" | grep -o 'git rebase --onto [0-9a-f ]*')"""


@pytest.fixture
def shop(pool, monkeypatch):
    """A landing that met trouble is tried again only when the test lets time pass."""
    monkeypatch.setattr(holds, "FIRST_SHORT_WAIT", timedelta(minutes=5))
    return Shop(pool)


def test_tickets_land_once_each_and_a_verified_tree_is_not_checked_again(pool, shop):
    (shop.folder / "shared.txt").write_text("the user's edit\n")
    (shop.folder / ".env").write_text("secret\n")
    shop.git("config", "branch.main.mergeOptions", "--squash")
    ids = [shop.ticket(f"echo {name} >{name}.txt", title=f"Add {name}") for name in "ab"]
    pool.drain()

    assert sorted(shop.landed()) == ids
    for ticket in map(pool.ticket, ids):
        assert (ticket["state"], ticket["stage"], ticket["verified"]) == ("done", None, True)
        assert ticket["landed"]["target"] == "main"
        message = shop.git("log", "-1", "--format=%B", ticket["landed"]["commit"])
        assert message == f"{ticket['title']}\n\nDid it.\n\nLongwatch-Ticket: {ticket['id']}"
    trees = {shop.git("rev-parse", f"{tip}^{{tree}}") for tip in shop.tips()[1:]}
    assert trees <= set(shop.checked())
    assert len(shop.checked()) == 3  # each branch, and the second merge
    assert shop.git("status", "--short", "--ignored") == "M shared.txt\n!! .env"
    assert (shop.folder / "b.txt").read_text() == "b\n"
    assert "landing-" not in shop.git("worktree", "list")


def test_a_conflict_and_a_failure_after_merging_go_back_with_their_evidence(pool, shop):
    clash = shop.ticket("echo mine >shared.txt", then="echo both >shared.txt", land="none")
    rival = shop.ticket("touch rival-2.txt", then="git mv rival-2.txt friend.txt", land="none")
    stubborn = shop.ticket("touch rival-2.txt", land="none")
    pool.drain()
    shop.commit("shared.txt", "the user's\n")
    shop.commit("rival-1.txt", "")
    assert shop.landed() == []
    for ticket in (clash, rival, stubborn):
        assert "is landing" in pool.run("ticket", "land", ticket).stdout
    pool.drain()

    assert sorted(shop.landed()) == [clash, rival]
    assert "It conflicts with main in shared.txt." in shop.told(clash)
    assert "two rivals" in shop.told(rival)
    assert (shop.folder / "shared.txt").read_text() == "both\n"
    assert (pool.ticket(stubborn)["state"], pool.ticket(stubborn)["landed"]) == ("failed", None)
    assert "two rivals" in pool.run("ticket", "logs", rival).stdout


def test_a_tickets_own_check_does_not_stand_in_for_the_projects(pool, shop):
    pool.configure(tickets={"max_attempts": 1})
    ticket = pool.finished(shop.ticket("echo broken >a.txt", verify="test -e a.txt"))
    assert (ticket["state"], ticket["reason_code"]) == ("failed", "verify_merged")
    assert len(shop.tips()) == 1


def test_a_red_target_blames_no_ticket_and_lets_through_the_one_that_mends_it(pool, shop):
    shop.commit("shared.txt", "broken\n")
    innocent = [shop.ticket(f"touch {name}.txt") for name in "ab"]
    stays = shop.ticket("touch c.txt", land="none")
    pool.drain()
    shop.sweep()
    shop.let_time_pass()

    for ticket in map(pool.ticket, innocent):
        assert (ticket["stage"], ticket["attempts"], ticket["verified"]) == ("landing", 1, False)
        assert "fails on main without this work" in ticket["waiting"]
    assert (pool.ticket(stays)["reason_code"], pool.ticket(stays)["attempts"]) == ("target_red", 1)
    [alert] = [alert for alert in pool.alerts() if alert["key"].startswith("landing.")]
    assert "The check fails on main" in alert["title"]

    mender = shop.ticket("echo mended >shared.txt")
    pool.drain()
    assert (shop.landed()[0], sorted(shop.landed()[1:])) == (mender, innocent)
    assert [pool.ticket(n)["verified"] for n in innocent] == [True, True]
    assert not shop.open_alerts()


def test_a_ticket_that_breaks_a_green_target_spends_its_attempts(pool, shop):
    pool.configure(tickets={"max_attempts": 2})
    ticket = pool.finished(shop.ticket("echo broken >a.txt"))
    assert (ticket["state"], ticket["reason_code"], ticket["attempts"]) == ("failed", "verify", 2)
    assert "The verify command printed:\na.txt" in shop.told(ticket["id"])


def test_a_check_that_failed_for_an_outside_cause_is_tried_again(pool, shop):
    shop.configure(verify='test -e "$HOME/database"')
    ticket = shop.ticket("touch a.txt")
    pool.drain()
    assert len(shop.open_alerts()) == 1
    (pool.root / "user" / "database").touch()
    shop.let_time_pass()
    assert (shop.landed(), pool.ticket(ticket)["attempts"], shop.open_alerts()) == ([ticket], 1, [])


@pytest.mark.parametrize(
    ("work", "users", "clears"),
    [
        ("echo new >shared.txt", "echo mine >shared.txt", "git stash -q"),
        ("echo new >shared.txt", "rm shared.txt", "git restore ."),
        ("echo new >.env; git add -f .env", "echo mine >.env", "mv .env .env.mine"),
        ("mkdir a; touch a/b", "echo mine >a", "rm a"),
        ("touch a.txt", "git rebase -q --root --exec false", "git rebase --abort"),
    ],
    ids=["edited", "deleted", "ignored", "untracked", "rebasing"],
)
def test_a_landing_waits_for_what_a_person_has_in_its_way(pool, shop, work, users, clears):
    def as_it_stands():
        found = {p.name: p.read_text() for p in shop.folder.iterdir() if p.is_file()}
        return found, shop.git("rev-parse", "main", "HEAD"), shop.git("status", "--short")

    shop.git("config", "merge.autoStash", "true")
    ticket = shop.ticket(work)
    shop.shell(users)
    before = as_it_stands()
    pool.drain()
    runs = len(pool.runs())
    shop.sweep()

    assert (as_it_stands(), len(pool.runs())) == (before, runs)
    [alert] = shop.open_alerts()
    assert pool.ticket(ticket)["waiting"] in alert["cause"]
    shop.shell(clears)
    shop.sweep()
    assert (shop.landed(), shop.open_alerts()) == ([ticket], [])


def test_a_target_that_moves_during_the_check_is_merged_again(pool, shop):
    users = f"git -C {shop.folder} commit -q --allow-empty -m Meanwhile"
    shop.git("branch", "next")
    shop.git("switch", "-q", "next")
    ticket = shop.ticket("touch a.txt", land="none")
    elsewhere = shop.ticket("touch b.txt", target="main")
    pool.drain()
    shop.configure(verify=f'if mkdir "$HOME/once"; then {users}; fi')
    pool.run("ticket", "land", ticket)
    pool.drain()

    subjects = shop.git("log", "--first-parent", "--format=%s").split("\n")
    assert subjects == ["Work", "Meanwhile", "Start"]
    assert (shop.landed("next"), shop.landed("main")) == ([ticket], [elsewhere])
    assert shop.git("status", "--short") == ""


def test_a_git_that_is_killed_half_way_through_the_checkout_is_undone(pool, shop):
    # The filter runs as git writes the last file. Its parent is git, and git's is our step.
    kills = f'[ "$PWD" = {shop.folder} ] && mkdir "$HOME/once" && kill -9 $PPID; exec cat'
    shop.git("config", "filter.kills.smudge", kills)
    shop.commit(".gitattributes", "z.txt filter=kills\n")
    (shop.folder / "draft.txt").write_text("mine\n")
    ticket = shop.ticket("echo a >a.txt; echo new >shared.txt; echo z >z.txt")
    pool.drain()

    assert (pool.root / "user" / "once").exists()
    assert (shop.git("status", "--short"), shop.landed()) == ("?? draft.txt", [])
    shop.let_time_pass()
    assert (shop.git("status", "--short"), shop.landed()) == ("?? draft.txt", [ticket])


def test_a_landing_that_nobody_saw_end_is_found_by_its_trailer(pool, shop):
    ticket = shop.ticket("touch a.txt", land="none")
    pool.drain()
    pool.run("ticket", "land", ticket)
    start_runs(pool)
    [folder] = pool.paths.runs.glob("landing-*/*/")
    until((folder / "exit.json").exists)
    landing = shop.git("rev-parse", "main")
    for name in ("exit.json", "landing.json"):
        (folder / name).unlink()
    shop.commit("later.txt", "")
    pool.drain()
    shop.let_time_pass()
    assert (shop.landed(), pool.ticket(ticket)["landed"]["commit"]) == ([ticket], landing)


def test_a_landing_waits_for_a_pause_and_goes_back_for_a_comment(pool, shop, model):
    commits = bash("echo $RANDOM >a.txt; git add -A; git commit -m Work")
    model.works("Add a", commits, report("Added, with API_KEY=hunter2hunter2."))
    ticket = pool.finished(pool.add("Add a", land="none"))["id"]
    pool.run("pause")
    pool.run("ticket", "land", ticket)
    pool.drain()
    assert (shop.landed(), "paused" in pool.ticket(ticket)["waiting"]) == ([], True)

    pool.run("ticket", "comment", ticket, "Mind the rounding.")
    pool.run("resume")
    assert pool.finished(ticket)["attempts"] == 2
    assert "Mind the rounding." in model.requests[-1].conversation
    assert (shop.landed(), "hunter2" in shop.git("log")) == ([ticket], False)


def test_a_cancelled_landing_leaves_the_target_alone(pool, shop):
    ticket = shop.ticket("touch a.txt", land="none")
    pool.drain()
    shop.configure(verify='echo >"$HOME/began"; sleep 60')
    pool.run("ticket", "land", ticket)
    start_runs(pool)
    until((pool.root / "user" / "began").exists)
    actions.cancel(pool.runtime, ticket, caller=CLI)
    assert (pool.finished(ticket)["state"], shop.landed()) == ("cancelled", [])
    assert "landing-" not in shop.git("worktree", "list")


@pytest.mark.parametrize("how", ["moved back", "accepted"])
def test_commits_that_a_run_puts_on_the_target_hold_the_queue(pool, shop, how):
    start = shop.git("rev-parse", "main")
    shop.git("switch", "-qc", "side")
    moves = "touch a.txt; git add -A; git commit -qm A; git branch -f main HEAD"
    pool.finished(shop.ticket(moves, land="none", target="main"))
    waits = shop.ticket(f"{REBASE_IF_TOLD}; touch b.txt", land="none", target="main")
    pool.drain()
    pool.run("ticket", "land", waits)  # by a person who may not know of it
    shop.sweep()

    assert shop.landed() == []
    assert "Ticket 1 has moved main" in pool.run("ticket", "wait", waits, "--timeout", "0s").stderr
    assert len(shop.open_alerts()) == 1
    if how == "accepted":
        pool.run("ticket", "land", waits)
    else:
        shop.git("branch", "-f", "main", start)
    shop.sweep()
    assert (shop.landed(), shop.open_alerts()) == ([waits], [])
    assert ("a.txt" in shop.git("ls-tree", "main")) == (how == "accepted")


def test_a_revert_lands_like_any_other_and_can_itself_be_reverted(pool, shop):
    first = shop.ticket("echo a >a.txt")
    second = shop.ticket("echo b >b.txt")
    assert "has not landed" in refusal(pool.run("ticket", "revert", first), 1)
    pool.drain()
    revert = pool.ask("ticket", "revert", first)
    assert pool.ask("ticket", "revert", first)["id"] == revert["id"]
    pool.drain()

    assert (shop.landed()[2:], pool.ticket(first)["reverted_by"]) == ([revert["id"]], revert["id"])
    assert [(shop.folder / name).exists() for name in ("a.txt", "b.txt")] == [False, True]
    assert shop.git("rev-parse", "main^{tree}") in shop.checked()
    assert "-a\n" in pool.ask("ticket", "diff", revert["id"])["diff"]
    assert f"revert ticket {revert['id']}" in refusal(pool.run("ticket", "land", first), 1)
    again = pool.run("ticket", "land", second, "--wait", "--json")
    assert (again.returncode, json.loads(again.stdout)["state"]) == (0, "done")
    pool.finished(pool.ask("ticket", "revert", revert["id"])["id"])
    assert (shop.folder / "a.txt").exists()


def test_a_revert_that_conflicts_goes_to_a_worker(pool, shop):
    first = pool.finished(shop.ticket("echo two >shared.txt; echo pass >test_two.py"))["id"]
    shop.commit("shared.txt", "two\nthree\n")
    resolves = "$(grep -o 'git merge [0-9a-f]*'); echo three >shared.txt; git commit -qam Merge"
    pool.configure(profiles={"bash": {"kind": "command", "command": ["sh", "-c", resolves]}})
    revert = pool.finished(pool.ask("ticket", "revert", first)["id"])
    assert (revert["attempts"], shop.landed()) == (1, [first, revert["id"]])
    assert (shop.folder / "shared.txt").read_text() == "three\n"


def test_a_corrected_check_frees_the_queue(pool, shop):
    shop.configure(verify="sh check && false")
    ticket = shop.ticket("touch a.txt")
    pool.drain()
    shop.configure()
    shop.sweep()
    assert (shop.landed(), pool.ticket(ticket)["verify"]) == ([ticket], "sh check")


@pytest.mark.parametrize("mended", [{"copy": [".env"]}, {"setup": "touch .env"}])
def test_a_corrected_set_up_or_copy_frees_the_queue(pool, shop, mended):
    (shop.folder / ".env").touch()
    wrong = {"verify": "test -e .env", "setup": "true", "profile": "bash"}
    shop.configure(**wrong)
    waits, has_yet_to_run = shop.ticket("touch a.txt"), shop.ticket("touch b.txt", backlog=True)
    pool.drain()
    assert shop.landed() == []
    shop.configure(**wrong | mended)
    shop.sweep()
    assert shop.landed() == [waits]
    pool.run("ticket", "release", has_yet_to_run)
    assert (pool.finished(has_yet_to_run)["attempts"], len(shop.landed())) == (1, 2)


def test_a_tickets_own_set_up_holds_for_its_landing_until_it_is_edited(pool, shop):
    shop.configure(verify="test -e .env", setup="touch .env", profile="bash")
    ticket = shop.ticket("touch a.txt", setup="true")
    pool.drain()
    assert shop.landed() == []
    pool.run("ticket", "edit", ticket, "--clear", "setup")
    shop.sweep()
    assert shop.landed() == [ticket]


def test_a_comment_is_not_passed_over_when_the_target_is_to_blame(pool, shop, model):
    shop.commit("shared.txt", "broken\n")
    model.works("Add a", bash("touch a.txt; git add -A; git commit -m Work"), report("Added."))
    ticket = pool.add("Add a")
    for _ in ("its own run", "the check without its work"):
        start_runs(pool)
        [run] = open_runs(pool)
        until(lambda run=run: not records.folder_of(pool.runtime, run).has_runner)
        if run.kind == "landing":
            pool.run("ticket", "comment", ticket, "Mind the rounding.")
        settle.sweep(pool.runtime, KINDS)
    shop.commit("shared.txt", "mended\n")
    assert (pool.finished(ticket)["attempts"], shop.landed()) == (2, [ticket])
    assert "Mind the rounding." in model.requests[-1].conversation


def test_a_revert_does_not_need_to_pass_a_test_of_what_it_takes_out(pool, shop):
    shop.configure(verify="")
    ticket = pool.finished(shop.ticket("touch a.txt", verify="test -e a.txt"))
    revert = pool.finished(pool.ask("ticket", "revert", ticket["id"])["id"])
    assert (revert["state"], revert["attempts"], revert["verified"]) == ("done", 0, None)
    assert not (shop.folder / "a.txt").exists()


def test_a_push_goes_on_top_of_what_others_push_meanwhile(pool, shop):
    shop.add_remote()
    other = pool.root / "other"
    shop.git("clone", "-q", str(shop.remote), str(other))
    pushes = f"cd {other}; touch $1; git add -A; git commit -qm $1; git push -q"
    theirs = pool.script("theirs", pushes)
    shop.shell(f"{theirs} before")
    shop.commit("unpushed.txt", "")
    hook = shop.folder / ".git" / "hooks" / "pre-push"
    hook.write_text(f'#!/bin/sh\nunset GIT_DIR; mkdir "$HOME/once" && {theirs} meanwhile; exit 0\n')
    hook.chmod(0o755)
    ticket = pool.finished(shop.ticket("touch a.txt", land="push"))

    tip = shop.over_there("rev-parse", "main")
    assert tip == shop.git("rev-parse", "main") == ticket["landed"]["commit"]
    assert {"before", "meanwhile", "unpushed.txt", "a.txt"} <= set(pool.files())
    assert shop.git("rev-parse", "main^{tree}") in shop.checked()
    assert (shop.landed(), ticket["attempts"], pool.alerts()) == ([ticket["id"]], 1, [])


def test_a_refused_push_loses_nothing_and_can_be_made_again(pool, shop):
    shop.add_remote()
    start, hook = shop.git("rev-parse", "main"), shop.remote / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\nif grep refs/heads/main; then echo main is protected; exit 1; fi\n")
    hook.chmod(0o755)
    first, second = (shop.ticket(f"touch {name}.txt", land="push") for name in "ab")
    pool.drain()
    shop.let_time_pass()

    assert {shop.git("rev-parse", "main"), shop.over_there("rev-parse", "main")} == {start}
    for ticket in map(pool.ticket, (first, second)):
        assert (ticket["state"], ticket["reason_code"]) == ("blocked", "landing")
        assert "main is protected" in ticket["reason"]
    pool.run("ticket", "land", first, "--land", "branch")
    pushed = pool.finished(first)
    assert pushed["landed"]["target"] == pushed["branch"]
    assert shop.over_there("rev-parse", pushed["branch"]) == pushed["commits"][-1]
    hook.unlink()
    pool.run("ticket", "retry", second)
    assert pool.finished(second)["landed"]["commit"] == shop.over_there("rev-parse", "main")
    assert (shop.landed(), pool.ticket(second)["attempts"]) == ([second], 1)


def test_a_refused_push_of_what_is_merged_already_is_not_done(pool, shop):
    shop.add_remote()
    (hook := shop.remote / "hooks" / "pre-receive").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    merged = pool.finished(ticket := shop.ticket("touch a.txt"))["landed"]["commit"]
    pool.run("ticket", "land", ticket, "--land", "push")
    pool.drain()
    shop.let_time_pass()
    refused = pool.ticket(ticket)
    assert (refused["state"], refused["reason_code"]) == ("blocked", "landing")

    hook.unlink()
    pool.run("ticket", "land", ticket)
    assert (pool.finished(ticket)["state"], shop.over_there("rev-parse", "main")) == (
        "done",
        merged,
    )


@pytest.mark.parametrize("land", ["push", "branch"])
def test_what_a_person_has_taken_off_the_target_does_not_come_back(pool, shop, land):
    shop.add_remote()
    shop.commit("password.txt", "committed by mistake\n")
    pool.finished(ticket := shop.ticket(f"{REBASE_IF_TOLD}; touch a.txt", land="none"))
    shop.git("reset", "-q", "--hard", "HEAD~")
    pool.run("ticket", "land", ticket, "--land", land)

    assert pool.finished(ticket)["state"] == "done"
    assert shop.over_there("log", "--all", "--oneline", "--", "password.txt") == ""
    assert shop.over_there("log", "--all", "--format=%s", "--", "a.txt") == "Work"


def test_what_a_person_has_squashed_out_of_the_history_is_not_pushed(pool, shop):
    shop.add_remote()
    shop.commit("mine.txt", "a password, by mistake\n")
    shop.commit("mine.txt", "no more\n")
    pool.finished(ticket := shop.ticket(f"{REBASE_IF_TOLD}; touch a.txt", land="none"))
    shop.git("reset", "-q", "--soft", "HEAD~2")
    shop.git("commit", "-qm", "Squashed")
    pool.run("ticket", "land", ticket, "--land", "push")

    assert (pool.finished(ticket)["state"], shop.landed()) == ("done", [ticket])
    assert shop.over_there("log", "--all", "--oneline", "-Sa password") == ""


def test_a_ticket_brings_back_the_work_that_it_is_filed_to_come_after(pool, shop):
    pool.finished(first := shop.ticket("touch a.txt"))
    shop.git("reset", "-q", "--hard", "HEAD~")
    second = pool.finished(shop.ticket("touch b.txt", after=[first]))
    assert (second["attempts"], sorted(shop.landed())) == (1, [first, second["id"]])


def test_a_remote_that_is_away_is_waited_for_and_told_of_once(pool, shop):
    shop.add_remote()
    shop.over_there("update-ref", "-d", "refs/heads/main")  # as in a new one
    away = shop.remote.rename(pool.root / "away")
    ticket = shop.ticket("touch a.txt", land="push")
    pool.drain()
    assert ("Cannot reach origin" in pool.ticket(ticket)["waiting"], pool.alerts()) == (True, [])
    until(lambda: shop.let_time_pass() or pool.alerts())

    away.rename(shop.remote)
    (shop.folder / "a.txt").write_text("mine\n")
    shop.let_time_pass()
    assert pool.ticket(ticket)["landed"]["commit"] == shop.over_there("rev-parse", "main")
    assert "your own main is behind" in pool.ticket(ticket)["notes"][0]
    assert ((shop.folder / "a.txt").read_text(), shop.open_alerts()) == ("mine\n", [])
