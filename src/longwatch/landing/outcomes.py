"""What a run makes of its landing: which step follows, or where the ticket goes."""

from dataclasses import dataclass

from longwatch.clock import utcnow
from longwatch.landing import holds, plan
from longwatch.landing.plan import Intent
from longwatch.runs.verdict import Verdict
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.landings import Landing, LandingStep
from longwatch.store.reasons import Reason
from longwatch.store.runs import Outcome
from longwatch.store.tickets import Land, Ticket, TicketState
from longwatch.store.transaction import Transaction
from longwatch.tickets import changes, comments, endings, landing_queue, onward


def record_landed(
    tx: Transaction, ticket: Ticket, commit: str, verdict: Verdict, *, was_wanted: bool
) -> None:
    ticket.landed_commit, ticket.landed_at = commit, utcnow()
    ticket.verified = verdict.verified or ticket.verified
    too_late = [] if was_wanted else ["It had already landed when it was cancelled."]
    ticket.notes = [*ticket.notes, *verdict.notes, *too_late]
    if ticket.reverts:
        tx.get_one(Ticket, ticket.reverts).reverted_by = ticket.id
    where = ticket.branch if ticket.land is Land.BRANCH else ticket.target
    text = f"Ticket {ticket.id} has landed on {where}, as {commit[:12]}."
    activity.record(tx, "ticket.landed", text, ticket=ticket.id, commit=commit, target=where)


@dataclass
class EndedRun:
    """A run of a landing that is still wanted."""

    runtime: Runtime
    tx: Transaction
    ticket: Ticket
    landing: Landing
    intent: Intent
    verdict: Verdict

    def follow_up(self) -> None:
        landing, verdict, intent = self.landing, self.verdict, self.intent
        landing.has_fetched = verdict.outcome is Outcome.DONE and not intent.onto
        if landing.has_fetched or verdict.outcome is Outcome.CALLED_OFF:
            return
        if landing.step is LandingStep.MERGE and intent.candidate:
            landing.onto, landing.candidate = intent.onto, intent.candidate
            landing.held_at = intent.circumstances
            landing.passed = intent.checked if verdict.verified else landing.passed
        is_of_the_check = verdict.outcome is Outcome.DONE or verdict.code is Reason.VERIFY
        if verdict.code is Reason.COMMENT:
            self._back(Outcome.CALLED_OFF, Reason.COMMENT, verdict.reason)
        elif landing.step is LandingStep.MERGE:
            self._after_merge()
        elif not is_of_the_check:
            self._wait()
        elif verdict.outcome is Outcome.DONE:
            self._after_green()
        else:
            self._after_red()

    def _after_merge(self) -> None:
        tx, settings, ticket, verdict = self.tx, self.runtime.settings, self.ticket, self.verdict
        # One refusal may be a server's bad moment. Others' commits on its own branch stay there.
        is_refused = verdict.code is Reason.LANDING and self.landing.hold_code is Reason.LANDING
        is_refused |= verdict.code is Reason.TARGET_MOVED and ticket.land is Land.BRANCH
        if verdict.outcome is Outcome.DONE:
            for waiting in holds.red_ones(tx, self.landing):
                holds.release(tx, waiting)
            endings.end(tx, settings, ticket, TicketState.DONE, None, None)
        elif verdict.code is Reason.CONFLICT:
            then = "Resolve the conflicts, keeping both intents"
            if self.intent.taken_off:
                then = "Resolve any conflict without what was taken off"
            advice = self._advice(self.intent.onto, then)
            onward.send_back(tx, settings, ticket, Reason.CONFLICT, str(verdict.reason), advice)
        elif verdict.code in (Reason.VERIFY, Reason.VERIFY_MERGED):
            self._after_failed_check()
        elif is_refused:
            why = f"{verdict.reason} `longwatch ticket land {ticket.id}` tries again."
            feedback = verdict.reason
            endings.end(
                tx, settings, ticket, TicketState.BLOCKED, Reason.LANDING, why, feedback=feedback
            )
        else:
            self._wait()

    def _after_failed_check(self) -> None:
        landing, verdict = self.landing, self.verdict
        landing.failure, landing.evidence = verdict.reason, verdict.feedback
        if verdict.code is Reason.VERIFY_MERGED or not plan.shared_check(self.runtime, self.ticket):
            self._blame_the_merge()
            return
        red_here = (one for one in holds.red_ones(self.tx, landing) if one.onto == landing.onto)
        if known := next((one for one in red_here if one.held_at == landing.held_at), None):
            landing.step = LandingStep.RECHECK
            holds.hold(self.tx, landing, Reason.TARGET_RED, str(known.hold))
        else:
            landing.step = LandingStep.BLAME_MERGE

    def _after_green(self) -> None:
        landing = self.landing
        if landing.step is LandingStep.BLAME_WORK:
            self.ticket.done_commit = None
            self._back(Outcome.FAILED, Reason.VERIFY, landing.failure)
        elif landing.step is LandingStep.BLAME_MERGE:
            self._blame_the_merge()
        else:
            for waiting in (landing, *holds.red_ones(self.tx, landing)):
                holds.release(self.tx, waiting)

    def _after_red(self) -> None:
        tx, settings, ticket, landing = self.tx, self.runtime.settings, self.ticket, self.landing
        why = f"The check fails on {landing.target} without this work. {self.verdict.reason}"
        has_comment = ticket.session_id and comments.are_unheard(tx, ticket)
        if landing.step is LandingStep.BLAME_WORK and has_comment:
            ticket.done_commit = None
            self._back(Outcome.CALLED_OFF, Reason.COMMENT, f"A comment came as it ended. {why}")
        elif landing.step is LandingStep.BLAME_WORK and ticket.land is Land.NONE:
            advice = f"If {landing.target} has been mended since, merge it into your branch."
            values = {"feedback": f"{why}\n\n{advice}", "done_commit": None}
            why += " Mend that and retry, or answer that this ticket is to mend it."
            endings.end(tx, settings, ticket, TicketState.BLOCKED, Reason.TARGET_RED, why, **values)
        elif landing.step is LandingStep.BLAME_WORK:  # it will be verified once it is merged
            onward.go_on(tx, settings, ticket, reviewed=changes.is_reviewed(ticket))
        elif ticket.reverts and not landing_queue.project_check(settings, ticket):
            note = f"The check of ticket {ticket.reverts} is left out: it never passed without it."
            ticket.verify, ticket.notes = None, [*ticket.notes, note]
            landing.step = LandingStep.MERGE
        else:
            landing.step = LandingStep.RECHECK
            holds.hold(tx, landing, Reason.TARGET_RED, why)
            for waiting in holds.red_ones(tx, landing):  # one look does for them all
                waiting.not_before = landing.not_before

    def _blame_the_merge(self) -> None:
        landing = self.landing
        why = f"It fails once it is merged with {landing.target}. {landing.failure}"
        advice = f"{self._advice(landing.onto, 'Mend what fails')}\n\n{landing.evidence or ''}"
        onward.send_back(
            self.tx, self.runtime.settings, self.ticket, Reason.VERIFY_MERGED, why, advice
        )

    def _advice(self, onto: str | None, then: str) -> str:
        target = self.landing.target
        if old := self.intent.taken_off:
            how = f"move your own commits onto {target} with `git rebase --onto {onto} {old}`"
        else:
            how = f"bring {target} into it with `git merge {onto}`"
        return (
            f"Stay on your branch, and {how}. {then}, and commit. Leave {target} itself alone. "
            "Your summary must again cover the whole ticket."
        )

    def _back(self, outcome: Outcome, code: Reason, reason: str | None) -> None:
        onward.fall_short(self.tx, self.runtime.settings, self.ticket, outcome, code, reason)

    def _wait(self) -> None:
        landing, verdict = self.landing, self.verdict
        code, why = verdict.code or Reason.ERROR, str(verdict.reason)
        if verdict.outcome is Outcome.LOST and landing.step is LandingStep.RECHECK:
            code, why = Reason.TARGET_RED, str(landing.hold)  # or it would be told anew
        holds.hold(self.tx, landing, code, why)
