"""job, and its subcommands."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy.orm import Session

from longwatch import runtime
from longwatch.cli import completion, inputs, output, run_log
from longwatch.cli.inputs import Timeout
from longwatch.cli.output import AsJson, Limit
from longwatch.clock import rfc3339, utcnow
from longwatch.jobs.views import JobRunView, JobView
from longwatch.store.jobs import JobRun, JobState
from longwatch.store.runs import Run, RunKind

commands = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="Commands and headless agents on a schedule.")
commands.add_typer(group, name="job")

JobName = Annotated[str, typer.Argument(autocompletion=completion.jobs)]


@group.command("list")
def list_jobs(as_json: AsJson = False) -> None:
    """List the jobs, and the files that are broken."""
    from longwatch.jobs import files, history, schedule

    current = runtime.current()
    folder = files.load(current)
    with current.board.read() as db:
        found = history.standing(current, db, folder)
        broken = [history.job_as_json(current, db, folder, name) for name in folder.broken]
        lost = schedule.problem_of(current, db, folder)
    if lost:
        output.warn(lost)
    if as_json:
        output.emit(found + broken)
        return
    rows = [
        (j["name"], _schedule(j), j["kind"], j["last_state"] or "-", _when(j["next_run"]))
        for j in found
    ]
    if rows:
        output.table(("NAME", "SCHEDULE", "KIND", "LAST", "NEXT"), rows)
    elif not (folder.broken or lost):
        output.say(f"No jobs in {current.jobs_dir}; `longwatch init` offers examples.")
    for problem in folder.broken.values():
        output.say(problem, colour="red")


@group.command()
def run(
    name: JobName,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait; exit 1 unless it ends as done.")
    ] = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Run a job now, even one that is disabled."""
    from longwatch.jobs import actions, history

    current, patience = runtime.current(), inputs.seconds(timeout)
    queued = actions.run(current, name, caller=inputs.caller())

    def look() -> JobRunView | None:
        with current.board.read() as db:
            found = history.as_json(current, db, db.get_one(JobRun, queued["id"]))
        return found if found["finished_at"] or not wait else None

    found = inputs.wait(look, patience, f"The job {name}")
    if as_json:
        output.emit(found)
    else:
        outcome = _gist(found) if found["finished_at"] else ""
        output.say(f"Job {name} is {found['state']}. {outcome}".strip())
    if not wait:
        output.warn_if_down()
    raise typer.Exit(1 if found["finished_at"] and found["state"] != JobState.DONE else 0)


@group.command()
def stop(name: JobName, as_json: AsJson = False) -> None:
    """End a job's current run. Its schedule goes on."""
    from longwatch.jobs import actions

    found = actions.stop(runtime.current(), name, caller=inputs.caller())
    if as_json:
        output.emit(found)
    else:
        output.say(f"Run {found['id']} of job {name} is stopped. Its schedule has not changed.")


@group.command()
def enable(name: JobName, as_json: AsJson = False) -> None:
    """Let a job run on its schedule."""
    _set_enabled(name, enabled=True, as_json=as_json)


@group.command()
def disable(name: JobName, as_json: AsJson = False) -> None:
    """Take a job off its schedule. A run that has begun goes on."""
    _set_enabled(name, enabled=False, as_json=as_json)


def _set_enabled(name: str, *, enabled: bool, as_json: bool) -> None:
    from longwatch.jobs import actions

    found = actions.set_enabled(runtime.current(), name, enabled=enabled, caller=inputs.caller())
    if as_json:
        output.emit(found)
    elif enabled:
        output.say(f"Job {name} is enabled. Its next run is on {_when(found['next_run'])}.")
    else:
        output.say(f"Job {name} is disabled.")
        if found["last_state"] == JobState.RUNNING:
            output.say(
                f"Its run goes on; `{output.command(f'job stop {shlex.quote(name)}')}` ends it."
            )
    if enabled:
        output.warn_if_down()


@group.command("history")
def show_history(
    name: Annotated[
        str | None, typer.Argument(help="Only this job's.", autocompletion=completion.jobs)
    ] = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List past runs, oldest first."""
    from longwatch.jobs import files, history

    current = runtime.current()
    with current.board.read() as db:
        if name and not as_json:  # a program may rely on an empty list
            history.check_known(db, files.load(current), name)
        job_runs = history.latest(db, name, limit or (None if as_json else output.SCREENFUL))
        found = [history.as_json(current, db, job_run) for job_run in reversed(job_runs)]
    rows = [
        (
            f["id"],
            output.ago(f["created_at"]),
            f["job"],
            f["module"] or "-",
            f["state"],
            _cost(f) or "-",
            _gist(f),
        )
        for f in found
    ]
    if as_json:
        output.emit(found)
    elif rows:
        output.table(("RUN", "AGE", "JOB", "MODULE", "STATE", "COST", "OUTCOME"), rows)
    else:
        output.say("Nothing has run yet.")


@group.command()
def logs(
    name: JobName,
    run_id: Annotated[
        int | None,
        typer.Option("--run", metavar="N", help="This run of `job history`, and not the latest."),
    ] = None,
    follow: run_log.Follow = False,
    raw: run_log.Raw = False,
    as_json: AsJson = False,
) -> None:
    """Show what a run of a job said and did, what it cost, and what it found."""
    from longwatch.jobs import history

    current = runtime.current()
    with current.board.read() as db:
        job_run = history.get(db, name, run_id)

    def goes_on(db: Session) -> bool:
        return follow and history.may_still_write(db, db.get_one(JobRun, job_run.id))

    if job_run.state is not JobState.SKIPPED or as_json:
        run_log.show(Run.of(RunKind.JOB, job_run.id), goes_on, raw=raw, as_json=as_json)
    if not (raw or as_json):
        with current.board.read() as db:
            job_run = db.get_one(JobRun, job_run.id)
            found, filed = history.as_json(current, db, job_run), history.findings_of(db, job_run)
        output.say()
        output.facts(
            [
                (f"Run {job_run.id}", job_run.state.value),
                ("Module", job_run.module),
                ("Waiting", found["waiting"]),
                ("Outcome", job_run.reason or job_run.summary),
                ("Cost", _cost(found)),
                *(("Finding", f"Ticket {one.id} ({one.state}): {one.title}") for one in filed),
            ]
        )


@group.command("import")
def import_jobs(
    folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: AsJson = False
) -> None:
    """Bring in task files, disabled, and say when each would run."""
    from longwatch.jobs import importing

    current = runtime.current()
    found = [
        {
            "name": one.name,
            "would_run": rfc3339(one.job.next_after(utcnow(), current.zone) if one.job else None),
            "note": one.note,
        }
        for one in importing.from_folder(current, inputs.expanded(folder))
    ]
    if as_json:
        output.emit(found)
    else:
        rows = [
            (one["name"], _when(one["would_run"], "not imported"), one["note"] or "")
            for one in found
        ]
        output.table(("NAME", "WOULD RUN", "NOTE"), rows)
        output.say(
            f"\nThey are in {current.jobs_dir}. `{output.command('job enable NAME')}` lets one run."
        )
    raise typer.Exit(0 if all(one["would_run"] for one in found) else 1)


def _when(moment: str | None, otherwise: str = "disabled") -> str:
    return runtime.current().local_time(datetime.fromisoformat(moment)) if moment else otherwise


def _schedule(job: JobView) -> str:
    return f"{job['schedule']} {job['timezone'] or ''}".strip()


def _cost(found: JobRunView) -> str | None:
    about = "about " if any(run["cost_is_guess"] for run in found["runs"]) else ""
    return None if found["cost_usd"] is None else f"{about}${found['cost_usd']:.2f}"


def _gist(found: JobRunView) -> str:
    if found["waiting"]:
        return f"It waits: {found['waiting']}."
    new = f" New findings: {found['findings']}." if found["findings"] else ""
    return f"{found['reason'] or found['summary'] or ''}{new}"
