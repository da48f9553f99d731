"""Watches the systemd units and the URLs that the user has named."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from longwatch.alerts import duties
from longwatch.alerts import record as alerts
from longwatch.host import environment, files, locks, systemd
from longwatch.remote import web
from longwatch.runtime import Runtime

WATCHED = "watched:"


def watch(runtime: Runtime) -> None:
    settings, env = runtime.settings.audit, environment.basic()
    checks: dict[str, Callable[[], str | None]] = {
        **{unit: partial(systemd.problem_with, unit, env) for unit in settings.units},
        **{
            name: partial(web.get, url, own_url=runtime.settings.web.url)
            for name, url in _named(settings.urls)
        },
    }
    # One watcher at a time, so that a slow network holds up one thread at most.
    with locks.if_free(runtime.paths.live / "watch.lock") as ours:
        if ours:
            _record(runtime, {name: _ask(runtime, name, check) for name, check in checks.items()})


def _named(urls: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Two may differ only in what is not shown, such as the query."""
    shown = list(map(web.shown, urls))
    for number, (name, url) in enumerate(zip(shown, urls, strict=True), start=1):
        yield (f"{name} (number {number} of audit.urls)" if shown.count(name) > 1 else name), url


def _ask(runtime: Runtime, name: str, check: Callable[[], str | None]) -> str | None:
    with duties.isolated(runtime, f"watching {name}") as attempt:
        attempt.problem = check()
    return attempt.problem


def _record(runtime: Runtime, problems: dict[str, str | None]) -> None:
    """A fault must show twice in a row, or every restart of a service would be one."""
    before = runtime.paths.live / "watched.json"
    suspects = files.read_json(before).get("failing", [])
    failing = [name for name, problem in problems.items() if problem]
    files.write_json(before, {"version": 1, "failing": failing})
    with runtime.board.write() as db:
        for name, problem in problems.items():
            if problem and name in suspects:
                alerts.fault(db, WATCHED + name, f"{name} is down.", problem)
        for fault in alerts.open_faults(db):
            name = fault.key.removeprefix(WATCHED)
            if fault.key.startswith(WATCHED) and not problems.get(name):
                alerts.recovered(
                    db, fault.key, f"{name} is {'up' if name in problems else 'not watched'}."
                )
