"""Gathers what a finished run left in its folder, for a verdict."""

from dataclasses import replace
from datetime import timedelta

from longwatch.claude import stream
from longwatch.host import files
from longwatch.runs import verdict
from longwatch.runs.folder import VERIFY, WORK, RunFolder
from longwatch.runs.verdict import Limits, Verdict

RESULT_LIMIT = 64 << 10
FEEDBACK_LIMIT = 8 << 10


def judge(folder: RunFolder, *, is_agent: bool) -> Verdict:
    spec, exits = folder.spec, folder.exits
    limits = Limits(
        timedelta(seconds=spec.get("timeout", 0)),
        timedelta(seconds=spec.get("stall_after", 0)),
        spec.get("memory_limit"),
    )
    if exits and WORK not in exits:  # it ended in one of the steps that come first
        name, ending = list(exits.items())[-1]
        return verdict.unfinished(f"{name} step", ending, _said(folder, name), limits)

    errors = files.tail(folder.errors, FEEDBACK_LIMIT)
    if is_agent:
        judged = verdict.of_agent(exits.get(WORK), stream.result(folder.output), errors, limits)
        judged = replace(judged, usage=stream.usage(folder.output))
    else:
        output = files.tail(folder.output, RESULT_LIMIT)
        judged = verdict.of_command(exits.get(WORK), output, errors, limits)
    if VERIFY in folder.step_names:
        return verdict.verified(
            judged,
            exits.get(VERIFY) or exits.get(WORK),
            _said(folder, VERIFY),
            limits,
            ran=VERIFY in exits,
        )
    return judged


def _said(folder: RunFolder, step: str) -> str:
    return files.tail(folder.path / step, FEEDBACK_LIMIT)
