"""Judges a finished run. The exit code alone says little: the CLI exits 0 after many failures."""

from dataclasses import dataclass, replace
from datetime import timedelta

from longwatch.claude.records import ApiError
from longwatch.claude.stream import Result
from longwatch.clock import spoken
from longwatch.host.processes import describe_exit
from longwatch.runs.folder import Exit
from longwatch.runs.pauses import CAUSES
from longwatch.store.runs import Outcome

REPORT = {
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
    cost_usd: float | None = None
    pause_for: ApiError | None = None


@dataclass(frozen=True)
class Limits:
    timeout: timedelta
    stall_after: timedelta


def of_command(ending: Exit | None, output: str, errors: str, limits: Limits) -> Verdict:
    if ending and ending.code == 0 and not ending.ended:
        return Verdict(Outcome.DONE, summary=_last_line(output), result=output)
    return replace(_unfinished("command", ending, errors or output, limits), result=output or None)


def of_agent(ending: Exit | None, result: Result | None, errors: str, limits: Limits) -> Verdict:
    if result is None or (ending and ending.ended not in (None, "lingered") and result.is_error):
        return _unfinished("agent", ending, errors, limits)
    # A result counts whatever happened to the process after it was printed.
    return replace(_by_result(result), result=result.text or None, cost_usd=result.cost_usd)


def _by_result(result: Result) -> Verdict:
    report = result.report or {}
    summary = report.get("summary")
    if result.is_error and result.error and result.error.kind in CAUSES:
        return Verdict(Outcome.CALLED_OFF, result.error.text, pause_for=result.error)
    if result.is_error:
        return Verdict(Outcome.FAILED, f"The agent failed: {result.text or result.subtype}")
    if result.denied:
        rules = ", ".join(result.denied)
        reason = f"A tool was denied. To allow it, add to the profile's allow list: {rules}"
        return Verdict(Outcome.BLOCKED, reason, summary)
    if not result.turns:
        return Verdict(Outcome.FAILED, f"The agent took no turn. {result.text}".strip())
    if report.get("status") == "done":
        return Verdict(Outcome.DONE, summary=summary)
    if report.get("status") == "blocked":
        return Verdict(Outcome.BLOCKED, summary or "The agent gave no reason.", summary)
    return Verdict(Outcome.FAILED, "The agent ended without a report.")


def _unfinished(who: str, ending: Exit | None, errors: str, limits: Limits) -> Verdict:
    if ending is None:
        return Verdict(Outcome.LOST, "The run was cut off: its runner died, or the machine did.")
    if ending.ended == "stopped":
        return Verdict(Outcome.CALLED_OFF, "The run was stopped.")
    reasons = {
        "timeout": f"ran past tickets.timeout ({spoken(limits.timeout)}).",
        "stalled": f"did no work for tickets.stall_after ({spoken(limits.stall_after)}).",
        "flooded": "printed more than 512 MB.",
        "unstartable": f"could not be started: {ending.error}",
    }
    if ending.ended in reasons:
        return Verdict(Outcome.FAILED, f"The {who} {reasons[ending.ended]}")
    what = describe_exit(ending.code) if ending.code else "ended without a result"
    last_words = _last_line(errors)
    return Verdict(Outcome.FAILED, f"The {who} {what}" + (f": {last_words}" if last_words else "."))


def _last_line(text: str) -> str | None:
    return text.strip().rpartition("\n")[2][:500] or None
