"""The app, in the module where the stock `celery` command looks for it."""

from longwatch import runtime
from longwatch.workers.app import build

app = build(runtime.current())
