"""What the runner is to do for a landing's next step."""

import hashlib
from pathlib import Path

from longwatch.errors import LongwatchError
from longwatch.host import scripts
from longwatch.landing import checkouts, merging, publish, remotes, scratch
from longwatch.landing.merging import Conflict, Merger
from longwatch.landing.publish import ADVANCE, FETCH, PUSH
from longwatch.runs import confinement
from longwatch.runs.folder import RunFolder
from longwatch.runs.run_files import RunFile, Step, StepKind
from longwatch.runs.work import Plan
from longwatch.runtime import Runtime
from longwatch.store.landings import Landing, LandingStep
from longwatch.store.reasons import Reason
from longwatch.store.runs import Run
from longwatch.store.tickets import Land, Ticket
from longwatch.tickets import artifacts, comments, dependencies, landing_queue, targets
from longwatch.worktrees import steps as worktree_steps
from longwatch.worktrees.tree import Worktree

FILE = "landing.json"
SHARED_CHECK, OWN_CHECK = "verify", "own-verify"


class Intent(RunFile, frozen=True):
    """What a run set out to do. With a code, it was plain at once that it could not."""

    onto: str | None = None
    candidate: str | None = None
    landing: str | None = None  # the commit by which the ticket will have landed
    is_there: bool = False  # already
    checked: str | None = None  # a digest of its tree and its checks, if it has any
    circumstances: str | None = None
    code: Reason | None = None
    reason: str | None = None
    taken_off: str | None = None  # a commit under the work that the target has lost since


def of(runtime: Runtime, run: Run, folder: RunFolder) -> Plan:
    with runtime.board.read() as db:
        ticket = db.get_one(Ticket, run.owner_id)
        landing = landing_queue.of(db, ticket.id)
        has_comment = landing and comments.came_since(db, ticket, landing.created_at)
    steps, cwd = list[Step](), Path("/")
    try:
        if not landing or has_comment:
            intent = Intent(code=Reason.COMMENT, reason="A comment came before it had landed.")
        else:
            planner = _Planner(runtime, ticket, landing, folder, scratch.path_of(runtime, run))
            (intent, steps), cwd = planner.next_step(), planner.tree.folder
    except (LongwatchError, OSError) as error:  # the landing waits, and no other work is paused
        intent = Intent(code=Reason.ERROR, reason=runtime.explain(error))
    intent.write(folder.path / FILE)
    output = artifacts.folder_of(runtime, ticket.id)
    env = {"LONGWATCH_TICKET_ID": str(ticket.id), artifacts.VARIABLE: str(output)}
    checkout = Path(ticket.workdir)
    return Plan(steps, "", cwd, runtime.settings.tickets.timeout, env, checkout=checkout)


def circumstances(runtime: Runtime, ticket: Ticket, landing: Landing) -> str:
    """While these stay the same, a merge would only go the same way."""
    refs = (f"refs/heads/{landing.target}", remotes.tracking("*", landing.target))
    tips = runtime.git(Path(landing.repository)).run("for-each-ref", *refs)
    check = landing_queue.project_check(runtime.settings, ticket)
    return _digest(tips, check, landing_queue.setup_and_copy(runtime.settings, ticket))


def shared_check(runtime: Runtime, ticket: Ticket) -> str | None:
    """The check that may fail through no fault of the ticket.

    A revert with no project has the check of the ticket that it undoes, which may be a test of the
    very thing that it takes out.
    """
    inherited = ticket.verify if ticket.reverts else None
    return landing_queue.project_check(runtime.settings, ticket) or inherited


class _Planner:
    def __init__(
        self, runtime: Runtime, ticket: Ticket, landing: Landing, folder: RunFolder, top: Path
    ) -> None:
        self.runtime, self.ticket, self.landing, self.folder = runtime, ticket, landing, folder
        self.tree, self.target = Worktree.of(Path(ticket.workdir), top), landing.target
        self.git = runtime.git(self.tree.checkout)
        self.merger = Merger(self.git, confinement.git(runtime, self.tree.checkout))
        assert ticket.done_commit
        self.work = ticket.done_commit

    def next_step(self) -> tuple[Intent, list[Step]]:
        match self.landing.step:
            case LandingStep.BLAME_WORK:
                return self._check_bare(self._began_from())
            case LandingStep.BLAME_MERGE:
                return self._check_bare(self._before_the_work())
        if self.ticket.land is Land.PUSH and not self.landing.has_fetched:
            return Intent(), [self._publish(FETCH, self._remote(), self.target)]
        if self.landing.step is LandingStep.RECHECK:
            return self._check_bare(self._onto(self._tip(), self._remote_tip()))
        return self._push_branch() if self.ticket.land is Land.BRANCH else self._merge()

    def _merge(self) -> tuple[Intent, list[Step]]:
        seen = circumstances(self.runtime, self.ticket, self.landing)
        local, remote = self._tip(), self._remote_tip()
        home = remote if self.ticket.land is Land.PUSH else local
        if home and self.git.contains(home, self.work):
            return self._already_there(local, home)
        onto = self._onto(local, remote)
        if onto != home and self.git.contains(onto, self.work):  # and has only to be pushed
            candidate, landing = onto, merging.brought_in(self.git, onto, self.work, self.ticket.id)
        elif refusal := self._would_bring_back(onto):
            return refusal, []
        else:
            try:
                message = merging.message_for(self.ticket)
                candidate = landing = self.merger.merge(onto, self.work, message)
            except Conflict as conflict:
                why = f"It conflicts with {self.target} in {conflict}."
                return Intent(onto, code=Reason.CONFLICT, reason=why), []
        # Each move of the target frees one that waits, and need not cost it a check.
        if self.landing.hold_code is Reason.IN_THE_WAY and (
            obstacle := checkouts.in_the_way(self.git, self.target, local, candidate)
        ):
            return Intent(
                onto, candidate, circumstances=seen, code=Reason.IN_THE_WAY, reason=obstacle
            ), []
        checked, steps = self._checks_of(candidate)
        if self.ticket.land is Land.PUSH:  # first, so that a refusal leaves the target as it was
            steps.append(self._push(self.target, candidate))
        steps.append(self._advance(local, candidate))
        return Intent(onto, candidate, landing, checked=checked, circumstances=seen), steps

    def _already_there(self, local: str, home: str) -> tuple[Intent, list[Step]]:
        """By a run that was cut off before it could say so, or by other hands."""
        landing = merging.brought_in(self.git, home, self.work, self.ticket.id)
        is_ours = landing == self.landing.candidate
        is_behind = is_ours and local != landing and self.git.contains(landing, local)
        checked = self._digest_of(*merging.trees_of(self.git, landing)) if is_ours else None
        passed = checked if checked == self.landing.passed else None
        steps = [self._advance(local, landing)] if is_behind else []
        return Intent(home, landing, landing, is_there=True, checked=passed), steps

    def _would_bring_back(self, onto: str) -> Intent | None:
        """A merge would undo a person's reset, amend or squash, and say nothing."""
        commit = merging.taken_off(self.git, self.target, onto, self.work)
        if not commit or self._is_asked_for(commit):
            return None
        why = f"It would bring back {commit[:12]}, which has been taken off {self.target}."
        return Intent(onto, code=Reason.CONFLICT, reason=why, taken_off=commit)

    def _is_asked_for(self, commit: str) -> bool:
        """As the ticket's own, or as that of one which it comes after."""
        with self.runtime.board.read() as db:
            tickets = [self.ticket, *dependencies.before(db, self.ticket)]
        return any(commit in (one.landed_commit, *one.commits) for one in tickets)

    def _push_branch(self) -> tuple[Intent, list[Step]]:
        if refusal := self._would_bring_back(self._tip()):
            return refusal, []
        seen = circumstances(self.runtime, self.ticket, self.landing)
        checked, steps = self._checks_of(self.work)
        steps.append(self._push(str(self.ticket.branch), self.work))
        return Intent(self._tip(), self.work, self.work, checked=checked, circumstances=seen), steps

    def _checks(self) -> dict[str, str]:
        shared, own = shared_check(self.runtime, self.ticket), self.ticket.verify
        has_own = own != shared and (self.ticket.verify_is_own or not shared)
        named = {SHARED_CHECK: shared, OWN_CHECK: own if has_own else None}
        return {name: command for name, command in named.items() if command}

    def _digest_of(self, tree: str) -> str | None:
        checks = self._checks()
        return _digest(tree, checks) if checks else None

    def _checks_of(self, commit: str) -> tuple[str | None, list[Step]]:
        """Those that its tree has not passed yet."""
        tree, own_tree = merging.trees_of(self.git, commit, self.work)
        digest, due = self._digest_of(tree), self._checks()
        if digest == self.landing.passed:
            return digest, []
        if self.ticket.verified and tree == own_tree:
            due = {name: command for name, command in due.items() if command != self.ticket.verify}
        return digest, self._verify(commit, due)

    def _check_bare(self, commit: str) -> tuple[Intent, list[Step]]:
        check = shared_check(self.runtime, self.ticket)
        return Intent(commit), self._verify(commit, {SHARED_CHECK: check} if check else {})

    def _verify(self, commit: str, checks: dict[str, str]) -> list[Step]:
        if not checks:
            return []
        runtime, tree, folder, ticket = self.runtime, self.tree, self.folder, self.ticket
        (output := artifacts.folder_of(runtime, ticket.id)).mkdir(parents=True, exist_ok=True)
        if self.landing.step is LandingStep.BLAME_WORK:  # as its run had them, right or wrong
            setup, copy = ticket.setup, ticket.copy
        else:
            setup, copy = landing_queue.setup_and_copy(runtime.settings, ticket)
        made = worktree_steps.make(runtime, tree, folder, commit=commit, setup=setup, copy=copy)
        return made + [
            worktree_steps.verify(runtime, tree, folder, command, name=name, write=[output])
            for name, command in checks.items()
        ]

    def _began_from(self) -> str:
        """Or the last of the target that it has merged since."""
        merged = self.git.find("merge-base", self.work, self._tip())
        base = self.ticket.base_commit or merged or self._tip()
        return merged if merged and self.git.contains(merged, base) else base

    def _before_the_work(self) -> str:
        if self.ticket.reverts and not landing_queue.project_check(
            self.runtime.settings, self.ticket
        ):
            return self.git.run("rev-parse", f"{self.ticket.base_commit}^1")
        return self.landing.onto or self._tip()

    def _tip(self) -> str:
        if not (tip := targets.tip(self.git, self.target)):
            raise LongwatchError(f"The branch {self.target} is gone from {self.git.folder}.")
        return tip

    def _remote(self) -> str:
        return targets.remote_of(self.git, self.target)

    def _remote_tip(self) -> str | None:
        if self.ticket.land is not Land.PUSH:
            return None
        return self.git.commit_of(remotes.tracking(self._remote(), self.target))

    def _onto(self, local: str, remote: str | None) -> str:
        if not remote:
            return local
        theirs = f"{self._remote()}/{self.target}"
        try:
            return self.merger.join(remote, local, f"Merge {self.target} into {theirs}\n")
        except Conflict as conflict:
            why = f"{self.target} conflicts with {theirs} in {conflict}; merge the two by hand."
            raise LongwatchError(why) from None

    def _push(self, branch: str, commit: str) -> Step:
        return self._publish(PUSH, self._remote(), branch, commit)

    def _advance(self, old: str, new: str) -> Step:
        return self._publish(ADVANCE, self.target, old, new, self.folder.path)

    def _publish(self, action: str, *arguments: object) -> Step:
        argv = scripts.module(publish.__name__, action, *arguments)
        return Step.beside(StepKind.PUBLISH, action, argv, self.tree.checkout)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
