"""Which Claude Code the agents run, and why, for status, doctor and the alert."""

from longwatch.claude.kept import Record, Trial, TrialOutcome
from longwatch.remote.views import JsonView
from longwatch.runtime import Runtime

PENDING = "pending"


class AgentView(JsonView):
    version: str | None  # that new runs get
    installed: str | None
    selftest: str | None  # the installed one's TrialOutcome, or pending. None if none is made
    problem: str | None


def of_this_host(runtime: Runtime) -> AgentView:
    claude = runtime.claude
    record, running = claude.copies.read(), claude.build()
    return {
        "version": running.version if running else None,
        "installed": record.installed.version if record.installed else None,
        "selftest": _selftest(runtime, record),
        "problem": _problem(runtime, record),
    }


def describe(agent: AgentView) -> str | None:
    """One line, without the problem."""
    if not agent["version"]:
        return None
    named, is_installed = f"Claude Code {agent['version']}", agent["version"] == agent["installed"]
    if agent["selftest"] == PENDING:
        which = "it" if is_installed else agent["installed"] or "an update"
        return f"{named}; {which} has yet to pass the self-test"
    return f"{named}, tested" if agent["selftest"] == TrialOutcome.PASSED else named


def headline(trial: Trial) -> str:
    match trial.outcome:
        case TrialOutcome.PASSED:
            return f"{trial.build.name} passed the self-test."
        case TrialOutcome.FAILED:
            return f'{trial.build.name} failed the self-test, at the check "{trial.check}".'
    return f"{trial.build.name} could not be tested."


def consequence(runtime: Runtime) -> str:
    if kept := runtime.claude.kept():
        return f"Work goes on with the kept copy of {kept.build.version}."
    return "No tested copy is kept, so agents run it all the same."


def _selftest(runtime: Runtime, record: Record) -> str | None:
    if not runtime.claude.runs_kept or not (installed := record.installed):
        return None
    if (kept := runtime.claude.kept()) and kept.build.identity == installed.identity:
        return TrialOutcome.PASSED.value
    if record.trial and record.trial.build.identity == installed.identity:
        return record.trial.outcome.value
    return PENDING


def _problem(runtime: Runtime, record: Record) -> str | None:
    if not record.installed and runtime.claude.kept():
        return f"The installed Claude Code is gone. {consequence(runtime)}"
    if record.trial and _selftest(runtime, record) in (TrialOutcome.FAILED, TrialOutcome.UNTESTED):
        cause = (record.trial.detail or "").partition(" Its screen ended")[0]
        return f"{headline(record.trial)}\n{cause}\n{consequence(runtime)}"
    return None
