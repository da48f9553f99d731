"""A worktree behaves like the checkout, and verify tests the code in it and no other."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from longwatch.audit import drift
from longwatch.claude.scripted_model import report
from longwatch.runs.folder import RunFolder
from longwatch.worktrees import startable, steps
from longwatch.worktrees.tree import Worktree
from tests.support.rig import bash

COMMIT = "git add -A && git commit -qm Work"
BREAK = f"echo 'RATE = 3' >src/shop/__init__.py && {COMMIT}"
IMPROVE = f"echo 'NAME = 1' >>src/shop/__init__.py && {COMMIT}"
ADD = f"echo new >new && {COMMIT}"


@pytest.fixture
def pool(pool):
    pool.configure(tickets={"max_attempts": 1})
    return pool


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def repository(rig, tracked, untracked=()):
    write(rig.project, tracked)
    rig.repository()
    write(rig.project, dict(untracked))


def library(rig, environment=".venv"):
    """Installed as `pip install -e .` leaves it, with a file that the install generates."""
    tracked = {
        ".gitignore": ".venv/\n__pycache__/\n_version.py\n",
        "src/shop/__init__.py": "from shop._version import VERSION\nRATE = 2\n",
    }
    repository(rig, tracked, {"src/shop/_version.py": "VERSION = 1\n"})
    venv.create(folder := (rig.project / environment).resolve(), symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    write(site, {"__editable__.shop.pth": f"{rig.project}/src\n"})
    check = f"#!{folder}/bin/python\nimport shop\nassert shop.RATE == 2, 'the rate is wrong'\n"
    write(folder, {"bin/check": check})
    return folder


def outcomes(rig, *numbers):
    rig.drain()
    return [rig.ticket(number)["reason_code"] or rig.ticket(number)["state"] for number in numbers]


def free_the_disk(rig):
    rig.configure(audit={"disk_reserve": "1000TiB"})
    return drift.finished_worktrees(rig.runtime)


@pytest.mark.parametrize(
    ("level", "hidden", "environment", "verify"),
    [
        ("develop", [], ".venv", "source .venv/bin/activate && check"),
        ("develop", [], ".venv", "cd {project} && PYTHONPATH= {project}/.venv/bin/check"),
        ("contained", [], "../user/env", "{folder}/bin/python -I {folder}/bin/check"),
        ("develop", ["bwrap"], ".venv", "PYTHONPATH= .venv/bin/check"),
        ("develop", ["bwrap"], "../user/env", "{folder}/bin/check"),
    ],
)
def test_verify_tests_the_branch_despite_an_editable_install(
    pool, level, hidden, environment, verify
):
    pool.configure(agent={"autonomy": level})
    if hidden:
        pool.hide(*hidden)
        pool.agent_env(PATH=pool.env["PATH"])
    verify = verify.format(folder=library(pool, environment), project=pool.project)
    good, bad = (pool.shell(work, worktree=True, verify=verify) for work in (IMPROVE, BREAK))
    assert outcomes(pool, good, bad) == ["done", "verify"], pool.ticket(good)["reason"]
    assert "the rate is wrong" in pool.ticket(bad)["reason"]
    assert pool.git("status", "--porcelain") == ""


def test_without_bubblewrap_a_check_that_names_the_checkout_is_refused(pool):
    pool.hide("bwrap")
    pool.agent_env(PATH=pool.env["PATH"])
    pool.repository()
    ticket = pool.finished(pool.shell(ADD, worktree=True, verify=f"cd '{pool.project}' && true"))
    assert (ticket["state"], ticket["commits"]) == ("failed", [])
    assert "would not test the branch" in ticket["reason"]


def test_a_path_to_the_checkout_shows_verify_the_branch_and_only_the_data_that_it_asks_for(pool):
    mine = {"data/rows": "1\n", "web/cache/a": "1\n", "dist/old": "1\n"}
    repository(pool, {".gitignore": "data\ncache\ndist\n", "gone": "", "web/page": ""}, mine)
    here = pool.project
    verify = f"cat {here}/data/rows web/cache/a {here}/new && cd {here} && ! ls {here}/gone"
    ticket = pool.shell(
        f"git rm -q gone && {ADD}",
        worktree=True,
        setup=f"ln -s {here}/web/cache web/",
        verify=f"{verify} && test ! -e dist",
    )
    assert outcomes(pool, ticket) == ["done"], pool.ticket(ticket)["reason"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_workspace_has_its_modules_and_they_lead_to_the_branch(pool):
    tracked = {
        ".gitignore": "node_modules/\n",
        "packages/rate/index.js": "module.exports = 2\n",
        "test.js": "require('assert').equal(require('twice')(require('rate')), 4)\n",
    }
    repository(pool, tracked, {"node_modules/twice/index.js": "module.exports = x => 2 * x\n"})
    (pool.project / "node_modules/rate").symlink_to(pool.project / "packages/rate")
    breaks = f"echo 'module.exports = 3' >packages/rate/index.js; ! node test.js && {COMMIT}"
    installs = f"echo // >>node_modules/twice/index.js; mkdir node_modules/more; {ADD}"
    numbers = [pool.shell(x, worktree=True, verify="node test.js") for x in (installs, breaks)]
    assert outcomes(pool, *numbers) == ["done", "verify"]
    assert "//" not in (pool.project / "node_modules/twice/index.js").read_text()

    drift.finished_worktrees(pool.runtime)  # a copy that can be made again does not wait
    kept = [(pool.paths.worktrees / f"ticket-{n}/node_modules").exists() for n in numbers]
    assert kept == [True, False]
    pool.run("ticket", "retry", numbers[1])
    pool.drain()
    assert (pool.paths.worktrees / "ticket-2/node_modules/twice/index.js").exists()


@pytest.mark.parametrize("level", ["develop", "contained"])
def test_an_agent_has_the_checkouts_hooks_instructions_and_environment(pool, model, level):
    (pool.root / "user/code").mkdir()
    pool.project = pool.project.rename(pool.root / "user/code/shop")
    project = {"workdir": str(pool.project), "worktree": True, "copy": [".env", "keys/*"]}
    pool.configure(
        agent={"autonomy": level},
        projects={"shop": project},
        sandbox={"hide": [str(pool.project / "keys/live")]},
    )
    library(pool)
    mine = {
        ".hooks/.gitignore": "*\n",
        ".hooks/commit-msg": '#!/bin/sh\necho "Hooked: yes" >>"$1"\n',
        "CLAUDE.local.md": "Prices are in groats.\n",
        "../CLAUDE.md": "Spell in the old way.\n",
        ".claude/rules/style.md": "Never abbreviate.\n",
        ".claude/settings.local.json": '{"env": {"LOCAL": "it applies"}}',
        ".env": "TOKEN=1\n",
        "keys/test": "1\n",
        "keys/live": "1\n",
    }
    write(pool.project, mine)
    pool.git("config", "core.hooksPath", ".hooks")
    tries = "echo 'RATE = 3' >src/shop/__init__.py; .venv/bin/check; git checkout -q src"
    looks = "cat .env; ls keys; echo $LOCAL"
    model.works("Rate", bash(tries), bash(looks), bash(IMPROVE), report("Done."))
    ticket = pool.finished(pool.add("Rate", project="shop", verify="grep -q TOKEN .env"))

    assert ticket["state"] == "done", ticket["reason"]
    results = model.results("Rate")
    assert "the rate is wrong" in results[0]
    assert results[1].split("\n") == ["TOKEN=1", "test", "it applies"]
    told = str(model.requests[-1].body)
    assert [word for word in ("groats", "the old way", "abbreviate") if word not in told] == []
    shown = pool.git("show", "--name-only", "--format=%B", ticket["branch"])
    assert shown.split() == ["Work", "Hooked:", "yes", "src/shop/__init__.py"]
    assert ticket["artifacts"] == []
    assert len(free_the_disk(pool)) == 1


def test_a_retry_gets_the_file_that_the_user_has_added_or_mended_since(pool):
    project = {"workdir": str(pool.project), "worktree": True, "copy": ["*.env"]}
    pool.configure(projects={"shop": project})
    repository(pool, {"README": ""}, {"a.env": "wrong\n"})
    check = "grep right a.env && grep right b.env"
    assert outcomes(pool, pool.shell(f"{ADD}; exit 0", project="shop", verify=check)) == ["verify"]
    write(pool.project, {"a.env": "right\n", "b.env": "right\n"})
    pool.run("ticket", "retry", 1)
    assert outcomes(pool, 1) == ["done"]


def test_a_filter_finds_its_untracked_program_and_its_key(pool):
    rot13 = '#!/bin/sh\ntest -e "$(git rev-parse --git-dir)/git-crypt/key" && tr a-mn-z n-za-m\n'
    repository(pool, {".gitattributes": "secret filter=rot\n"}, {"tools/rot": rot13})
    write(pool.project, {".git/git-crypt/key": "", "secret": "plain\n"})
    for name, value in (("clean", "tools/rot"), ("smudge", "tools/rot"), ("required", "true")):
        pool.git("config", f"filter.rot.{name}", value)
    pool.git("add", "secret")
    pool.git("commit", "-qm", "Secret")
    ticket = pool.finished(
        pool.shell(f"echo abc >>secret; {COMMIT}; head -1 secret", worktree=True)
    )
    assert (ticket["state"], ticket["summary"]) == ("done", "plain")
    assert pool.git("show", f"{ticket['branch']}:secret") == "cynva\nnop"


@pytest.mark.parametrize("level", ["develop", "contained"])
def test_submodules_are_filled_offline_and_their_commits_outlast_the_worktree(pool, level):
    pool.configure(agent={"autonomy": level})
    pool.repository()
    local = ("-c", "protocol.file.allow=always", "submodule")
    for name in ("inner", "lib"):  # so that lib has a submodule of its own
        pool.git("clone", "-q", ".", f"../{name}")
        pool.git(*local, "add", "-q", str(pool.root / name), name)
        pool.git("commit", "-qm", name)
    pool.git(*local, "update", "-q", "--init", "--recursive")
    shutil.rmtree(pool.root / "inner")
    shutil.rmtree(pool.root / "lib")
    settings = [pool.project / ".git" / name for name in ("config", "modules/lib/config")]
    before = [path.read_text() for path in settings]

    work = f"git submodule update && (cd lib && {ADD}) && {COMMIT}"
    first = pool.shell(work, worktree=True, verify="test -s lib/inner/README")
    second = pool.shell(ADD, worktree=True, after=[first], verify="test -s lib/new")
    assert outcomes(pool, first, second) == ["done", "done"], pool.ticket(first)["reason"]
    (note := pool.paths.worktrees / "ticket-2/lib/inner/note").write_text("by a person")
    assert (len(free_the_disk(pool)), note.exists()) == (1, True)
    commit = pool.git("rev-parse", "longwatch/ticket-1:lib")
    assert pool.git("-C", "lib", "show", f"{commit}:new") == "new"
    assert [path.read_text() for path in settings] == before
    assert pool.git("status", "--porcelain") == ""


def test_a_ticket_starts_from_all_the_work_that_it_comes_after_and_from_its_target(pool):
    pool.repository()
    one, two = (pool.shell(f"touch {name}; {COMMIT}", worktree=True) for name in ("one", "two"))
    pool.drain()
    write(pool.project, {"mine": ""})
    pool.git("add", "mine")
    pool.git("commit", "-qm", "Mine")
    ticket = pool.finished(pool.shell(f"{ADD}; echo *", worktree=True, after=[one, two]))
    assert ticket["summary"] == "README mine new one two"
    assert ticket["commits"] == [pool.git("rev-parse", ticket["branch"])]


def test_earlier_work_that_conflicts_is_the_agents_to_merge_and_it_is_not_done_without(pool, model):
    pool.configure(tickets={"max_attempts": 2})
    pool.repository()
    after = [pool.shell(f"echo {n} >README; {COMMIT}", worktree=True) for n in (1, 2)]
    merge = f"git merge longwatch/ticket-2; echo 1 2 >README; {COMMIT}"
    model.works("Both", bash(ADD), report("Done."), bash(merge), report("Merged."))
    ticket = pool.finished(pool.add("Both", worktree=True, after=after))
    assert pool.git("rev-parse", "longwatch/ticket-2") in model.requests[0].conversation
    assert [run["outcome"] for run in ticket["runs"]] == ["failed", "done"]


@pytest.mark.parametrize("worktree", [True, False])
def test_a_run_that_is_killed_in_mid_commit_leaves_no_lock(pool, worktree):
    pool.configure(tickets={"max_attempts": 2})
    pool.repository()
    hook = f"#!/bin/sh\nmkdir {pool.root}/once 2>/dev/null && kill -9 $PPID; exit 0\n"
    write(pool.project, {".git/hooks/pre-commit": hook})
    ticket = pool.finished(pool.shell("echo x >>README; git commit -qam X", worktree=worktree))
    assert (ticket["state"], ticket["attempts"]) == ("done", 2), ticket["reason"]


def test_the_lock_of_a_commit_that_a_person_is_writing_stays(pool):
    pool.repository()
    editor = pool.script("editor", f"until [ -e {pool.root}/go ]; do sleep .05; done; echo M >$1")
    waits = f"touch {pool.root}/began; until [ -e .git/index.lock ]; do sleep .05; done"
    theirs = "until [ -e ../began ]; do sleep .05; done; echo x >README; git commit -qa"
    env = pool.env | {"GIT_EDITOR": editor}
    with subprocess.Popen(["sh", "-c", theirs], cwd=pool.project, env=env) as person:
        try:
            pool.finished(pool.shell(waits))
        finally:
            (pool.root / "go").touch()
    assert (person.returncode, pool.git("log", "-1", "--format=%s")) == (0, "M")


def test_neither_a_cache_nor_what_set_up_left_is_kept_as_work(pool):
    pool.repository()
    cache = "mkdir .cache; echo '*' >.cache/.gitignore; touch .cache/CACHEDIR.TAG .cache/x"
    ticket = pool.finished(pool.shell(cache, worktree=True, setup="touch generated"))
    assert (ticket["state"], ticket["artifacts"], len(free_the_disk(pool))) == ("done", [], 1)


def test_a_worktree_with_no_branch_holds_nothing_of_its_last_use(pool):
    repository(pool, {".gitignore": "dist\nnode_modules\n"}, {"node_modules/a/index.js": "1"})
    tree = Worktree.of(pool.project, pool.paths.worktrees / "private")
    for left in ({"dist/old": "", "node_modules/b/index.js": "", ".gitignore": ""}, {}):
        folder = RunFolder(pool.root, "tag")
        [step] = steps.make(pool.runtime, tree, folder, commit="main")
        subprocess.run(step.argv, input=(pool.root / step.input).read_bytes(), check=True)
        write(tree.top, left)
    found = [str(path.relative_to(tree.top)) for path in tree.top.rglob("*") if path.is_file()]
    assert sorted(found) == [".git", ".gitignore", "README", "node_modules/a/index.js"]
    assert "dist" in (tree.top / ".gitignore").read_text()


def test_a_copy_never_fills_the_disk(pool):
    repository(pool, {"README": ""}, {"node_modules/big": "x" * (2 << 20)})
    pool.configure(audit={"disk_reserve": "1000TiB"})
    assert "The disk has no room" in pool.finished(pool.shell(ADD, worktree=True))["reason"]


def test_a_branch_named_longwatch_is_no_obstacle(pool):
    pool.repository()
    pool.git("branch", "longwatch")
    ticket = pool.finished(pool.shell(ADD, worktree=True))
    assert (ticket["state"], ticket["branch"]) == ("done", "longwatch-ticket-1")


def test_a_check_that_cannot_start_spends_no_agent_run(pool, model):
    pool.configure(tickets={"max_attempts": 3})
    repository(pool, {".gitignore": ".venv/\n"})
    checks = ["source .venv/bin/activate && pytest", "no-such-tool -q | tail", "echo 'open"]
    numbers = [pool.add("Work", worktree=bool(n), verify=check) for n, check in enumerate(checks)]
    assert (outcomes(pool, *numbers), model.requests) == (["no_check"] * 3, [])
    assert "(.venv/bin/activate was not found)" in pool.ticket(1)["reason"]


def test_a_missing_program_is_no_cause_for_another_run_but_a_missing_script_is(pool):
    pool.configure(tickets={"max_attempts": 2})
    checks = ["[[ 1 ]] && no-such-tool", "./check.sh"]
    numbers = [pool.shell("exit 0", verify=check) for check in checks]
    assert outcomes(pool, *numbers) == ["no_check", "verify"]
    assert [pool.ticket(number)["attempts"] for number in numbers] == [1, 2]


@pytest.mark.parametrize(
    ("command", "starts"),
    [
        ("./to-be-written.sh && nothing", True),
        ("cd to-be-made && nothing", True),
        ("nothing || true", True),
        ("for x in 1; do true; done", True),
        ("! grep -r TODO .", True),
        ("A=1; test $A = 1", True),
        ("(exit 1)", True),
        ("check() { true; }; check", True),
        ("touch never-run", True),
        ("to-be-installed --version", True),
        ("source ./activate && own-tool", True),
        ('export PATH="$PWD/bin:$PATH" && own-tool', True),
        ("PATH=bin own-tool", True),
        (f"{sys.executable} -m pytest", True),
        (f"{sys.executable} -m nox -s tests", False),
        ("set -e; CI=1 nothing --flag", False),
        ("cd bin && /no/such/program", False),
        ("if true; then", False),
    ],
)
def test_only_a_command_that_surely_cannot_start_is_stopped(tmp_path, command, starts):
    write(tmp_path, {"activate": "PATH=$PWD/bin:$PATH\n", "bin/own-tool": "#!/bin/sh\nexit 1\n"})
    script = startable.script("bash", command, ticket_text="Set up to-be-installed.")
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode == 0) == starts, done
    assert not (tmp_path / "never-run").exists()
