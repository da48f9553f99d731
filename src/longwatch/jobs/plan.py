"""What the runner is to do for a job."""

import logging
import sys
from pathlib import Path

from longwatch.checkout import saving
from longwatch.claude import text
from longwatch.errors import LongwatchError
from longwatch.host.git import repository_of
from longwatch.jobs.files import Job, caller_for, folder_for
from longwatch.runs import agent, own_command, records
from longwatch.runs.agent import Assignment
from longwatch.runs.folder import RunFolder
from longwatch.runs.run_files import Step, StepKind
from longwatch.runs.verdict import REPORT
from longwatch.runs.work import Plan
from longwatch.runtime import Runtime
from longwatch.store.jobs import JobRun
from longwatch.store.runs import Run
from longwatch.tickets import findings, lookup

log = logging.getLogger(__name__)

INSTRUCTIONS = f"""\
You are running a scheduled job for Longwatch. Nobody is watching, and nobody can answer a question.
End by reporting a status, a short summary, and your findings. Each finding becomes a ticket for a \
fresh agent, so report only what is real and worth doing: a title that names the place and the \
fault, and a body with the evidence. Having no finding is a good result.
{text.NOTE}"""

_FINDING = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "body": {"type": "string"}},
    "required": ["title"],
}
_REPORT = REPORT | {
    "properties": REPORT["properties"] | {"findings": {"type": "array", "items": _FINDING}}
}
# A command that fails is part of what was collected, and does not end the run.
_COLLECT = 'sh -c "$1"; echo "(exit code $?)"'


def of(runtime: Runtime, run: Run, folder: RunFolder) -> Plan:
    with runtime.board.read() as db:
        job_run = db.get_one(JobRun, run.owner_id)
        known = findings.titles(db, caller_for(job_run.job))
        edited = lookup.half_edited(db) | {r.repository for r in records.open_anywhere(db)}
    job = Job(**job_run.definition)
    cwd, env = folder_for(runtime, job), {"LONGWATCH_JOB": job_run.job}
    if not cwd.is_dir():
        raise LongwatchError(f"The folder {cwd} does not exist; change the job's workdir.")

    if job.command:
        argv = ["sh", "-c", job.command] if isinstance(job.command, str) else job.command
        steps, stdin = [Step.command(argv, keep_processes=job.keep_processes)], job.prompt
        env |= {"LONGWATCH_REPOSITORY_BUSY": "1"} if str(repository_of(cwd)) in edited else {}
        env["PATH"] = own_command.path_with(runtime, runtime.paths.live / "job-bin")
        _save_for_a_command(runtime, run, cwd)
    else:
        profile = agent.profile_named(runtime, job.profile)
        steps, stdin = _for_an_agent(
            job, job_run, known, folder, resumed=agent.resumes(runtime, run)
        )
        given = Assignment(cwd, INSTRUCTIONS, _REPORT, model=job.model, project=cwd)
        steps.append(agent.step(runtime, run, folder, given))
        if not profile.read_only:
            env |= saving.save(runtime, run, cwd)
    timeout = job.timeout or runtime.settings.tickets.timeout
    return Plan(steps, stdin, cwd, timeout, env)


def _save_for_a_command(runtime: Runtime, run: Run, cwd: Path) -> None:
    """A backup or a watchdog must run even where git will not, as in another user's folder."""
    try:
        if repository_of(cwd):
            saving.save(runtime, run, cwd, lightly=True)
            saving.forget_old_job_refs(runtime, cwd)
    except LongwatchError as error:
        log.warning("%s", error)


def _for_an_agent(
    job: Job, job_run: JobRun, known: list[str], folder: RunFolder, *, resumed: bool
) -> tuple[list[Step], str]:
    heading = f"Scheduled job: {job_run.job}" + (
        f", module {job_run.module}" if job_run.module else ""
    )
    if resumed:
        return [], text.inert(
            f"{heading}\n\nYou were interrupted. Check how far you got, and continue."
        )
    parts, commands = [heading, job.prompt], list(job.collect)
    if job_run.module:
        module = job.modules[job.module_names.index(job_run.module)]
        parts.append(module.prompt)
        commands += module.collect
    if known:
        parts.append("\n- ".join(["These are already known; do not report them again:", *known]))
    steps = [
        Step.beside(StepKind.PREPARE, f"collect-{n}", ["sh", "-c", _COLLECT, "collect", command])
        for n, command in enumerate(commands, 1)
    ]
    if commands:
        compose = [sys.executable, "-P", "-m", "longwatch.jobs.prompt", str(folder.path), *commands]
        steps.append(Step.beside(StepKind.PREPARE, "prompt", compose))
    return steps, text.inert("\n\n".join(filter(None, parts)))
