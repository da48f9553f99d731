"""Runs the web role."""

import asyncio
import socket

import uvicorn

from longwatch.runtime import Runtime
from longwatch.web import app


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Its own wakes ten times a second, which is a quarter of a percent of a core."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


def serve(runtime: Runtime, listener: socket.socket) -> None:
    async def show_life() -> None:
        runtime.paths.heartbeat("web").touch()

    # asyncio does this only for sockets of its own. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    runtime.broker.wake_from_a_thread()
    config = uvicorn.Config(
        app.build(runtime, lambda: server.should_exit),
        log_config=None,
        access_log=False,  # a sign-in link is a secret
        server_header=False,
        proxy_headers=False,
        ws="none",
        callback_notify=show_life,
        timeout_notify=int(runtime.settings.supervisor.deaf_after.total_seconds() / 4),
        timeout_graceful_shutdown=2,
    )
    server: uvicorn.Server = _Server(config)
    server.run([listener])
