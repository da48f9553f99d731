"""Runs `longwatch selftest` on the pinned Claude Code, and on older ones from its maker's wheels.

    .venv/bin/python -m tests.trials.older_builds

It downloads the wheels with pip, and then leaves the network by itself.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from longwatch.claude.scripted_model import Reply
from longwatch.demo.sandbox import Sandbox, find_claude
from longwatch.host import isolation
from longwatch.selftest.checks import STEPS
from tests.support.installer import pinned_build
from tests.support.rig import PATIENCE, ScriptedModel, until

HOOKS = ("UserPromptSubmit", "Interrupt")  # those of a turn that is interrupted


@dataclass(frozen=True)
class Release:
    version: str
    wheel: str  # the version of claude-agent-sdk that carries it
    lacks_hook: str | None = None


OLDER = (Release("2.1.345", "0.2.192"), Release("2.1.275", "0.2.155", lacks_hook="Interrupt"))


def fetch(release, folder):
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    wanted = ["--no-deps", "--only-binary=:all:", f"claude-agent-sdk=={release.wheel}"]
    if subprocess.run([*pip, "--dest", folder, *wanted]).returncode:
        sys.exit("pip could not get a wheel. It needs the network, so leave out isolated.py.")
    [file] = folder.glob("*.whl")
    with zipfile.ZipFile(file) as wheel:
        program = Path(wheel.extract("claude_agent_sdk/_bundled/claude", folder))
    program.chmod(0o755)
    return program


def hooks_that_run(box, model, program):
    """Without Longwatch, so that the self-test is not its own witness."""
    ran = box.root / "hooks-that-ran"
    hooks = {
        name: [{"hooks": [{"type": "command", "command": f"echo {name} >>{ran}"}]}]
        for name in HOOKS
    }
    argv = [program, "--print", "--verbose", "--settings", json.dumps({"hooks": hooks})]
    argv += ["--input-format", "stream-json", "--output-format", "stream-json"]
    prompt = {"type": "user", "message": {"role": "user", "content": "think"}}
    interrupt = {"type": "control_request", "request_id": "1", "request": {"subtype": "interrupt"}}
    model.scripts.append(lambda _: Reply("Thought.", after=model.gate()))
    env, pipes = box.env | box.settings["agent"]["env"], {"stdin": -1, "stdout": -1, "text": True}
    with subprocess.Popen(argv, env=env, cwd=box.project, **pipes) as cli:
        try:
            print(json.dumps(prompt), file=cli.stdin, flush=True)
            until(lambda: model.requests)
            said = cli.communicate(json.dumps(interrupt) + "\n", PATIENCE)[0]
        finally:
            cli.kill()
            model.release_all()
    assert "interrupted by user" in said, said
    return set(ran.read_text().split())


def try_build(program, version, lacks_hook=None):
    with ScriptedModel() as model:
        box = Sandbox(Path(tempfile.mkdtemp(prefix="lw-")).resolve(), model.url)
        try:
            argv = box.argv("selftest", "--command", program, "--json")
            done = subprocess.run(argv, env=box.env, cwd=box.project, stdout=subprocess.PIPE)
            ran = hooks_that_run(box, model, program)
        finally:
            box.clean_up()
    said = json.loads(done.stdout)
    assert said["version"] == version, said
    assert ran == set(HOOKS) - {lacks_hook}, ran
    if lacks_hook:
        assert (done.returncode, said["outcome"], said["failed"]) == (1, "failed", "start"), said
        assert said["detail"] == f"It lacks the {lacks_hook} hook.", said
        print(f'{version} is refused with "{said["detail"]}" Run alone, it does not call that.')
    else:
        states = [check["state"] for check in said["checks"]]
        assert (done.returncode, states) == (0, ["ok"] * len(STEPS)), said
        print(f"{version} passes all {len(states)} checks.")


def main():
    with tempfile.TemporaryDirectory(prefix="lw-") as folder:
        programs = {release: fetch(release, Path(folder, release.wheel)) for release in OLDER}
        if not isolation.leave_the_network():
            sys.exit("This system allows no network namespace, and the trial needs one.")
        try_build(find_claude(), pinned_build().version)
        for release, program in programs.items():
            try_build(program, release.version, release.lacks_hook)


if __name__ == "__main__":
    main()
