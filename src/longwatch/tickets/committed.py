"""In a worktree, done means that the work is committed on the ticket's branch."""

import re
import sys
from dataclasses import dataclass, replace

from longwatch.checkout import leftovers
from longwatch.checkout.leftovers import MOST_NAMED, Leftovers, LeftoversOrder
from longwatch.config.text import encodable
from longwatch.runs import confinement, records, verdict
from longwatch.runs.folder import RunFolder
from longwatch.runs.run_files import Step, StepKind
from longwatch.runs.verdict import Verdict
from longwatch.runtime import Runtime
from longwatch.store.reasons import Reason
from longwatch.store.runs import Outcome, Run
from longwatch.store.tickets import Ticket
from longwatch.tickets import diff, strays, worktrees
from longwatch.worktrees.steps import copied_for

NO_CHANGE = "no_change_needed"
_ITS_MEANING = "True only if the ticket is finished with no commit, as when it asks a question."
REPORT = verdict.REPORT | {
    "properties": verdict.REPORT["properties"]
    | {NO_CHANGE: {"type": "boolean", "description": _ITS_MEANING}}
}
_COMMITS = re.compile(r"\bgit\b.* commit\b")


@dataclass(frozen=True)
class Branch:
    name: str
    tip: str | None  # None if it is gone
    has_commits: bool
    others: list[str]  # branches that hold commits which were made in its worktree


def around(
    runtime: Runtime, ticket: Ticket, earlier: list[Run], folder: RunFolder, work: Step
) -> list[Step]:
    """The work, between the steps that find what it leaves uncommitted in a worktree."""
    if not ticket.worktree:
        return [work]
    top, checkout = worktrees.path_of(runtime, ticket), diff.repository(runtime, ticket)
    strays.note_target(checkout, ticket.target, folder)
    git = confinement.git(runtime, checkout.folder, write=[top])
    unset = sorted(runtime.agent_env.keys() - git.env.keys())
    order = LeftoversOrder(
        str(top), list(git.prefix), unset, bool(ticket.verify), copied_for(folder)
    )
    order.write(leftovers.order_in(folder.path))

    def step(when: str) -> Step:
        argv = [sys.executable, "-I", "-m", leftovers.__name__, when, str(folder.path)]
        return Step.beside(StepKind.PREPARE, f"git-status-{when}", argv, folder.path)

    has_begun = any(records.folder_of(runtime, run).output.exists() for run in earlier)
    if has_begun and (top / ".git").exists():
        return [work, step("after")]
    return [step("before"), work, step("after")]


def judge(so_far: Verdict, left: Leftovers, branch: Branch, *, needs_commits: bool) -> Verdict:
    """Of a run whose worker reported done, whatever its verify command then said."""
    needs_commits = needs_commits and so_far.report.get(NO_CHANGE) is not True
    if fault := _fault(left, branch, needs_commits=needs_commits):
        reason, advice = map(encodable, fault)
        feedback = "\n\n".join(filter(None, [advice, so_far.feedback]))
        failed = so_far.but(Outcome.FAILED, Reason.UNCOMMITTED, reason)
        if any(_COMMITS.search(str(one)) for one in so_far.refusals if one.grantable):
            failed = so_far.but(
                Outcome.BLOCKED, Reason.REFUSED, f"{reason} Its commit was refused."
            )
        return replace(failed, feedback=feedback, verified=False)
    if so_far.code is Reason.VERIFY and left.set_aside:
        note = (
            "Verify ran without these, which git ignores, so that no commit holds them. If the "
            f"work needs one, commit it with `git add --force`:\n{_lines(left.set_aside)}"
        )
        return replace(
            so_far, feedback="\n\n".join(filter(None, [so_far.feedback, encodable(note)]))
        )
    return so_far


def _fault(left: Leftovers, branch: Branch, *, needs_commits: bool) -> tuple[str, str] | None:
    """A sentence for people, and what the worker is to do about it."""
    name = branch.name
    bring = f"Switch to {name}, and bring all of the work onto it. Only that branch counts."
    if left.error:
        return f"Its worktree could not be looked over: {left.error}", "Repair the worktree."
    if not branch.tip:
        return f"Its branch, {name}, is gone.", f"Make it again, with `git switch -c {name}`."
    if left.head != branch.tip and left.branch != name:
        return (
            f"It ended on {left.branch or 'a detached HEAD'}, and not on its branch, {name}.",
            bring,
        )
    if left.uncommitted:
        more = " and more" if len(left.uncommitted) > 3 else ""
        return (
            f"It left work uncommitted: {', '.join(left.uncommitted[:3])}{more}.",
            f"Commit on {name} what belongs to the work. Move other output to "
            f"$LONGWATCH_ARTIFACTS, and remove the rest. Not committed:\n"
            + _lines(left.uncommitted),
        )
    if left.head != branch.tip:
        return f"{name} moved while it was being verified.", "Verify must make no commit."
    if not branch.has_commits and branch.others:
        return f"It committed on {branch.others[0]}, and not on its branch, {name}.", bring
    if not branch.has_commits and needs_commits:
        return (
            f"It reported done, but committed nothing on {name}.",
            "Do the work and commit it there; look in `git stash list` if it has gone missing. If "
            f"the ticket truly needs no commit, report done with {NO_CHANGE}, and say why.",
        )
    return None


def _lines(paths: list[str]) -> str:
    more = ["and more"] if len(paths) > MOST_NAMED else []
    return "\n".join([*(f"- {path}" for path in paths[:MOST_NAMED]), *more])
