"""Judges a finished run. The exit code alone says little: the CLI exits 0 after many failures."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from longwatch.claude.records import ApiError
from longwatch.claude.stream import Result, Usage
from longwatch.clock import spoken
from longwatch.config.units import spoken_size
from longwatch.host.files import Json
from longwatch.host.processes import describe_exit
from longwatch.runs.folder import Exit
from longwatch.runs.pauses import CAUSES
from longwatch.store.runs import Outcome

REPORT: Json = {
    "type": "object",
    "properties": {
        "status": {"type": "string", "enum": ["done", "blocked"]},
        "summary": {"type": "string"},
    },
    "required": ["status", "summary"],
}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str | None = None
    summary: str | None = None
    result: str | None = None
    report: Json = field(default_factory=dict)
    feedback: str | None = None  # for the next run
    resumable: bool = True
    only_denied: bool = False  # so a verify that passes may still make it done
    over_budget: bool = False
    pause_for: ApiError | None = None
    usage: Usage = field(default_factory=Usage)
    branch: str | None = None
    commits: Sequence[str] = ()


@dataclass(frozen=True)
class Limits:
    timeout: timedelta
    stall_after: timedelta
    memory: int | None = None


def of_command(ending: Exit | None, output: str, errors: str, limits: Limits) -> Verdict:
    if ending and ending.succeeded:
        return Verdict(Outcome.DONE, summary=_last_line(output), result=output)
    return replace(unfinished("command", ending, errors or output, limits), result=output or None)


def of_agent(ending: Exit | None, result: Result | None, errors: str, limits: Limits) -> Verdict:
    if result is None or (ending and ending.ended not in (None, "lingered") and result.is_error):
        # One that gives up without a word may be choking on its conversation.
        gave_up = bool(ending and not ending.ended and 0 < (ending.code or 0) < 128)
        return replace(unfinished("agent", ending, errors, limits), resumable=not gave_up)
    # A result counts whatever happened to the process after it was printed.
    return replace(_by_result(result), result=result.text or None, report=result.report or {})


def verified(
    work: Verdict, last: Exit | None, output: str, limits: Limits, *, ran: bool
) -> Verdict:
    """``last`` is the verify command's exit if it ran, and otherwise the work's."""
    if work.outcome is not Outcome.DONE and not work.only_denied:
        return work
    if ran and last and last.succeeded:
        return replace(work, outcome=Outcome.DONE, reason=None)
    failure = unfinished(
        "verify command", last if ran or (last and last.ended) else None, output, limits
    )
    feedback = f"The verify command printed:\n{output}" if output else None
    if work.only_denied and failure.outcome is Outcome.FAILED:
        return replace(work, feedback=feedback)
    return replace(work, outcome=failure.outcome, reason=failure.reason, feedback=feedback)


def unfinished(who: str, ending: Exit | None, errors: str, limits: Limits) -> Verdict:
    if ending is None:
        return Verdict(Outcome.LOST, "The run was cut off: its runner died, or the machine did.")
    if ending.ended == "stopped":
        return Verdict(Outcome.CALLED_OFF, "The run was stopped.")
    if ending.ended == "unleased":
        return Verdict(Outcome.LOST, "The run stopped itself: its host could not renew its lease.")
    if ending.ended == "oom":
        return Verdict(Outcome.LOST, f"The kernel killed the {who} for lack of memory (OOM).")
    reasons = {
        "timeout": f"ran past the run's timeout ({spoken(limits.timeout)}).",
        "stalled": f"did no work for tickets.stall_after ({spoken(limits.stall_after)}).",
        "oversize": f"took more memory than run_limit ({spoken_size(limits.memory or 0)}).",
        "flooded": "printed more than 512 MB.",
        "unstartable": f"could not be started: {ending.error}",
    }
    if ending.ended in reasons:
        return Verdict(Outcome.FAILED, f"The {who} {reasons[ending.ended]}")
    what = describe_exit(ending.code) if ending.code else "ended without a result"
    last_words = _last_line(errors)
    return Verdict(Outcome.FAILED, f"The {who} {what}" + (f": {last_words}" if last_words else "."))


def _by_result(result: Result) -> Verdict:
    if result.is_error:
        return _by_error(result)
    status, summary = ((result.report or {}).get(name) for name in ("status", "summary"))
    if result.denied:
        reason = f"A tool was denied. This would allow it: {', '.join(result.denied)}"
        return Verdict(Outcome.BLOCKED, reason, summary, only_denied=status != "blocked")
    if not result.turns:
        return Verdict(Outcome.FAILED, f"The agent took no turn. {result.text}".strip())
    if status == "done":
        return Verdict(Outcome.DONE, summary=summary)
    if status == "blocked":
        return Verdict(Outcome.BLOCKED, summary or "The agent gave no reason.", summary)
    return Verdict(Outcome.FAILED, "The agent ended without a report.")


def _by_error(result: Result) -> Verdict:
    error = result.error
    if error and error.kind in CAUSES:
        return Verdict(Outcome.CALLED_OFF, error.text, pause_for=error)
    if result.subtype == "error_max_budget_usd":
        return Verdict(Outcome.BLOCKED, "It has spent its budget.", over_budget=True)
    # A conversation that cannot be loaded, or that the model refuses, would only fail again.
    resumable = bool(result.turns) and not (error and error.kind == "invalid_request")
    reason = f"The agent failed: {result.text or result.subtype}"
    return Verdict(Outcome.FAILED, reason, resumable=resumable)


def _last_line(text: str) -> str | None:
    return text.strip().rpartition("\n")[2][:500] or None
