"""Each fault says whether it found something to strike. One that lasts ends before it returns."""

import contextlib
import functools
import signal
import time
from pathlib import Path

import psutil
import redis

from longwatch.clock import wait_for
from longwatch.host import files
from longwatch.host.processes import Process
from tests.chaos.world import LEASE

ORCHESTRATORS_SETTINGS = "orchestrator-settings.json"


def running(world, words):
    """By the command line first, which is many times cheaper than `world.living`."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            argv = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:8]
            if any(part.endswith(words.encode()) for part in argv):
                process = Process.find(pid)  # before it is examined, should its id be used again
                if process and psutil.Process(pid).environ().get("HOME") == world.box.env["HOME"]:
                    found.append(process)
    return found


def orchestrators(world):
    """Without a fork that has yet to become its program."""
    found = running(world, ORCHESTRATORS_SETTINGS)
    forks = {child for parent in found for child in parent.descendants()}
    # A fork that has ended meanwhile is nobody's child, so look again.
    return (set(found) - forks) & set(running(world, ORCHESTRATORS_SETTINGS))


def _kill(victim):
    if victim:
        victim.send(signal.SIGKILL)
        wait_for(lambda: not victim.alive, 5)
    return bool(victim)


def _role(world, name):
    return wait_for(lambda: Process.find(world.pid_of(name) or 0), 20)


def kill_role(name, world, dice):
    return _kill(_role(world, name))


def kill_runner(world, dice):
    return _kill(dice.choice(wait_for(lambda: running(world, "runner.py"), 5) or [None]))


def landers(world):
    found = []
    for runner in running(world, "runner.py"):
        with contextlib.suppress(psutil.Error):
            if "/landing-" in " ".join(psutil.Process(runner.pid).cmdline()):
                found.append(runner)
    return found


def kill_landing(world, dice):
    """At any of its steps, and with all that it has started, as a power cut would."""
    if runners := wait_for(lambda: landers(world), 5):
        time.sleep(dice.uniform(0, 0.6))
        for victim in (*runners, *runners[0].descendants()):
            victim.send(signal.SIGKILL)
    return bool(runners)


def kill_agent(world, dice):
    def agents():
        return [a for runner in running(world, "runner.py") for a in runner.descendants()[:1]]

    return _kill(dice.choice(wait_for(agents, 5) or [None]))


def kill_orchestrator(world, dice):
    return _kill(next(iter(wait_for(lambda: orchestrators(world), 20)), None))


def kill_tmux(world, dice):
    def servers():
        parents = (psutil.Process(agent.pid).ppid() for agent in orchestrators(world))
        with contextlib.suppress(psutil.Error):
            return [pid for pid in parents if psutil.Process(pid).name().startswith("tmux")]

    return any(_kill(Process.find(pid)) for pid in wait_for(servers, 20) or ())


def freeze(world, dice):
    names = ["tickets", "pane", "control", *["second"] * world.is_cluster]
    if victim := _role(world, dice.choice(names)):
        victim.send(signal.SIGSTOP)
        time.sleep(dice.choice([1, 1, 2, LEASE + 2]))
        victim.send(signal.SIGCONT)
    return bool(victim)


def wipe_redis(world, dice):
    with contextlib.suppress(redis.RedisError), world.broker() as client:
        return client.flushall()
    return False


def fill_disk(world, dice):
    ballast = world.disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        for _ in range(20):  # again, as room comes free
            with contextlib.suppress(OSError):
                while file.write(b"\0" * (1 << 20)):
                    pass
            time.sleep(0.1)
    ballast.unlink()
    return True


def restart_postgres(world, dice):
    world.postgres.crash()
    time.sleep(dice.choice([0, 1, 3]))
    world.postgres.start()
    return True


def cut_off(world, dice):
    wait_for(lambda: " second " in files.tail(world.box.project / "journal", 300), 8, every=0.1)
    world.set_link("down")
    time.sleep(LEASE + 3)
    world.set_link("up")
    return True


def rotate(world, dice):
    return world.box.run("rotate", "--now").returncode == 0


def break_the_cli(world, dice):
    return world.updates.come()


def available(world):
    roles = ["supervisor", "broker", "beat", "pane", "tickets", "control", "index", "web"]
    roles += ["second"] * world.is_cluster
    others = [kill_runner, kill_agent, kill_orchestrator, kill_tmux, freeze, wipe_redis, fill_disk]
    others += [kill_landing, rotate, *[restart_postgres, cut_off] * world.is_cluster]
    others += [] if world.is_cluster else [break_the_cli]
    kills = {f"kill_{name}": functools.partial(kill_role, name) for name in roles}
    return kills | {fault.__name__: fault for fault in others}
