"""Runs the Flower role. The `celery flower` command would also load a line editor, of 12 MB."""

import asyncio

from flower.app import Flower
from flower.options import options
from flower.urls import settings
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop, PeriodicCallback

from longwatch.runtime import Runtime


def serve(runtime: Runtime, login: str) -> None:
    options.address, options.port = "127.0.0.1", runtime.settings.flower.port
    options.basic_auth, options.read_only = [login], True
    options.max_tasks = 200  # the board has the history
    options.tasks_columns = "name,kwargs,state,result,received,runtime,uuid"  # kwargs has the title
    options.enable_events = False  # the workers already send them
    # It would take 100 MB into RAM for each request, before it asks for the password.
    HTTPServer.configure(HTTPServer, max_body_size=64 << 10)
    asyncio.set_event_loop(asyncio.new_event_loop())
    touch = runtime.paths.heartbeat("flower").touch
    IOLoop.current().add_callback(touch)
    PeriodicCallback(touch, runtime.settings.supervisor.deaf_after / 4).start()
    flower = Flower(capp=runtime.broker.app, options=options, **settings)
    flower.start_http_server()
    flower.start()
