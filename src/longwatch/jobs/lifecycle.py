"""Jobs as work for the runs: which are ready, and what a run's outcome makes of one."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from longwatch.checkout import restoring
from longwatch.claude import refusals
from longwatch.config.queues import TaskCall
from longwatch.host.files import Json
from longwatch.jobs import leftovers, plan, states, telling, waiting
from longwatch.jobs.files import Job, caller_for, folder_for
from longwatch.runs import records, spending
from longwatch.runs.folder import RunFolder
from longwatch.runs.gate import Gate
from longwatch.runs.verdict import Verdict
from longwatch.runs.work import Offer, Plan
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.jobs import JobRun, JobState
from longwatch.store.runs import Outcome, Run, RunKind
from longwatch.store.transaction import Transaction
from longwatch.tickets import findings

MOST_LOSSES = 3
MOST_FINDINGS = 25  # tickets from one run; the last holds the rest

HAS_WORK = exists().where(JobRun.finished_at.is_(None))


class JobWork:
    cause = spending.JOBS

    def owns(self, run: Run) -> bool:
        return run.kind is RunKind.JOB

    def offers(self, gate: Gate) -> Iterator[Offer]:
        """Commands first, and of those the smallest, so that none waits for a larger one's RAM."""
        ready = list(self._ready(gate))
        commands = [offer for offer in ready if not offer.candidate.is_agent]
        yield from sorted(commands, key=lambda offer: gate.fit(offer.run).need)
        yield from (offer for offer in ready if offer.candidate.is_agent)

    def _ready(self, gate: Gate) -> Iterator[Offer]:
        queued = select(JobRun).filter_by(finished_at=None, state=JobState.QUEUED)
        for job_run in gate.db.scalars(queued.order_by(JobRun.id)).all():
            offer = waiting.offer(gate, job_run)
            if not waiting.for_other_runs(gate, offer.run):
                yield offer

    def begin(self, tx: Transaction, run: Run) -> None:
        job_run = tx.get_one(JobRun, run.owner_id)
        states.start(tx, job_run)
        activity.record(tx, "job.started", f"Job {job_run.job} started.", job=job_run.job)

    def plan(self, runtime: Runtime, run: Run, folder: RunFolder) -> Plan:
        return plan.of(runtime, run, folder)

    def is_wanted(self, db: Session, run: Run) -> bool:
        return db.get_one(JobRun, run.owner_id).state is JobState.RUNNING

    def attend(self, runtime: Runtime, run: Run) -> None:
        pass

    def inspect(self, runtime: Runtime, run: Run, verdict: Verdict) -> Verdict:
        report = restoring.restore(runtime, run, as_written=not run.session_id)
        notes = [*leftovers.notes(records.folder_of(runtime, run)), *report.notes]
        return replace(verdict, notes=notes, saved_refs=report.refs)

    def waiter(self, db: Session, run: Run) -> tuple[TaskCall, Json]:
        return TaskCall.WAIT_FOR_JOB, {"job": db.get_one(JobRun, run.owner_id).job}

    def settle(self, runtime: Runtime, tx: Transaction, run: Run, verdict: Verdict) -> None:
        """One that fails is not tried again: its next slot is its retry."""
        job_run = tx.get_one(JobRun, run.owner_id)
        besides = [refusals.in_short(verdict.refusals), *verdict.notes]
        if job_run.state is JobState.STOPPED:
            job_run.reason = "\n".join(filter(None, [job_run.reason, *besides]))
        if job_run.state is not JobState.RUNNING:
            return
        job_run.reason = verdict.reason and "\n".join(filter(None, [verdict.reason, *besides]))
        job_run.summary = "\n".join(filter(None, [verdict.summary, *besides])) or None
        job_run.losses += verdict.outcome is Outcome.LOST
        if run.was_cut_short and job_run.losses < MOST_LOSSES:
            states.requeue(tx, job_run)
            return
        ending = JobState.DONE if verdict.outcome is Outcome.DONE else JobState.FAILED
        states.end(tx, job_run, ending, job_run.reason)
        job_run.tickets = _file_findings(runtime, tx, job_run, verdict.report)
        job_run.findings = len(job_run.tickets)
        text = f"Job {job_run.job} is {job_run.state}. {job_run.reason or ''}".strip()
        activity.record(tx, f"job.{job_run.state}", text, job=job_run.job)

        telling.of_the_end(runtime, tx, job_run, verdict)


def requeue_abandoned(tx: Transaction) -> list[JobRun]:
    """Those that are marked as running, with no run behind them."""
    running = select(JobRun).filter_by(finished_at=None, state=JobState.RUNNING)
    found = list(tx.scalars(running.where(~records.is_open_for(RunKind.JOB, JobRun.id))))
    for job_run in found:
        states.requeue(tx, job_run)
    return found


def _file_findings(runtime: Runtime, db: Session, job_run: JobRun, report: Json) -> list[int]:
    folder, caller = folder_for(runtime, Job(**job_run.definition)), caller_for(job_run.job)
    found = report.get("findings", [])
    if len(found) > MOST_FINDINGS:
        rest = found[MOST_FINDINGS - 1 :]
        body = "\n\n".join(f"{one['title']}\n{one.get('body', '')}" for one in rest)
        title = f"{len(rest)} more findings of {job_run.job}, the first: {rest[0]['title']}"
        found = [*found[: MOST_FINDINGS - 1], {"title": title, "body": body}]
    filed = [
        findings.file(
            runtime, db, title=one["title"], body=one.get("body", ""), folder=folder, caller=caller
        )
        for one in found
    ]
    return list(filter(None, filed))
