"""doctor tries what it checks, as an agent would meet it."""

import getpass
import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from longwatch.claude.scripted_model import Reply
from longwatch.cli.checks import (
    environments,
    installation,
    rehearsing,
    repositories,
    stores,
    terminal,
)
from longwatch.errors import LongwatchError
from longwatch.host import oomd
from longwatch.host.processes import Process
from longwatch.host.stack import Stack
from longwatch.workers.service import Service
from tests.support.doctor import finding


@pytest.fixture
def shop(pool):
    pool.repository()
    pool.configure(projects={"shop": {"workdir": str(pool.project), "land": "push"}})
    return pool


def complaint(check, rig):
    with pytest.raises(LongwatchError) as raised:
        check(rig.runtime)
    return str(raised.value)


def git_files(rig):
    return {path: path.read_bytes() for path in (rig.project / ".git").rglob("*") if path.is_file()}


def test_a_commit_is_tried_with_its_signature_and_in_the_sandbox(shop):
    before = git_files(shop)
    assert "Longwatch demo <demo@localhost>" in repositories.check_git(shop.runtime)
    assert git_files(shop) == before

    shop.git("config", "commit.gpgSign", "true")
    shop.git("config", "gpg.program", shop.script("gpg", "read passphrase </dev/tty; exit 2"))
    assert "No ticket can land" in complaint(repositories.check_git, shop)
    shop.git("config", "commit.gpgSign", "false")

    home = shop.root / "user"
    (home / ".ssh").mkdir()
    (home / ".gitconfig").rename(home / ".ssh" / "identity")
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly\n[include]\npath = ~/.ssh/identity\n")
    assert "The sandbox may hide" in complaint(repositories.check_git, shop)


def test_a_push_is_tried_also_without_the_ssh_agent_of_this_login(shop):
    remote = shop.root / "remote.git"
    subprocess.run(["git", "init", "-q", "--bare", remote], env=shop.env, check=True)
    ssh = '[ "$SSH_AUTH_SOCK" ] || { echo Permission denied >&2; exit 255; }; shift; eval "$@"'
    shop.git("config", "core.sshCommand", shop.script("ssh-here", ssh))
    shop.git("config", "ssh.variant", "simple")
    shop.git("remote", "add", "origin", f"localhost:{remote}")
    shop.runtime.agent_env["SSH_AUTH_SOCK"] = "of-this-login"
    assert "shop to origin" in repositories.check_push(shop.runtime)
    assert shop.git("-C", str(remote), "branch") == ""

    shop.paths.service_env.write_text(f"PATH={shop.env['PATH']}\n")
    said = complaint(environments.check_service, shop)
    assert "In the service's environment: shop cannot push to origin" in said


def test_an_agent_that_the_service_cannot_find_is_named_also_with_no_orchestrator(pool):
    pool.script("an-agent", "exit 1")
    pool.configure(agent={"command": ["an-agent"]}, orchestrator={"enabled": False})
    pool.runtime.agent_env["PATH"] = str(pool.root)
    pool.paths.service_env.write_text(f"PATH={pool.env['PATH']}\n")
    assert "Cannot find the agent `an-agent`" in complaint(environments.check_service, pool)


def test_a_session_is_tried_with_nothing_to_bill_and_none_of_the_users_hooks(pool, model):
    theirs = {"type": "command", "command": f"touch {pool.project}/hooked"}
    pool.users_claude_settings(hooks={"SessionStart": [{"hooks": [theirs]}]})
    errors = ["no_such_model"]
    model.scripts.append(lambda _: Reply(error=errors[-1]))
    assert "reached the model API" in rehearsing.check_session(pool.runtime)
    assert model.requests
    assert not any(request.body["messages"] for request in model.requests)
    assert (pool.files(), list(pool.claude_dir.glob("projects/*/*.jsonl"))) == ([], [])

    errors.append("auth")
    assert "Log in again" in complaint(rehearsing.check_session, pool)


def test_a_pane_is_opened_and_typed_into(rig):
    assert "ran a pane" in terminal.check_tmux(rig.runtime)
    assert not list(rig.paths.live.glob("doctor*"))
    full = '[ "$5" = /dev/null ] && [ "$6" = new-session ] && { echo fork failed >&2; exit 1; }'
    rig.script("tmux", f'{full}; exec {shutil.which("tmux")} "$@"')
    rig.runtime.tmux.env["PATH"] = str(rig.root)
    assert "fork failed" in complaint(terminal.check_tmux, rig)


def test_a_backup_folder_that_cannot_be_written_is_found(pool):
    (pool.root / "unmounted").symlink_to("/nowhere/at/all")
    pool.configure(backup={"dir": str(pool.root / "unmounted" / "backups")})
    assert "change backup.dir" in complaint(stores.check_folders, pool)


def test_a_service_that_would_not_start_at_boot_is_found(pool, monkeypatch):
    monkeypatch.setenv("PATH", f"{pool.root}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(pool.root))
    monkeypatch.setattr(environments, "LINGERING", pool.root)
    assert environments.check_boot(pool.runtime) is None

    (unit := Service(pool.runtime, system=False).unit).parent.mkdir(parents=True)
    unit.touch()
    pool.script("systemctl", "echo disabled; exit 1")
    assert f"systemctl --user enable {unit.stem}" in complaint(environments.check_boot, pool)
    pool.script("systemctl", '[ "$1" = --user ]')
    assert "loginctl enable-linger" in complaint(environments.check_boot, pool)
    (pool.root / getpass.getuser()).touch()
    assert "starts at boot" in environments.check_boot(pool.runtime)

    unit.rename(Service(pool.runtime, system=True).unit)
    assert "service install --system" in complaint(environments.check_boot, pool)


def test_a_running_stack_is_tried_in_its_own_environment_and_cgroup(pool, monkeypatch):
    monkeypatch.setattr(oomd, "watches_cgroup", bool)
    with subprocess.Popen(["/bin/cat"], stdin=-1, env=pool.env | {"PATH": "/nowhere"}) as started:
        supervisor = str(Process.find(started.pid))
        replace(Stack.begin("", None), supervisor=supervisor).publish(pool.paths)
        environment, watched = (finding(pool, name) for name in ("environment", "oomd"))
    assert "Longwatch was started with: " in environment["detail"]
    assert "git is not on their PATH" in environment["detail"]
    assert "systemctl mask --now systemd-oomd" in watched["detail"]


def test_what_up_would_refuse_is_found(rig):
    rig.tmux("new-session", "-d", "-s", "longwatch", "sleep 600")
    assert "is not ours" in complaint(terminal.check_tmux, rig)
    rig.configure(profiles={"worker": {"allow": ["Bash(x"]}})
    assert "profiles.worker.allow" in complaint(installation.check_settings, rig)
