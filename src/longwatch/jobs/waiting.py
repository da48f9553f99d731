"""What a queued run of a job asks of the gate, and why it has not started."""

from dataclasses import replace

from sqlalchemy.orm import Session

from longwatch.host.git import repository_of
from longwatch.jobs.files import Job, caller_for, folder_for
from longwatch.runs.gate import Gate
from longwatch.runs.work import Offer
from longwatch.runtime import Runtime
from longwatch.store.hosts import Host
from longwatch.store.jobs import JobRun, JobState
from longwatch.store.runs import Run, RunKind


def offer(gate: Gate, job_run: JobRun) -> Offer:
    job = Job(**job_run.definition)
    is_agent = not job.command
    writes = is_agent and not gate.runtime.settings.profile(job.profile).read_only
    edits = repository_of(folder_for(gate.runtime, job)) if writes else None
    run = Run(
        kind=RunKind.JOB,
        owner_id=job_run.id,
        work_name=f"job-{job_run.job}",
        profile=job.profile if is_agent else caller_for(job_run.job),
        priority=0,
        extra_slot=not is_agent,
        repository=str(edits) if edits else None,
    )
    return Offer(run, replace(gate.candidate(run.profile, job.model), is_agent=is_agent))


def for_other_runs(gate: Gate, run: Run) -> str | None:
    for other in gate.everywhere:
        if other.work_name == run.work_name:  # as one that was stopped is
            return "the run before it is still ending"
        if run.repository and other.repository == run.repository:
            return f"{other.work_name} is editing the same repository"
    if not gate.has_room(extra_slot=run.extra_slot):
        return f"the cap of {gate.runtime.settings.tickets.max_running} is reached"
    return None


def why(runtime: Runtime, db: Session, job_run: JobRun) -> str | None:
    if job_run.state is not JobState.QUEUED:
        return None
    gate = Gate(runtime, db)
    asked = offer(gate, job_run)
    if held := gate.hold_on(asked.candidate):
        return held
    if runtime.is_down:
        return "Longwatch is not running"
    return for_other_runs(gate, asked.run) or Host.named(db, runtime.host).held_by
