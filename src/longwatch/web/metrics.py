"""Prometheus metrics, read from the board at each scrape. An unknown reading is left out."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from longwatch.access.callers import Caller, Right
from longwatch.beat_schedule import SCHEDULE
from longwatch.clock import utcnow
from longwatch.orchestrator.inbox import messages
from longwatch.overview import system
from longwatch.overview.views import StatusView
from longwatch.runtime import Runtime


def render(runtime: Runtime, caller: Caller) -> bytes:
    return generate_latest(_Readings(runtime, caller))


@dataclass(eq=False)
class _Readings(Collector):
    runtime: Runtime
    caller: Caller

    def collect(self) -> Iterator[GaugeMetricFamily]:
        state = system.status_for(self.runtime, self.caller)
        seen = state["orchestrator"]
        yield _one("orchestrator_up", "1 while its process lives.", seen["state"] != "down")
        yield _one("orchestrator_stuck", "1 while it needs a person.", seen["stuck"])
        yield _each("inbox_messages", "Messages.", "state", state["inbox"])
        yield _each("tickets", "Tickets.", "state", state["tickets"])
        yield _one("paused", "1 while agents are paused.", bool(state["paused"]))
        if self.caller.may(Right.SEE_ALL):
            yield from self._of_the_whole(state)

    def _of_the_whole(self, state: StatusView) -> Iterator[GaugeMetricFamily]:
        runtime, seen, today = self.runtime, state["orchestrator"], state["today"]
        with runtime.board.read() as db:
            oldest = messages.waiting_since(db)
        tokens, window = seen["context_tokens"], seen["context_window"]
        fill = tokens / window if tokens is not None and window else None
        headroom = runtime.memory.read().available - runtime.settings.pressure.reserve
        waited = (utcnow() - oldest).total_seconds() if oldest else 0
        yield _one("context_tokens", "The size of the orchestrator's context.", tokens)
        yield _one("context_fill_ratio", "That size, as a share of the window.", fill)
        yield _one("inbox_age_seconds", "How long the oldest message has waited.", waited)
        yield _one("memory_headroom_bytes", "What is available beyond the reserve.", headroom)
        yield _one("spend_today_usd", "What all agents have spent today.", today["cost_usd"])
        yield _each("spend_today_tokens", "Tokens used today.", "cause", today["tokens"])
        yield _one("alerts_open", "Faults that have not ended.", len(state["alerts"]))
        ran = {task: runtime.paths.last_run(task) for task in SCHEDULE}
        ages = {task: time.time() - f.stat().st_mtime for task, f in ran.items() if f.exists()}
        yield _each("periodic_task_age_seconds", "Since it last ran to its end.", "task", ages)


def _one(name: str, meaning: str, value: float | None) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"longwatch_{name}", meaning, value)


def _each(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"longwatch_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
