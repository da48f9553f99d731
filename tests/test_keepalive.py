import os
import signal
import subprocess
import threading

import psutil
import pytest

from longwatch.claude.scripted_model import Reply
from longwatch.demo.sandbox import find_claude
from longwatch.host.processes import Process
from longwatch.orchestrator import reconcile
from longwatch.orchestrator.process import keepalive
from tests.support.rig import alive, refusal, until


def agents(rig):
    return [p for p in rig.processes() if rig.runtime.claude.self_report(p)]


def server_pid(rig):
    return int(rig.tmux("display", "-p", "#{pid}"))


def successor(rig, pid):
    return until(lambda: [agent.pid for agent in agents(rig) if agent.pid != pid])[0]


def test_a_killed_orchestrator_comes_back_with_its_conversation(rig, model, telegram):
    def is_back(pid, alerts):
        assert rig.until_state("idle", other_than=pid)["session_id"] == session
        rig.answer_to("when is the release?")
        assert "on Friday" in model.turns[-1].conversation
        assert len(agents(rig)) == 1
        until(lambda: len(telegram.messages) >= alerts)

    rig.up().answer_to("the release is on Friday")
    session = rig.orchestrator["session_id"]
    beat = rig.kill("beat", signal.SIGSTOP)  # so that only the event can tell of the death
    killed = rig.kill("orchestrator")
    until(lambda: rig.activity("orchestrator.died"))
    assert rig.kill("beat", signal.SIGCONT) == beat
    is_back(killed, alerts=1)

    orphan = rig.orchestrator["pid"]
    os.kill(server_pid(rig), signal.SIGKILL)
    is_back(orphan, alerts=2)
    rig.after_beats("alerts.send", 1)
    assert ["tmux server" in alert for alert in telegram.messages] == [False, True]
    assert all("back with its conversation" in alert for alert in telegram.messages)


def test_a_death_is_noticed_by_beat_without_the_event(stack):
    stack.runtime.paths.wakeup_pipe.unlink()  # so the watcher never learns of the next process
    second = successor(stack, stack.kill("orchestrator"))
    os.kill(second, signal.SIGKILL)
    assert successor(stack, second)


def test_when_the_agent_exits_nothing_reaches_the_shell_that_is_left(rig, model):
    keys = rig.root / "keys"
    wrapper = rig.script("wrapper", f'{find_claude()} "$@"; [ $# = 1 ] || exec cat >>{keys}')
    rig.configure(agent={"command": [wrapper]})
    rig.up().answer_to("first")
    before = rig.orchestrator["pid"]
    assert before != int(rig.tmux("display", "-p", "#{pane_pid}"))

    rig.type_line("/exit")
    until(lambda: not alive(before))
    assert rig.answer_to("touch owned") == "OK"
    assert "first" in model.turns[-1].conversation
    assert not keys.exists() or "owned" not in keys.read_text()


def test_a_pane_that_a_person_took_over_is_left_to_them(stack):
    before = stack.orchestrator
    stack.tmux("respawn-pane", "-k", "-t", before["pane"], "exec sleep 600")
    theirs = stack.tmux("display", "-p", "-t", before["pane"], "#{pane_pid}")
    after = stack.until_state("idle", other_than=before["pid"])
    assert after["pane"] != before["pane"]
    assert alive(theirs)


def test_a_turn_that_a_crash_cut_off_is_taken_up_again(stack, model):
    model.when("tidy up", Reply(calls=stack.slow_command()))
    message = stack.tell("tidy up")
    stack.until_message(message, "delivered")
    tool = stack.read("began")
    stack.kill("orchestrator")
    stack.until_message(message)
    assert not alive(tool)
    assert "restarted" in model.turns[-1].latest
    assert model.turns[-1].conversation.count("tidy up") == 1

    # So is one that a person began.
    stack.until_state("idle")
    model.when("by hand", Reply("never", after=model.gate()))
    stack.type_line("by hand")
    until(lambda: model.heard("by hand"))  # the CLI says busy before its hook has
    stack.kill("orchestrator")
    assert until(lambda: model.heard("Check how far you got, and continue"))


def test_it_is_adopted_when_it_runs_and_resumed_after_down_all_with_no_alert(stack, model):
    before = stack.until_state("idle")["pid"]
    stack.down()
    assert stack.orchestrator["pid"] == before
    stack.up().answer_to("remember the milk")
    roles = stack.status()["processes"].values()
    stack.kill("supervisor")
    until(lambda: not any(map(alive, roles)))  # or `up` may find it still running
    stack.up().answer_to("still there?")
    assert stack.orchestrator["pid"] == before

    assert stack.run("down", "--all").returncode == 0
    until(lambda: not stack.processes())
    stack.up().answer_to("what was it?")
    assert "the milk" in model.turns[-1].conversation
    assert stack.alerts() == []


@pytest.mark.sqlite
def test_it_is_adopted_even_by_a_new_board(stack):
    before = stack.orchestrator
    stack.down()
    for lost in (stack.paths.board, stack.paths.data / "had-board"):
        lost.unlink()
    stack.configure()
    stack.up().answer_to("hello")
    assert stack.orchestrator["pid"] == before["pid"]
    assert stack.orchestrator["session_id"] == before["session_id"]


def test_overlapping_keepalives_start_one_orchestrator(rig, monkeypatch):
    monkeypatch.setenv("HOME", rig.env["HOME"])  # so that the rig finds and ends the tmux server
    work = (rig.runtime, keepalive.ensure_running)
    threads = [threading.Thread(target=reconcile.run, args=work) for _ in range(6)]
    rig.runtime.board.open()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(rig.tmux("list-panes", "-a").splitlines()) == 1
    assert len(until(lambda: agents(rig))) == 1
    assert rig.activity("orchestrator.died") == []


def test_up_run_twice_at_once_gives_one_stack(rig):
    both = [
        subprocess.Popen(rig.argv("up", "-d"), env=rig.env, stdout=subprocess.PIPE) for _ in "12"
    ]
    said = sorted(b"already running" in process.communicate()[0] for process in both)
    assert said == [False, True]
    assert [process.returncode for process in both] == [0, 0]
    assert rig.log.count("Starting.") == 1
    assert len(until(lambda: agents(rig))) == 1
    assert "already running" in refusal(rig.run("up"), 1)


def test_an_agent_that_dies_at_every_start_gets_back_off_and_one_alert(rig, telegram):
    starts, mended = rig.root / "starts", rig.root / "mended"
    text = f"""[ -e {mended} -o $# = 1 ] && exec {find_claude()} "$@"
        date +%s.%N >>{starts}; echo the cupboard is bare; exit 3"""
    rig.configure(agent={"command": [rig.script("agent", text)]})
    assert "exited with code 3" in rig.up().welcome

    until(lambda: len(starts.read_text().split()) >= 5)
    times = list(map(float, starts.read_text().split()))
    assert times[4] - times[3] >= keepalive.delay_after(4).total_seconds()
    assert rig.run("status", "--check").returncode == 1
    [alert] = until(lambda: telegram.messages)
    assert "keeps dying" in alert
    assert "the cupboard is bare" in alert

    mended.touch()
    assert rig.answer_to("back?") == "OK"
    until(lambda: telegram.saying("Recovered"))
    assert len(telegram.messages) == 2


def test_the_trust_dialog_gets_no_key_and_the_user_is_told_to_attach(rig, model):
    rig.trust()
    message = rig.tell("hello")
    assert f"waiting for you to trust {rig.project}" in rig.up().welcome
    assert "attach" in rig.welcome
    before = rig.orchestrator["pid"]
    rig.after_beats("orchestrator.keepalive", 0)
    assert "❯ No, exit" in rig.screen
    assert rig.orchestrator["pid"] == before
    [alert] = until(rig.alerts)
    assert "longwatch attach" in alert["title"]
    assert rig.run("status", "--check").returncode == 1

    rig.terminal.open("attach")
    rig.terminal.trust_the_folder()
    rig.until_message(message)
    until(lambda: rig.alerts()[0]["ended_at"])
    assert rig.run("status", "--check").returncode == 0


def test_a_shared_server_keeps_its_options_and_its_sessions(rig):
    rig.configure(orchestrator={"tmux_socket": str(rig.root / "shared")})
    rig.env["SERVER_SECRET"] = "leaked"
    rig.tmux("new-session", "-d", "-s", "longwatch-mine", "exec sleep 600")
    del rig.env["SERVER_SECRET"]

    def their_world():
        asks = (["show", "-g"], ["show", "-gw"], ["show", "-s"], ["show-hooks", "-g"])
        theirs = ["list-panes", "-t", "longwatch-mine", "-F", "#{pane_pid} #{pane_dead}"]
        return [rig.tmux(*ask) for ask in (*asks, theirs, ["show-environment", "-g"], ["lsb"])]

    before = their_world()
    rig.up().answer_to("hello")
    assert "SERVER_SECRET" not in psutil.Process(rig.orchestrator["pid"]).environ()
    rig.until_state("idle", other_than=rig.kill("orchestrator"))
    assert their_world() == before
    rig.run("down", "--all")
    assert their_world() == before
    assert rig.tmux("list-sessions", "-F", "#S") == "longwatch-mine\n"


def test_a_session_of_that_name_that_is_not_ours_is_refused(rig):
    rig.configure(orchestrator={"tmux_socket": str(rig.root / "shared")})
    rig.tmux("new-session", "-d", "-s", "longwatch", "exec sleep 600")
    assert "orchestrator.session" in refusal(rig.run("up", "--detach"), 1)
    assert len(rig.tmux("list-panes", "-a").splitlines()) == 1


def test_a_tmux_server_that_freezes_alerts_and_starts_no_second_orchestrator(stack):
    before, server = stack.orchestrator["pid"], Process.find(server_pid(stack))
    server.send(signal.SIGSTOP)
    try:
        message = stack.tell("hello")
        [alert] = until(stack.alerts)
        assert "does not answer" in alert["title"]
        assert stack.run("status", "--check").returncode == 1
    finally:
        server.send(signal.SIGCONT)
    stack.until_message(message)
    assert stack.orchestrator["pid"] == before
    assert stack.alerts()[0]["ended_at"]
