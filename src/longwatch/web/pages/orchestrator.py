"""The orchestrator's part of the home page, and its controls."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from longwatch.access.callers import DASHBOARD
from longwatch.audit import heartbeats
from longwatch.clock import utcnow
from longwatch.config.units import spoken_size
from longwatch.host.files import Json
from longwatch.orchestrator import snapshots
from longwatch.orchestrator.context import brief, readings, resets
from longwatch.orchestrator.context.ladder import Limits
from longwatch.orchestrator.context.state import ContextState
from longwatch.orchestrator.inbox import messages
from longwatch.runs import pause_history, pauses
from longwatch.runtime import Runtime
from longwatch.store.resets import ResetKind, ResetStep
from longwatch.web.pages import inbox, plots, views
from longwatch.web.pages.visitors import Form, done
from longwatch.web.requests import Current

PLOTTED = timedelta(days=1)

router = APIRouter()


def panel(runtime: Runtime) -> Json:
    screen = snapshots.screen(runtime, 0.25) if runtime.settings.orchestrator.enabled else None
    now = utcnow()
    with runtime.board.read() as db:
        latest = messages.latest(db, [], 10, caller=DASHBOARD)[::-1]
        paused = list(_pauses(db, now))
        shown = {"screen": screen, "exchanges": inbox.by_answer(latest)[:2]}
        return shown | _context(runtime, db, now, paused) | _memory(runtime, db, now, paused)


@router.post("/pause")
def pause(runtime: Current, request: Request) -> Response:
    with runtime.board.write() as db:
        pauses.by_hand(db)
    return done(request, "Paused. What is running will finish.")


@router.post("/resume")
def resume(runtime: Current, request: Request) -> Response:
    with runtime.board.write() as db:
        pauses.resume(db, caller=DASHBOARD)
        said = "Longwatch tries again now." if pauses.current(db) else "Work goes on."
    return done(request, said)


@router.post("/context/{kind}")
def reset(
    runtime: Current, request: Request, kind: Literal["compact", "rotate"], form: Form
) -> Response:
    with runtime.board.write() as tx:
        resets.ask_by_hand(tx, runtime.settings, ResetKind(kind), now="now" in form)
        when = "now" if "now" in form else "at its next quiet moment"
        if pauses.holding(tx, pauses.Candidate.orchestrator(runtime)):
            when = "once the pause has ended"
    return done(request, f"The orchestrator will {kind} {when}.")


@router.get("/brief")
def show_brief(runtime: Current, request: Request) -> Response:
    return views.page(request, "brief", text=brief.compose(runtime, None).whole())


def _pauses(db: Session, now: datetime) -> Iterator[plots.PausedPeriod]:
    for cause, began, ended in pause_history.between(db, now - PLOTTED, now):
        yield cause.replace("_", " "), max(began, now - PLOTTED), ended or now


def _context(
    runtime: Runtime, db: Session, now: datetime, paused: list[plots.PausedPeriod]
) -> Json:
    limits = Limits.of(runtime.settings.context, ContextState.of(db).cli_window)
    past = [one for one in resets.ended(db, 100) if one.kind is not ResetKind.BRIEF]
    plot = plots.lay_out(
        readings.since(db, now - PLOTTED),
        now=now,
        top=limits.window if limits else 0,
        levels={"soft": limits.soft, "hard": limits.hard} if limits else {},
        worst=max,
        marks=[(r.kind.value, r.ended_at) for r in past if r.ended_at and r.step is ResetStep.DONE],
        pauses=paused,
    )
    return {"context_plot": plot, "open_resets": resets.open_ones(db), "past_resets": past[:10]}


def _memory(runtime: Runtime, db: Session, now: datetime, paused: list[plots.PausedPeriod]) -> Json:
    reading, reserve = runtime.memory.read(), runtime.settings.pressure.reserve
    series = [*heartbeats.memory_since(db, runtime.host, now - PLOTTED), (now, reading.available)]
    levels = {f"reserve, {spoken_size(reserve)}": reserve}
    plot = plots.lay_out(
        series, now=now, top=reading.total, levels=levels, worst=min, pauses=paused
    )
    return {"memory_plot": plot, "memory": reading}
