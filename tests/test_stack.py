import json
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from longwatch.claude.scripted_model import report
from longwatch.workers.log import Log
from tests.support.doctor import finding
from tests.support.ports import free_port
from tests.support.rig import alive, refusal, until

ONLY_CELERY = """
import json, sys
from celery import Celery
app = Celery(broker=sys.argv[1], backend=sys.argv[1])
for name, kwargs in json.loads(sys.argv[2]):
    try:
        sent = app.send_task(name, kwargs=kwargs, queue="longwatch.intake")
        print(json.dumps(sent.get(timeout=90)))
    except ValueError as error:
        print(json.dumps({"refused": str(error)}))
assert not any(module.startswith("longwatch") for module in sys.modules)
"""


def send_tasks(rig, *calls):
    argv = [sys.executable, "-c", ONLY_CELERY, rig.status()["broker_url"], json.dumps(calls)]
    printed = subprocess.check_output(argv, env=rig.env, cwd=rig.root)
    return [json.loads(line) for line in printed.splitlines()]


def replaced(rig, role, pid):
    until(lambda: rig.status()["processes"].get(role) not in (None, pid))


@pytest.fixture
def redis_url(rig):
    port = free_port()
    argv = [
        "redis-server",
        "--port",
        str(port),
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--requirepass",
        "hush",
    ]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, cwd=rig.root) as server:
        rig.configure(broker_url=f"redis://:hush@127.0.0.1:{port}/0")
        until(lambda: rig.runtime.broker.problem() is None)
        yield
        server.kill()


def test_up_says_where_things_are_and_down_leaves_no_role(rig):
    rig.configure(flower={"enabled": True})
    assert rig.run("status").returncode == 3
    state = rig.up().ask("status")
    roles = {"supervisor", "broker", "beat", "pane", "tickets", "control", "index", "flower"}
    assert state["running"]
    assert state["processes"].keys() == roles
    for words in (state["urls"]["flower"], state["broker_url"], str(rig.paths.log), "ticket add"):
        assert words in rig.welcome
    assert rig.paths.flower_password.read_text().strip() not in rig.welcome + rig.log

    assert rig.run("down").returncode == 0
    assert not any(map(alive, state["processes"].values()))
    assert "Stopped." in rig.run("logs", "supervisor").stdout
    assert rig.run("down").returncode == 0


def test_ctrl_c_stops_a_stack_in_the_foreground(rig):
    rig.terminal.open("up")
    rig.terminal.answer("Ctrl-C", "C-c")
    until(lambda: not rig.status()["running"])
    assert "Stopped." in rig.log
    assert rig.orchestrator["state"] == "idle"


def test_every_role_is_replaced_when_it_dies_and_dies_with_the_supervisor(pool):
    pool.configure(flower={"enabled": True})
    for role in sorted(pool.up().status()["processes"].keys() - {"supervisor"}):
        replaced(pool, role, pool.kill(role))
    assert pool.finished(pool.shell("true"))["state"] == "done"
    until(lambda: len(pool.alerts()) == 7)
    [of_redis] = [alert for alert in pool.alerts() if alert["key"] == "role.broker.died"]
    assert not of_redis["cause"]  # and not the warnings with which it began

    pids = pool.status()["processes"].values()
    pool.kill("supervisor")
    until(lambda: not any(map(alive, pids)))


def test_a_command_wakes_the_stack_without_loading_celery(pool):
    pool.up().kill("beat", signal.SIGSTOP)  # whose sweep would start the ticket too
    argv = pool.argv("ticket", "add", "A script", "--body", "true", "--profile", "sh")
    env = pool.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = subprocess.run(argv, env=env, cwd=pool.project, capture_output=True).stderr
    assert b" sqlalchemy\n" in imported
    assert b" celery\n" not in imported
    until(pool.runs, 30)  # before beat is replaced
    pool.kill("beat")


def test_a_role_that_lives_on_without_working_is_replaced(pool):
    pool.configure(supervisor={"deaf_after": "6s"})
    control = pool.up().status()["processes"]["control"]
    for role, pid in [(role, pool.kill(role, signal.SIGSTOP)) for role in ("tickets", "beat")]:
        replaced(pool, role, pid)
    assert pool.finished(pool.shell("true"))["state"] == "done"
    assert pool.status()["processes"]["control"] == control

    replaced(pool, "broker", pool.kill("broker", signal.SIGSTOP))
    assert pool.finished(pool.shell("true"))["state"] == "done"
    told = {f"role.{role}.died" for role in ("tickets", "beat", "broker")}
    until(lambda: told <= {a["key"] for a in pool.alerts() if "had not answered" in a["cause"]})


def test_the_log_is_rotated(pool):
    pool.configure(supervisor={"log_bytes": 1000})
    log = Log(pool.runtime, echo=False)
    for number in range(200):
        log.write("pane", f"Line {number}.")
    pool.up().finished(pool.shell("true"))
    until(lambda: "Ticket 1 is done" in pool.run("logs", "tickets").stdout)  # which is relayed
    sizes = [path.stat().st_size for path in pool.paths.log.parent.iterdir()]
    assert len(sizes) == 5
    assert max(sizes) <= 1000
    assert "Line 199." in pool.run("logs", "pane").stdout


def test_a_program_with_only_celery_files_tickets_and_messages(pool, model):
    model.works("From afar", report("Done."))
    submit = "tickets.submit", {"title": "From afar", "body": "Do it.", "key": "k"}
    [receipt] = send_tasks(pool.up(), submit)
    assert (receipt["id"], receipt["key"], receipt["workdir"]) == (1, "k", str(pool.project))
    pool.finished(1)
    ticket, again, same_key, command, message = send_tasks(
        pool,
        ("tickets.get", {"id": 1}),
        submit,
        ("tickets.submit", {"title": "Other", "key": "k"}),
        ("tickets.submit", {"title": "x", "profile": "sh"}),
        ("inbox.submit", {"text": "hello", "key": "k"}),
    )
    assert (ticket["state"], again["id"], message["state"]) == ("done", 1, "pending")
    assert "new key" in same_key["refused"]
    assert "only the command line" in command["refused"]


def test_without_redis_files_carry_the_wake_ups(pool):
    pool.configure(orchestrator={"enabled": True}, flower={"enabled": True})
    pool.hide("redis-server", "valkey-server")
    assert "install Redis" in pool.up().welcome
    state = pool.status()
    assert (state["broker_url"], state["urls"]["flower"]) == ("filesystem://", None)
    assert pool.finished(pool.shell("true"))["state"] == "done"
    pool.until_state("idle", other_than=pool.kill("orchestrator"))
    assert pool.answer_to("hello") == "OK"


@pytest.mark.usefixtures("redis_url")
def test_it_runs_on_postgresql_and_a_redis_of_your_own(pool, postgres):
    pool.configure(orchestrator={"enabled": True}, database_url=postgres.new_database())
    pool.paths.board.unlink(missing_ok=True)
    assert pool.up().answer_to("hello") == "OK"
    assert pool.finished(pool.shell("printf 'a\\0b'"))["summary"] == "a\ufffdb"
    assert "broker" not in pool.status()["processes"]
    assert "hush" not in pool.run("status", "--json").stdout + pool.welcome + pool.log
    assert not pool.paths.board.exists()


def test_a_very_long_and_odd_home_path_just_works(pool):
    pool.home = pool.root / ("a long home " * 12) / ("it's #1, 100% é; $HOME" * 8)
    pool.paths.create()
    pool.configure(orchestrator={"enabled": True})
    assert pool.up().answer_to("hello") == "OK"
    assert pool.finished(pool.shell("true"))["state"] == "done"
    assert send_tasks(pool, ("inbox.submit", {"text": "from afar"}))[0]["state"] == "pending"


def test_without_a_home_the_xdg_folders_are_used(rig):
    subprocess.run([sys.executable, "-m", "longwatch", "tell", "hello"], env=rig.env, check=True)
    assert (rig.root / "user/.local/share/longwatch/board.sqlite3").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("fault", "check", "code", "words"),
    [
        ("settings", "settings", 2, "did you mean tickets.max_running?"),
        ("port", "flower", 1, "set flower.port"),
        ("tmux", "tmux", 1, "install it"),
        ("claude", "agent", 1, "set agent.command"),
        ("old claude", "agent", 1, "2.1.9 lacks --output-format"),
        ("frozen", "tmux", 1, "has not answered"),
        ("folder", "folder", 2, "change orchestrator.workdir"),
        ("broker", "broker", 1, "change broker_url"),
        ("database", "board", 1, "Cannot use the board"),
    ],
)
def test_a_fault_at_the_start_gets_one_sentence_and_starts_nothing(rig, fault, check, code, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        changes = {
            "settings": {"tickets": {"max_runing": 2}},
            "port": {"flower": {"enabled": True, "port": taken.getsockname()[1]}},
            "claude": {"agent": {"command": ["no-claude-here"]}},
            "old claude": {
                "agent": {"command": [rig.script("old", "echo '2.1.9 (Claude) --print'")]}
            },
            "folder": {"orchestrator": {"workdir": str(rig.root / "missing")}},
            "broker": {"broker_url": f"redis://127.0.0.1:{free_port()}"},
            "database": {"database_url": f"postgresql://me:hush@127.0.0.1:{free_port()}/x"},
        }
        if fault == "tmux":
            rig.hide("tmux")
        if fault == "frozen":
            rig.tmux("new-session", "-d", "-s", "other", "exec sleep 600")
            psutil.Process(int(rig.tmux("display", "-p", "#{pid}"))).suspend()
        before = rig.processes()
        rig.configure(**changes.get(fault, {}))
        sentence = refusal(rig.run("up", "--detach"), code)
        found = finding(rig, check)

    assert words in sentence
    assert "hush" not in sentence
    assert rig.processes() == before
    assert (found["state"], found["detail"]) == ("failed", sentence)
