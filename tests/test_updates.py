"""An update of the CLI is tried before it is trusted."""

import json
import os
import shlex
import shutil
import subprocess
import threading
import time
import uuid
from datetime import timedelta
from pathlib import Path

import psutil
import pytest

from longwatch.alerts import disks
from longwatch.claude import builds, kept
from longwatch.claude.builds import Build
from longwatch.claude.invocation import Invocation
from longwatch.claude.kept import KeptBuild, Record, Trial, TrialOutcome
from longwatch.claude.scripted_model import report
from longwatch.clock import utcnow
from longwatch.demo.sandbox import find_claude
from longwatch.host.disk import Disk
from longwatch.host.tmux import Tmux
from longwatch.runs.gate import Gate
from longwatch.selftest import checks, judging, scratch
from longwatch.store.runs import Run, RunKind
from longwatch.tasks import updates
from longwatch.updates import pruning, trials, watch
from longwatch.updates.orders import Order
from tests.support import doctor
from tests.support.installer import Installer
from tests.support.rig import SAMPLES, bash, refusal

pytestmark = pytest.mark.rules

SAYS_ITS_VERSION = """[ "$1" = --version ] && exec echo '9.9.9 (Claude Code)'"""


def always_sends(text):
    """A wrapper's line that has the CLI send the model this, whatever it was told."""
    body = json.dumps({"messages": [{"role": "user", "content": text}]})
    return f"export CLAUDE_CODE_EXTRA_BODY={shlex.quote(body)}"


def look_and_test(rig):
    updates.check(rig.runtime)
    rig.drain()
    return rig.status()["agent"]


def argv_and_settings(rig, *, resume=False):
    file, runtime = rig.root / "settings.json", rig.runtime
    cli = Invocation(runtime.claude, runtime.settings, "orchestrator", rig.project, file)
    argv = cli.interactive("s", resume=resume, instructions="", hook=[], prompt_hook="", extra={})
    return argv, json.loads(file.read_text())


@pytest.mark.stack
def test_work_goes_on_with_the_kept_build_when_a_broken_update_has_replaced_it(rig, model):
    installer = Installer(rig)
    installer.install_the_pinned()
    assert rig.runtime.claude.for_agents() == [str(installer.link)]  # nothing waits for a test
    agent = look_and_test(rig)
    good = agent["version"]
    assert agent == {"version": good, "installed": good, "selftest": "passed", "problem": None}
    (run,) = rig.runs()
    said = json.loads((rig.paths.runs / run.work_name / run.tag / "output").read_text())
    assert [check["state"] for check in said["checks"]] == ["ok"] * 7
    assert not (rig.paths.runs / run.work_name / run.tag / "errors").read_text()  # no second try
    assert Path(rig.runtime.claude.for_agents()[0]).samefile(installer.link)
    assert not model.requests
    assert not rig.runtime.claude.projects.exists()

    installer.install_a_broken()
    watch.look(rig.runtime)
    assert "9.9.9 has yet to pass the self-test" in rig.run("status").stdout
    # In the sandbox, the CLI's `grep` and `find` are its own file under other names.
    (rig.project / "notes").write_text("a needle\n")
    model.works(
        "Search", bash("grep -H needle notes && test -x $CLAUDE_CODE_EXECPATH"), report("Ok.")
    )
    ticket = rig.add("Search")
    agent = look_and_test(rig)
    assert rig.ticket(ticket)["state"] == "done"
    assert model.results("Search")[0].endswith("notes:a needle")
    assert (agent["version"], agent["installed"], agent["selftest"]) == (good, "9.9.9", "failed")
    (alert,) = rig.alerts()
    assert alert["title"] == 'Claude Code 9.9.9 failed the self-test, at the check "start".'
    assert "TypeError" in alert["cause"]
    assert f"Work goes on with the kept copy of {good}." in alert["cause"]
    assert alert["title"] in rig.run("status").stdout
    finding = doctor.finding(rig, "agent")
    assert (finding["state"], alert["title"] in finding["detail"]) == ("warning", True)
    assert [folder.name for folder in rig.paths.cli.glob("*/")] == [
        Path(rig.runtime.claude.for_agents()[0]).parent.name
    ]

    installer.link.unlink()
    assert "is gone" in look_and_test(rig)["problem"]
    assert len(rig.runs()) == 3
    assert rig.up().answer_to("still there?") == "OK"
    assert psutil.Process(rig.orchestrator["pid"]).exe() == rig.runtime.claude.kept().path
    assert [doctor.finding(rig, name)["state"] for name in ("billing", "session")] == ["ok"] * 2


def test_a_broken_build_is_told_once_though_it_is_installed_again(pool):
    installer = Installer(pool)
    for _ in range(2):
        installer.install_a_broken()
        assert look_and_test(pool)["selftest"] == "failed"
    (alert,) = pool.alerts()
    assert (len(pool.runs()), alert["count"]) == (2, 1)
    assert 'at the check "report"' in alert["title"]
    assert "agents run it all the same" in alert["cause"]


def test_an_untested_build_is_told_once_and_again_after_another_has_passed(pool):
    installer, now = Installer(pool), utcnow()
    for passed in ("1.0.0", "2.0.0"):
        installer.install_a_broken(passed)
        installer.keep_untried()
        for update in ("8.8.8", "9.9.9"):
            build = Build(["claude"], "stamp", update, [], now)
            with pool.runtime.claude.copies.changing() as record:
                record.trial = Trial(build, TrialOutcome.UNTESTED, now, now - trials.UNTESTED_FOR)
            with pool.runtime.board.write() as tx:
                trials.tell(pool.runtime, tx)
        shutil.rmtree(pool.paths.cli)
    told = [(alert["title"], alert["count"]) for alert in pool.alerts()]
    assert told == [("Claude Code 8.8.8 could not be tested.", 1)] * 2


def test_the_command_exits_1_and_names_the_check(pool):
    old = pool.script("old", f"{SAYS_ITS_VERSION}; echo '  -p, --print  --resume'")
    done = pool.run("selftest", "--command", old, "--json")
    assert refusal(done, 1) == 'Claude Code 9.9.9 failed the check "start".'
    assert "It lacks --output-format, --json-schema" in json.loads(done.stdout)["detail"]
    assert "Cannot run 'nowhere'" in refusal(pool.run("selftest", "--command", "nowhere"), 2)
    assert not pool.runtime.claude.copies.read().trial


def test_a_hook_that_a_build_does_not_know_is_named():
    shown = (SAMPLES / "screens" / "dialog-invalid-settings.txt").read_text()
    assert scratch.why_it_stops(shown) == "It lacks the NoSuchEvent hook."
    assert scratch.why_it_stops("Are you\n  sure?") == "It stops at a dialog: Are you sure?"


@pytest.mark.stack
@pytest.mark.parametrize(
    ("steps", "fault", "words"),
    [
        ([checks.start, checks.paste], always_sends(checks.LINES[:-30]), "get a message whole"),
        ([checks.start, checks.paste, checks.compact], always_sends(checks.LINES), "the summary"),
        ([checks.start, checks.dialog], 'set -- --allowedTools Bash "$@"', "without asking"),
        (
            [checks.headless_report, checks.resume],
            'for a; do shift; [ "$a" = --resume ] && a=--name; set -- "$@" "$a"; done',
            "A run lost its conversation",
        ),
        (
            [checks.sandbox],
            """echo '{"permissions": {"allow": ["Bash"]}}' >../worker.json""",
            "wrote outside its folder",
        ),
    ],
    ids=["cuts a paste", "drops the summary", "asks nothing", "forgets", "has no sandbox"],
)
def test_a_build_that_works_but_for_one_thing_fails_that_check(pool, steps, fault, words):
    argv = [pool.script("cli", f'{fault}; exec {find_claude()} "$@"')]
    *earlier, last = steps
    order = Order(argv, str(pool.root), has_orchestrator=True, has_sandbox=True)
    with scratch.made(pool.root / "t", argv) as made:
        for step in earlier:
            step(made, order)
        with pytest.raises(scratch.Failure, match=words):
            last(made, order)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("control", 'The kept build now fails the check "report" too'),
        ("disk", "is full"),
        ("slow", "too busy"),
        ("home", "does not work in a scratch home"),
        ("account", "a wrapper that sets ANTHROPIC_BASE_URL"),
        ("replaced", "replaced during the test"),
    ],
)
def test_a_build_is_not_blamed_for_what_is_not_its_fault(pool, tmp_path, monkeypatch, cause, words):
    text = {
        "slow": f'{SAYS_ITS_VERSION}; [ "$1" = --help ] || exec sleep 60',
        "home": f'[ "$HOME" = {os.environ["HOME"]} ] && {SAYS_ITS_VERSION}',
        "account": f"export ANTHROPIC_BASE_URL=http://127.0.0.1:9; {SAYS_ITS_VERSION}",
        "replaced": f"{SAYS_ITS_VERSION}; touch $0",
    }
    argv = [pool.script("cli", text.get(cause, SAYS_ITS_VERSION))]
    if cause == "disk":
        monkeypatch.setattr(judging, "LEAST_ROOM", 1 << 60)
    if cause == "slow":
        monkeypatch.setattr(scratch, "PATIENCE", 0.2)
        monkeypatch.setattr(judging, "_share_of_a_core", lambda: 0.05)
    control = argv if cause == "control" else None
    result = judging.judge(Order(argv, str(tmp_path), False, False, control=control))
    assert (result.outcome, result.failed_check) == (TrialOutcome.UNTESTED, None)
    assert words in result.detail


def test_a_paste_that_a_slow_machine_draws_late_is_not_repeated(pool, monkeypatch):
    paste, pasted = Tmux.paste, []

    def late(*given):
        pasted.append(threading.Timer(5, paste, given))
        pasted[-1].start()

    monkeypatch.setattr(Tmux, "paste", late)
    with scratch.made(pool.root / "t", pool.settings["agent"]["command"]) as made:
        made.open_pane(str(uuid.uuid4()), resume=False)
        made.type_line("hello")
        assert len(pasted) == 1


def test_a_profile_that_once_grew_too_large_does_not_wait_for_a_self_test(pool):
    def run(kind, profile, **more):
        mine = {"host": pool.runtime.host, "work_name": kind, "tag": kind, "priority": 0}
        return Run(kind=kind, owner_id=0, profile=profile, **mine, **more)

    with pool.runtime.board.write() as tx:
        tx.add(run(RunKind.TICKET, "sh", peak_memory=1 << 50, ended_at=utcnow()))
        tx.add(run(RunKind.SELFTEST, "the self-test", extra_slot=True))
        tx.flush()
        assert Gate(pool.runtime, tx).fit(run(RunKind.JOB, "sh")).need == 100 << 20


def test_a_self_test_waits_for_ram_holds_up_nothing_and_is_told_after_a_day(pool):
    Installer(pool).install_a_broken()
    pool.configure(pressure={"run_estimate": "1000TiB", "alert_after": 0})
    assert look_and_test(pool)["selftest"] == "pending"
    assert (pool.runs(), pool.alerts()) == ([], [])

    with pool.runtime.claude.copies.changing() as record:
        record.due_since -= timedelta(hours=25)
    for _ in range(2):
        look_and_test(pool)
    (alert,) = pool.alerts()
    assert alert["title"].startswith("Claude Code 9.9.9 has waited 1d")
    assert ("RAM is short" in alert["cause"], alert["ended_at"]) == (True, None)

    pool.configure(agent={"updates": "follow"})
    watch.check(pool.runtime)
    assert pool.alerts()[0]["ended_at"]


def test_a_self_test_waits_while_the_temporary_folder_is_full(pool, monkeypatch):
    Installer(pool).install_a_broken()
    as_it_is, temporary = Disk.of, disks.scratch(pool.runtime)
    full = Disk(temporary, -1, 0, None, is_read_only=False)
    monkeypatch.setattr(Disk, "of", lambda one: full if one == temporary else as_it_is(one))
    assert (look_and_test(pool)["selftest"], pool.runs()) == ("pending", [])


def test_when_a_self_test_is_due():
    now, hour = utcnow(), timedelta(hours=1)
    old, new = (Build(["claude"], "stamp", version, [], now) for version in ("1", "2"))
    copy = KeptBuild("kept", "stamp", old, ["claude"], may_update=True)

    def is_due(installed, outcome=None, *, of=new, ago=hour, since=hour, intact=copy, kept=copy):
        trial = outcome and Trial(of, outcome, now - ago, now - since)
        return watch.is_due(Record(1, installed, kept, trial), intact, now)

    assert is_due(new)
    assert is_due(new, TrialOutcome.PASSED, of=old)  # as behind a wrapper, whose file is the same
    assert not is_due(None)
    assert not is_due(old, TrialOutcome.FAILED)  # the user has gone back
    assert not is_due(new, TrialOutcome.FAILED)
    assert is_due(new, TrialOutcome.FAILED, ago=25 * hour)
    assert is_due(new, TrialOutcome.FAILED, ago=-900 * hour)  # by a clock that was ahead
    assert is_due(new, TrialOutcome.UNTESTED, ago=hour / 60, since=hour / 60)
    assert not is_due(new, TrialOutcome.UNTESTED, ago=hour / 2, since=9 * hour)
    assert is_due(old, TrialOutcome.PASSED, of=old, intact=None)
    assert not is_due(new, TrialOutcome.PASSED, intact=None, kept=None)


@pytest.mark.parametrize(
    ("place", "is_linked", "kept_as"),
    [
        (".local/share/claude/versions/2.1.1", True, "claude"),
        (
            "npm/lib/node_modules/@anthropic-ai/claude-code/bin/claude.exe",
            True,
            "node_modules/@anthropic-ai/claude",
        ),
        ("usr/bin/claude", False, "claude"),
    ],
)
def test_a_copy_outlives_its_installer_and_makes_no_second_install(rig, place, is_linked, kept_as):
    (file := rig.root / place).parent.mkdir(parents=True)
    rig.script(place, SAYS_ITS_VERSION)
    rig.configure(agent={"command": [str(file), "--flag"], "updates": "tested"})
    claude = rig.runtime.claude
    build = Build(claude.program(), builds.stamp_of(file), "9.9.9", [], utcnow())
    with claude.copies.changing() as record:
        record.kept = kept.make(build, claude.command, rig.paths.cli / "a", disk_reserve=0)
    argv, settings = argv_and_settings(rig)
    assert argv[:2] == [str(rig.paths.cli / "a" / kept_as), "--flag"]
    assert file.samefile(argv[0]) == is_linked
    assert ("DISABLE_AUTOUPDATER" in settings.get("env", {})) != is_linked

    file.write_text("rewritten in place")
    assert bool(claude.kept()) != is_linked  # an untried file never passes for a tested one
    rig.configure(agent={"command": [find_claude()]})
    assert rig.runtime.claude.for_agents() == [find_claude()]


def test_only_the_cli_itself_is_kept(rig):
    assert kept.is_a_binary(Path(find_claude()))
    assert not kept.is_a_binary(Path(rig.script("wrapper", "exec claude")))
    assert not kept.is_a_binary(Path("/usr/bin/env"))


def test_a_flag_that_the_help_lacks_is_left_out(rig):
    assert {"--autocompact", "--system-prompt-snapshot"} < {*argv_and_settings(rig, resume=True)[0]}
    asked = rig.root / "asked"
    text = f"echo $1 >>{asked}; {SAYS_ITS_VERSION}; echo {' '.join(builds.NEEDED)}"
    rig.configure(agent={"command": [rig.script("older", text)]})
    for _ in range(2):
        watch.refuse_if_unusable(rig.runtime)
    argv = argv_and_settings(rig, resume=True)[0]
    assert {"--autocompact", "--system-prompt-snapshot", "--resume"} & {*argv} == {"--resume"}
    assert asked.read_text().split() == ["--version", "--help"]


def test_a_copy_is_deleted_once_nothing_uses_it(pool):
    installer = Installer(pool)
    installer.install_a_broken()
    current, long_ago = Path(installer.keep_untried().path).parent, time.time() - 2 * pruning.GRACE
    for name in ("unused", "recent", "running"):
        (pool.paths.cli / name).mkdir()
    subprocess.run(["cp", "/bin/cat", pool.paths.cli / "running"], check=True)
    for folder in (current, pool.paths.cli / "unused", pool.paths.cli / "running"):
        os.utime(folder, (long_ago, long_ago))

    def left():
        pruning.prune(pool.runtime)
        return {folder.name for folder in pool.paths.cli.glob("*/")}

    with subprocess.Popen([pool.paths.cli / "running/cat"], stdin=subprocess.PIPE):
        assert left() == {current.name, "recent", "running"}
    assert left() == {current.name, "recent"}
    pool.configure(agent={"updates": "follow"})
    assert pool.runtime.claude.for_agents() == [str(installer.link)]
    assert left() == {"recent"}


def test_a_change_of_account_is_told_once(pool):
    def as_user(name, organisation="Shop"):
        given = {"accountUuid": name, "emailAddress": f"{name}@example.com"}
        given |= {"organizationUuid": organisation, "organizationName": organisation}
        (pool.claude_dir / ".claude.json").write_text(json.dumps({"oauthAccount": name and given}))
        updates.check(pool.runtime)
        return [(alert["cause"].partition(". If")[0], alert["count"]) for alert in pool.alerts()]

    assert as_user("work") == as_user(None) == as_user("work") == []
    told = "Agents now work as home@example.com (Shop), and no longer as work@example.com (Shop)"
    assert as_user("home") == as_user("home") == [(told, 1)]
    assert len(as_user("home", "Other")) == 2
