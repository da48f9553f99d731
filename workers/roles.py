"""What each of `up`'s processes does once it has been forked."""

import functools
import importlib
import logging
import os
import secrets
import socket
from collections.abc import Callable
from typing import Any

from longwatch.clock import utcnow
from longwatch.host import files
from longwatch.overview import system
from longwatch.remote.broker import FILES, find_redis
from longwatch.runtime import Runtime
from longwatch.workers import preflight, scheduler
from longwatch.workers.app import QUEUES, build, threads

BROKER = "broker"
FLOWER_USER = "longwatch"

# What several roles use, and would otherwise each import for themselves after the fork.
SHARED_MODULES = (
    "billiard.pool",
    "celery.app.control",
    "celery.app.events",
    "celery.app.log",
    "celery.apps.beat",
    "celery.apps.worker",
    "celery.backends.redis",
    "celery.concurrency.thread",
    "celery.events",
    "celery.worker.autoscale",
    "celery.worker.components",
    "celery.worker.consumer",
    "celery.worker.consumer.delayed_delivery",
    "celery.worker.strategy",
    "longwatch.workers.scheduler",
    "prometheus_client",
    "watchfiles",
)


def load(runtime: Runtime) -> None:
    """Everything that the roles have in common."""
    for module in SHARED_MODULES:
        importlib.import_module(module)
    build(runtime).finalize()
    _warm_up(runtime)


def plan(runtime: Runtime, listener: socket.socket | None) -> dict[str, Callable[[], None]]:
    roles = {role: functools.partial(_worker, runtime, role) for role in QUEUES}
    roles["beat"] = functools.partial(_beat, runtime)
    if listener:
        roles["web"] = functools.partial(_web, runtime, listener)
    if runtime.telegram and runtime.settings.telegram.commands:
        roles["bot"] = functools.partial(_bot, runtime)
    if flower_url(runtime):
        roles["flower"] = functools.partial(_flower, runtime, flower_password(runtime))
    if runtime.broker.is_private and runtime.broker.url != FILES:
        roles = {BROKER: functools.partial(_redis, runtime), **roles}
    return dict(roles)


def lasting(runtime: Runtime) -> dict[str, object]:
    """The roles that would lose something in a reload, each with all that it takes from outside."""
    settings, password = runtime.settings, files.tail(runtime.paths.flower_password, 200)
    return {BROKER: None, "flower": (settings.flower, settings.supervisor.deaf_after, password)}


def _warm_up(runtime: Runtime) -> None:
    """Kombu and SQLAlchemy load much at their first use. Loaded here, it is shared."""
    app: Any = runtime.broker.app
    app.connection_for_read().get_transport_cls()  # which does not connect
    system.status(runtime)
    with runtime.board.read() as db:
        scheduler.without_work(db, utcnow())
    runtime.board.close()


def alone(runtime: Runtime, role: str) -> None:
    logging.basicConfig(format="%(message)s")
    runtime.board.open()
    if role == "bot":
        _bot(runtime)
    else:
        _web(runtime, preflight.web_socket(runtime))


def flower_url(runtime: Runtime) -> str | None:
    flower = runtime.settings.flower
    has_events = runtime.broker.url != FILES
    return f"http://127.0.0.1:{flower.port}" if flower.enabled and has_events else None


def flower_password(runtime: Runtime) -> str:
    path = runtime.paths.flower_password
    if not files.tail(path, 200).strip():
        files.write(path, secrets.token_urlsafe(18) + "\n")
    return path.read_text().strip()


def _redis(runtime: Runtime) -> None:
    program = find_redis() or "redis-server"
    options = {
        "port": "0",
        "unixsocket": str(runtime.broker.socket),
        "unixsocketperm": "600",
        "save": "",  # only when it is stopped: the board is the truth
        "dbfilename": runtime.broker.dump.name,
        "hz": "2",  # its own housekeeping, of which there is little
        "maxclients": "1000",  # it sets room aside for each
        "loglevel": "warning",
    }
    runtime.broker.take_saved()
    os.chdir(runtime.paths.live)
    os.execve(program, [program, *(x for k, v in options.items() for x in (f"--{k}", v))], {})


def _worker(runtime: Runtime, role: str) -> None:
    os.environ["C_FORCE_ROOT"] = "1"  # its warning is about pickle, which we do not accept
    app: Any = runtime.broker.app
    app.Worker(
        hostname=f"{role}@{runtime.host}",
        queues=QUEUES[role],
        concurrency=threads(runtime, role),
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=runtime.broker.url == FILES,
        heartbeat_interval=20,
        redirect_stdouts=False,
        quiet=True,
    ).start()


def _beat(runtime: Runtime) -> None:
    app: Any = runtime.broker.app
    app.Beat(redirect_stdouts=False, quiet=True).run()


def _web(runtime: Runtime, listener: socket.socket) -> None:
    from longwatch.web import server

    server.serve(runtime, listener)


def _bot(runtime: Runtime) -> None:
    from longwatch.bot import role

    role.run(runtime)


def _flower(runtime: Runtime, password: str) -> None:
    from longwatch.workers import flower

    flower.serve(runtime, f"{FLOWER_USER}:{password}")
