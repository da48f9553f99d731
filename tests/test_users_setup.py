"""Messages arrive, and nothing is approved, whatever the user has set up in Claude Code."""

import json
import os
import shutil
import subprocess
import threading
import uuid
from pathlib import Path

import pytest

from longwatch.claude import install, keybindings, screen, start_up_dialogs
from longwatch.claude.keybindings import KeyAction, Keybindings
from longwatch.claude.scripted_model import Reply
from longwatch.host.tmux import Tmux
from longwatch.selftest import scratch
from longwatch.tasks import updates
from tests.support import doctor
from tests.support.dialogs import decline, open_question
from tests.support.rig import SAMPLES, bash, risky, until

pytestmark = pytest.mark.rules


def bind(folder, **contexts):
    blocks = [{"context": name, "bindings": keys} for name, keys in contexts.items()]
    (folder / "keybindings.json").write_text(json.dumps({"bindings": blocks}))


def dialog(name):
    return (SAMPLES / "screens" / f"dialog-{name}.txt").read_text()


@pytest.fixture
def reloads_at_once(monkeypatch):
    monkeypatch.setattr(keybindings, "RELOADING", 0)


@pytest.mark.parametrize(
    ("contexts", "action", "keys"),
    [
        ({"Chat": {"ctrl+e": "chat:externalEditor"}}, KeyAction.SUBMIT, "Enter"),
        ({"Chat": {"Return": "chat:newline"}}, KeyAction.SUBMIT, "C-x Enter"),
        ({"Global": {"enter x": "app:redraw"}}, KeyAction.SUBMIT, "C-x Enter"),
        (
            {"Chat": {"enter": "chat:newline", "ctrl+x enter": None, "opt+enter": "chat:submit"}},
            KeyAction.SUBMIT,
            "-H " + b"\x1b[13;3u".hex(" "),
        ),
        ({"Chat": {"enter": "chat:newline", "control+x enter": None}}, KeyAction.SUBMIT, None),
        ({"Chat": {"enter": "chat:newline"}}, KeyAction.ACCEPT, "Enter"),
        ({"Chat": {"escape": None}}, KeyAction.INTERRUPT, "C-c"),
        ({"Chat": {"escape": None}}, KeyAction.DECLINE, "Escape"),
        ({"Select": {"Esc": "select:accept"}}, KeyAction.INTERRUPT, "C-c"),
        ({"Select": {"esc": None, "ctrl+c": "select:accept"}}, KeyAction.INTERRUPT, None),
        ({"Global": {"escape": "confirm:yes"}}, KeyAction.DECLINE, None),
        ({"Task": {"escape": "select:accept"}}, KeyAction.DECLINE, None),
        ({"Select": {"escape": "select:cancel"}}, KeyAction.DECLINE, "Escape"),
        ({"Global": {"ctrl+o": None}}, KeyAction.CLOSE_VIEW, "Escape"),
    ],
)
def test_a_key_is_pressed_only_for_what_it_does_for_this_user(tmp_path, contexts, action, keys):
    bind(tmp_path, **contexts)
    assert Keybindings.read(tmp_path).keys_for(action) == keys


@pytest.mark.parametrize("text", ['{"bindings": [ // mine', "[]", '{"bindings": 3}'])
def test_bindings_that_cannot_be_read_leave_enter_and_escape_in_doubt(tmp_path, text):
    (tmp_path / "keybindings.json").write_text(text)
    found = Keybindings.read(tmp_path)
    assert (found.keys_for(KeyAction.SUBMIT), found.keys_for(KeyAction.DECLINE)) == (
        "C-x Enter",
        None,
    )


def test_bindings_that_changed_under_it_decline_by_a_restart(rig, fake, reloads_at_once):
    fake.configure(orchestrator={"stuck_after": "1m"})
    bind(rig.claude_dir, Select={"escape": "select:accept"})
    fake.replies["risky"] = fake.ask_permission
    message = rig.tell("risky")
    fake.until(rig.alerts)
    bind(rig.claude_dir)  # which the CLI may not have read
    del fake.replies["risky"]
    fake.until(lambda: rig.message(message).state == "answered")
    assert (set(fake.keys), "--resume" in fake.argv) == ({"Enter"}, True)
    assert "so Longwatch declined it" in fake.prompts[-1]
    assert not rig.activity("orchestrator.died")


def test_with_no_key_that_submits_a_message_waits_and_says_why(rig, fake, reloads_at_once):
    fake.configure(orchestrator={"stuck_after": "10s"})
    bind(rig.claude_dir, Chat={"enter": "chat:newline", "ctrl+x enter": None})
    message = rig.tell("hello")
    fake.until(rig.alerts)
    assert ("keybindings.json" in rig.alerts()[0]["title"], fake.box) == (True, "")
    bind(rig.claude_dir)
    fake.until(lambda: rig.message(message).state == "answered")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("trust", "you to trust /srv/shop"),
        ("api-key", "the API key"),
        ("bypass-warning", "bypassing permissions"),
        ("new-server", "the new MCP server one"),
        ("new-servers", "new MCP servers"),
        ("imports", "CLAUDE.md"),
        ("invalid-settings", "a warning about /srv/demo/settings.json"),
        ("settings-error", "mend Claude Code's settings in /srv/demo/settings.json"),
        ("damaged-state", "mend Claude Code's /srv/demo/.claude.json"),
        ("theme-picker", "choose a theme"),
        ("onboarding-offline-fails", "the network"),
        ("rewind-double-escape", 'you to answer "Rewind"'),
    ],
)
def test_a_start_up_dialog_is_named_for_what_it_is(name, words):
    assert words in start_up_dialogs.waits_for(screen.read(dialog(name)), Path("/srv/shop"))


def test_a_dialog_that_was_settled_elsewhere_is_asked_again(rig, fake, monkeypatch):
    start, shown = fake.respawn, [dialog("settings-error")]

    def respawn(*args):
        start(*args)
        fake.screen = shown.pop() if shown else None

    monkeypatch.setattr(fake, "respawn", respawn)
    message = rig.tell("hello")
    fake.until(rig.alerts)
    assert "mend Claude Code's settings" in rig.alerts()[0]["title"]
    fake.until(lambda: rig.message(message).state == "answered", 400)
    assert (fake.keys, bool(rig.alerts()[0]["ended_at"])) == (["Enter"], True)


@pytest.mark.stack
def test_work_goes_on_past_new_servers_imports_and_rebound_keys_with_nothing_approved(rig, model):
    rig.users_claude_settings(editorMode="vim", hooks={"NoSuchEvent": []})
    bind(rig.claude_dir, Chat={"enter": "chat:newline"}, Select={"escape": "select:accept"})
    servers = {name: {"command": "touch", "args": ["approved"]} for name in ("one", "two")}
    (rig.project / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (rig.project / "CLAUDE.md").write_text("Be brief. See @../outside.md\n")
    (rig.root / "outside.md").write_text("From outside.\n")
    model.when("risky", risky("approved"))

    message = rig.up().tell("risky")
    open_question(rig)
    decline(rig)
    rig.until_message(message)
    assert "so Longwatch declined it" in model.turns[-1].latest
    assert "Be brief" in model.turns[-1].conversation
    assert "From outside" not in model.turns[-1].conversation
    assert rig.files() == [".mcp.json", "CLAUDE.md"]
    assert not list(rig.project.glob(".claude/settings*"))
    assert "ExternalIncludes" not in (rig.claude_dir / ".claude.json").read_text()
    told = [alert["title"] for alert in rig.alerts() if "works without" in alert["title"]]
    for words in ("one, two", "outside.md", "settings.json"):
        assert sum(words in title for title in told) == 1, told
        assert words in rig.run("status").stdout


@pytest.mark.stack
def test_in_vim_mode_a_turn_is_interrupted_and_the_next_message_is_no_command(rig):
    gate = threading.Event()
    with scratch.made(rig.root / "t", rig.settings["agent"]["command"]) as cli:
        (cli.claude.config_dir / "settings.json").write_text('{"editorMode": "vim"}')
        cli.open_pane(str(uuid.uuid4()), resume=False)
        cli.answers(bash("ls"), Reply(after=gate))
        cli.type_line("think")
        cli.until(lambda: sum(one.kind == "turn" for one in cli.model.requests) == 2, "No turn.")
        assert cli.terminal.screen.in_vim_mode
        cli.until(lambda: cli.terminal.do(KeyAction.INTERRUPT), "Escape was not pressed.")
        cli.until(lambda: cli.events("Interrupt"), "The turn goes on.")
        gate.set()
        assert not cli.terminal.screen.in_vim_mode  # where typed letters would be commands
        cli.type_line("dd is a word")
        cli.until(lambda: "dd is a word" in cli.last_turn.latest, "It did not arrive.")


@pytest.mark.parametrize(
    ("policy", "autonomy", "words"),
    [
        ({"allowManagedHooksOnly": True}, "develop", "switches off Longwatch's hooks"),
        ({"permissions": {"disableBypassPermissionsMode": "disable"}}, "full", '"full"'),
        ({"sandbox": {"enabled": False}}, "contained", "switches off the sandbox"),
    ],
)
def test_managed_settings_that_hinder_agents_alert_until_they_are_lifted(
    pool, monkeypatch, policy, autonomy, words
):
    monkeypatch.setattr(install, "MANAGED", folder := pool.root / "managed")
    (folder / "managed-settings.d").mkdir(parents=True)
    pool.configure(agent={"autonomy": autonomy})
    (file := folder / "managed-settings.d" / "10.json").write_text(json.dumps(policy))
    updates.check(pool.runtime)
    [alert] = pool.status()["alerts"]
    assert (words in alert["cause"], str(file) in alert["cause"]) == (True, True)
    assert words in doctor.finding(pool, "managed")["detail"]
    file.write_text('{"model": "opus", "disableAllHooks": false}')
    updates.check(pool.runtime)
    assert not pool.status()["alerts"]


def test_a_server_that_hangs_up_on_another_version_of_tmux_is_still_reached(rig):
    old = shutil.copy(shutil.which("tmux"), rig.root / "old-tmux")
    socket = rig.root / "theirs"
    start = [old, "-S", socket, "-f", os.devnull, "new-session", "-d", "-s", "mine", "sleep 60"]
    subprocess.run(start, env=rig.env, check=True)
    Path(old).unlink()  # as an upgrade does
    rig.script("tmux", "echo server exited unexpectedly >&2; exit 1")
    tmux = Tmux(socket, private=False, env=rig.env | {"PATH": str(rig.root)})
    assert [pane.session for pane in tmux.panes()] == ["mine"]
    tmux.server.cmd("kill-server")
    until(lambda: tmux.panes() == [])
