"""Celery's broker. A message is only a wake-up, so losing one delays work and loses none."""

import contextlib
import functools
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from longwatch.config.paths import Paths
from longwatch.config.queues import CONTROL, LONGEST_WAIT, TaskName, on_host
from longwatch.errors import BadInput, LongwatchError
from longwatch.host import environment, wakeup_pipe
from longwatch.host.processes import boot_id
from longwatch.host.stack import Stack
from longwatch.remote import redis_tls

if TYPE_CHECKING:
    from celery import Celery
    from redis import Redis

log = logging.getLogger(__name__)

FILES = "filesystem://"
GET_REDIS = "install Redis, for example with `sudo apt install redis-server`"
# Between the wake-ups of a burst. A look at the queue costs more than filing a ticket does, but
# whatever comes during a rest starts that much later.
_SHORTEST_REST, _LONGEST_REST = 0.05, 0.5

_CELERY: dict[str, Any] = {
    "task_acks_late": False,
    "task_publish_retry": False,
    "task_ignore_result": True,
    "task_default_queue": CONTROL,
    "result_expires": 600,
    "result_chord_expires": LONGEST_WAIT.total_seconds(),  # its tickets may end days apart
    "worker_pool": "threads",
    "worker_prefetch_multiplier": 1,
    "worker_enable_prefetch_count_reduction": False,
    "worker_cancel_long_running_tasks_on_connection_loss": False,
    "worker_hijack_root_logger": False,
    "worker_redirect_stdouts": False,  # libtmux cannot be imported with Celery's stand-in for it
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
    "broker_channel_error_retry": True,
    "timezone": "UTC",
}


def find_redis() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


class Broker:
    def __init__(self, configured: str | None, paths: Paths) -> None:
        self._configured = configured
        self._paths = paths
        self._own = threading.local()
        self._outgoing: SimpleQueue[tuple[str, str, int | None]] | None = None

    @property
    def is_private(self) -> bool:
        return not self._configured

    @property
    def socket(self) -> Path:
        return self._paths.socket("redis.sock")

    @property
    def folder(self) -> Path:
        return self._paths.live / "queue"

    @functools.cached_property
    def url(self) -> str:
        if self._configured:
            return redis_tls.spelled_out(self._configured)
        if stack := Stack.running(self._paths):
            return stack.broker_url  # the supervisor may have another PATH than we do
        return f"redis+socket://{self.socket}" if find_redis() else FILES

    @property
    def masked_url(self) -> str:
        url = re.sub(r"(?<=://)([^:/@]*):.*@", r"\1:***@", self._configured or self.url)
        return re.sub(r"(?<=password=)[^&]*", "***", url)

    @functools.cached_property
    def app(self) -> "Celery[Any]":
        environment.set_aside("CELERY_")  # they are another program's, and would win over ours
        from celery import Celery

        if fault := redis_tls.fault_in(self.url):
            raise BadInput(fault)
        app: Celery[Any] = Celery("longwatch", broker=self.url, fixups=[])  # none for Django
        app.conf.update(_CELERY | (self._on_files() if self.url == FILES else self._on_redis()))
        return app

    def wake(self, task: str, queue: str, expires: int | None = None, /, **kwargs: object) -> bool:
        """Ask for a task to run soon, and say whether the broker took the request."""
        if self.is_private and not self._is_there():
            return False
        if self._outgoing and not kwargs:
            self._outgoing.put((task, queue, expires))
            return True
        # Importing Celery would be a quarter of a command's time, so the pane worker sends it.
        is_relayed, note = "app" not in vars(self) and not kwargs, {"wake": [task, queue, expires]}
        if is_relayed and wakeup_pipe.send(self._paths.wakeup_pipe, note):
            return True
        return self._send(task, queue, expires, kwargs)

    def send(
        self,
        name: TaskName,
        *,
        host: str | None = None,
        expires: int | None = None,
        **kwargs: object,
    ) -> bool:
        """For what no commit makes due. Otherwise the transaction wakes the task."""
        queue = on_host(name.queue, host) if host else name.queue
        return self.wake(name.task, queue, expires, **kwargs)

    def send_as(self, task_id: str, name: TaskName, host: str, /, **kwargs: object) -> bool:
        if self.is_private and not self._is_there():
            return False
        return self._send(name.task, on_host(name.queue, host), None, kwargs, task_id)

    @property
    def has_events(self) -> bool:
        return self.url != FILES and (not self.is_private or self._is_there())

    def send_event(self, kind: str, worker: str, /, **fields: object) -> None:
        """For Flower. It comes from the running task's worker, and else from the one named."""
        app: Any = self.app
        running = app.current_worker_task
        with self._dropped_on_failure(kind):
            producer = self._producer()
            events = app.events.Dispatcher(
                producer.connection,
                running.request.hostname if running else worker,
                enabled=False,  # or it would make a producer of its own
                buffer_while_offline=False,
            )
            events.publish(kind, fields, producer)

    def wake_from_a_thread(self) -> None:
        """For a server: no answer waits for a frozen broker, and a burst sends few wake-ups."""
        self._outgoing = waiting = SimpleQueue[tuple[str, str, int | None]]()

        def deliver() -> None:
            rest = _SHORTEST_REST
            while True:
                idle_since, first = time.monotonic(), waiting.get()
                goes_on = time.monotonic() - idle_since < _LONGEST_REST / 2
                for wanted in {first, *(waiting.get() for _ in range(waiting.qsize()))}:
                    self._send(*wanted, {})
                rest = min(2 * rest, _LONGEST_REST) if goes_on else _SHORTEST_REST
                time.sleep(rest)

        threading.Thread(target=deliver, daemon=True).start()

    def _send(
        self,
        task: str,
        queue: str,
        expires: int | None,
        kwargs: dict[str, object],
        task_id: str | None = None,
    ) -> bool:
        with self._dropped_on_failure(task):
            self.app.send_task(
                task,
                kwargs=kwargs,
                task_id=task_id,
                queue=queue,
                # Not Celery's `expires`, which holds our clock against the worker's.
                headers={"sent_at": time.time(), "boot": boot_id(), "stale_after": expires},
                producer=self._producer(),
                ignore_result=True,
                add_to_parent=False,  # or a service's receipt would list it
            )
            return True
        return False

    @contextlib.contextmanager
    def _dropped_on_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # kombu, redis and the system each have their own
            vars(self._own).clear()
            log.debug("%s was not sent: %s", what, error)

    def _producer(self) -> Any:
        """Kept until it fails, since connecting costs four times what sending does."""
        if getattr(self._own, "pid", None) != os.getpid():
            connection = self.app.connection_for_write(transport_options={"max_retries": 0})
            self._own.producer = self.app.amqp.Producer(connection, auto_declare=False)
            self._own.pid = os.getpid()
        return self._own.producer

    def problem(self) -> str | None:
        """Why Redis does not answer a ping, if it does not. No connection is left open."""
        error = self._ping()
        return str(error).rstrip(".") if error else None

    def check(self) -> None:
        """Raise, with the fix, unless the Redis of the settings can be used."""
        if fault := redis_tls.fault_in(self.url):
            raise BadInput(fault)
        if not (error := self._ping()):
            return
        if why := redis_tls.distrust(error):
            raise LongwatchError(
                f"The certificate of Redis at {self.masked_url} is not trusted ({why}); check the "
                "host name, or name a private CA in broker_url with ?ssl_ca_certs=/path/to/ca.pem."
            )
        raise LongwatchError(
            f"Redis at {self.masked_url} does not answer ({str(error).rstrip('.')}); "
            "start it, or change broker_url."
        )

    def _ping(self) -> Exception | None:
        import redis

        try:
            with self._client(patience=2) as client:
                client.ping()
        except (redis.RedisError, OSError, ValueError, TypeError) as error:  # two for a bad URL
            return error
        return None

    def save_and_stop(self) -> None:
        """The private Redis also holds what is the services': queues, results and chords."""
        import redis

        with contextlib.suppress(redis.RedisError, OSError), self._client(patience=8) as client:
            self.dump.unlink(missing_ok=True)
            client.shutdown(save=True)
            self.dump.replace(self._saved)

    def take_saved(self) -> None:
        """For one start only: after a crash it would repeat old tasks, and it may be damaged."""
        self.dump.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self._saved.replace(self.dump)

    @property
    def dump(self) -> Path:
        return self._paths.live / "redis.rdb"

    @property
    def _saved(self) -> Path:
        return self.dump.with_suffix(".saved")

    def _client(self, *, patience: float) -> "Redis":
        from redis import Redis

        url = self.url.replace("redis+socket://", "unix://").replace("virtual_host=", "db=")
        return Redis.from_url(url, socket_timeout=patience, socket_connect_timeout=2)

    def _is_there(self) -> bool:
        return bool(Stack.running(self._paths)) if self.url == FILES else self.socket.exists()

    def _on_redis(self) -> dict[str, Any]:
        return {
            **redis_tls.celery_settings(self.url),
            "result_backend": self.url,
            "redis_socket_timeout": 5,
            "worker_send_task_events": True,
            "broker_transport_options": {
                # With it on, a worker that held a message when Redis died never consumes again.
                "ack_emulation": False,
                "socket_timeout": 5,
                "socket_connect_timeout": 2,
                "health_check_interval": 10,
            },
        }

    def _on_files(self) -> dict[str, Any]:
        folder = str(self.folder)
        return {
            "broker_transport": "longwatch.remote.file_transport:Transport",
            "worker_enable_remote_control": False,
            "broker_transport_options": {
                "data_folder_in": folder,
                "data_folder_out": folder,
                "control_folder": f"{folder}/control",
                "polling_interval": 0.05,
            },
        }
