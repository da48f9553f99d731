"""Runs `longwatch` in a fork of a process that has done its imports, which saves a second each.

The fork is a process of its own, with the caller's arguments, folder and environment. Commands go
one at a time. For a cold start or a race, give `rig.argv(...)` to `subprocess`.
"""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import pkgutil
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

PATIENCE = 150  # seconds
ROOM = 1 << 16  # bytes, for a fork's environment

# No more than `up` and its roles load for themselves, so that none holds what it would not.
MODULES = (
    "longwatch.cli.main",
    "longwatch.cli.stack",
    "longwatch.workers.control",
    "longwatch.workers.supervisor",
    "sqlalchemy.dialects.sqlite",
)


def run(argv, *, stdin, env, cwd, caps=None):
    """As `subprocess.run` with captured text. ``argv`` begins with the program's name.

    ``stdin`` is text, or a file's path. ``caps`` are the bytes that it may add to its address
    space, and its seconds of CPU.
    """
    ours, theirs = socket.socketpair()
    with ours, _input(stdin) as given, _scratch() as out, _scratch() as err:
        request = json.dumps({"argv": argv, "env": env, "cwd": str(cwd), "caps": caps}).encode()
        with theirs:
            socket.send_fds(_server(), [request], [f.fileno() for f in (given, out, err, theirs)])
        code = ours.recv(16)
        assert code, "the fork server has ended"
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(argv, int(code), out.read(), err.read())


def _input(stdin):
    if isinstance(stdin, Path):
        return stdin.open()
    file = _scratch()
    file.write(stdin)
    file.seek(0)
    return file


def _scratch():
    return tempfile.TemporaryFile("w+", encoding="utf-8")


@functools.cache
def _server():
    """One for each pytest process. It ends when its socket closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=theirs,
            env=os.environ | {"ROOM": " " * ROOM},
            cwd="/",
        )
    atexit.register(lambda: (server.kill(), server.wait(), ours.close()))
    return ours


def _load():
    gc.disable()
    from sqlalchemy.orm import configure_mappers

    from longwatch import tasks
    from longwatch.workers import roles

    task_modules = [
        found.name for found in pkgutil.iter_modules(tasks.__path__, "longwatch.tasks.")
    ]
    for module in (*MODULES, *roles.SHARED_MODULES, *task_modules):
        importlib.import_module(module)
    configure_mappers()
    gc.freeze()


def _serve(requests):
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, 2 * ROOM, 4)
        if not request:
            return
        if not (child := os.fork()):
            try:
                for number, descriptor in enumerate(descriptors[:3]):
                    os.dup2(descriptor, number)
                for descriptor in (*descriptors, requests.detach()):
                    os.close(descriptor)
                os._exit(_run_command(**json.loads(request)))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(BrokenPipeError):  # its test has timed out
            os.write(descriptors[3], str(code).encode())
        for descriptor in descriptors:
            os.close(descriptor)


def _run_command(argv, env, cwd, caps):
    from longwatch.__main__ import main

    signal.alarm(PATIENCE)  # which its own forks do not inherit
    os.chdir(cwd)
    _replace_environment(env)
    sys.argv = argv
    if caps:
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + caps[0],) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (caps[1],) * 2)
    try:
        main()
    except SystemExit as ending:
        return ending.code or 0
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


def _replace_environment(env):
    """In /proc too, where a rig finds its processes by their HOME."""
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[47:49])
    block = b"".join(b"%s=%s\0" % pair for pair in os.environb.items())
    assert len(block) <= end - start
    ctypes.memmove(start, block.ljust(end - start, b"\0"), end - start)


if __name__ == "__main__":
    _load()
    _serve(socket.socket(fileno=os.dup(0)))
