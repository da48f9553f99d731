"""The tools over the board. A docstring is what the model reads."""

from collections.abc import Callable
from typing import Literal

from longwatch.access import visibility
from longwatch.access.callers import Caller
from longwatch.claude import refusals
from longwatch.host.files import Json
from longwatch.mcp.answers import PATIENCE, Limit, without_nulls
from longwatch.overview import notifying, peers, system
from longwatch.overview.activity import activity_as_json
from longwatch.overview.views import StatusView
from longwatch.recall import indexing
from longwatch.recall.finding import Finder
from longwatch.recall.progress import IndexProgress
from longwatch.recall.sessions.filters import Filter
from longwatch.recall.text import one_line
from longwatch.runs.log import Reader
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import actions, comments, detail, diff, editing, filing, lookup, resuming
from longwatch.tickets.search import TicketFilter, find
from longwatch.tickets.views import ToolCallView

LOG_TAIL = 100_000  # bytes
DIFF_LIMIT = 12_000  # bytes
StateName = Literal["backlog", "queued", "running", "blocked", "done", "failed", "cancelled"]


class BoardTools:
    def __init__(self, runtime: Runtime, caller: Callable[[], Caller]) -> None:
        self._runtime, self._caller = runtime, caller

    def activity_log(self, limit: Limit = 15, kind: str = "", since: str | None = None) -> Json:
        """What Longwatch did lately, and the latest sessions. `kind` is a prefix such as ticket;
        `since` is a date, or an age such as 12h."""
        caller, narrowed = self._caller(), Filter.of(self._runtime, None, since, None)
        with self._runtime.board.read() as db:
            events = activity.latest(
                db, limit, visible=visibility.activity(caller), kind=kind, since=narrowed.since
            )
        indexing.catch_up(self._runtime, IndexProgress(PATIENCE))
        found = [] if kind else Finder(self._runtime, caller).latest(narrowed, min(limit, 5))
        latest = list(map(without_nulls, found))
        params, problems = {"kind": kind, "since": narrowed.since, "limit": limit}, list[str]()
        merged = peers.activity(
            self._runtime, list(map(activity_as_json, events)), params, problems, caller=caller
        )
        shown = [
            without_nulls(one | {"text": one_line(one["text"], 300), "id": None, "data": None})
            for one in merged
        ]
        return without_nulls({"activity": shown, "sessions": latest, "problems": problems or None})

    def system_status(self) -> Json:
        """How Longwatch stands now: the orchestrator, tickets, inbox, pauses, alerts, spending."""
        theirs = [
            without_nulls({**peer, "status": _in_short(peer["status"]) if peer["status"] else None})
            for peer in peers.statuses(self._runtime, caller=self._caller())
        ]
        own = _in_short(system.status_for(self._runtime, self._caller()))
        return without_nulls(own | {"peers": theirs or None})

    def ticket_create(
        self,
        title: str,
        body: str = "",
        workdir: str | None = None,
        project: str | None = None,
        profile: str | None = None,
        priority: int = 0,
        after: list[int] | None = None,
        worktree: bool | None = None,
        review: bool | None = None,
        backlog: bool = False,
        key: str | None = None,
        notify: str | None = None,
        model: str | None = None,
        budget_usd: float | None = None,
        timeout: str | None = None,
    ) -> Json:
        """File work for a headless agent, who knows only `body`. Higher `priority` runs first,
        `after` waits for other tickets, `worktree` gives it a branch of its own, and a repeat with
        the same `key` adds nothing. Only a `project` preset brings a verify command, or lands the
        work; a folder's default project applies by itself. `budget_usd` and `timeout` (such as 20m)
        can only be lower than the user's limits."""
        fields = {name: value for name, value in locals().items() if name != "self"}
        return _ticket(filing.submit(self._runtime, fields, caller=self._caller()))

    def ticket_edit(
        self,
        id: int,  # noqa: A002
        title: str | None = None,
        body: str | None = None,
        priority: int | None = None,
        after: list[int] | None = None,
        backlog: bool | None = None,
    ) -> Json:
        """Change a ticket. `after` replaces the list, and `backlog` holds or releases it. A
        running ticket gets the change with its next run. Only the user can change where and how
        it runs, or its limits."""
        given = {"title": title, "body": body, "priority": priority, "after": after}
        fields = without_nulls(given | {"backlog": backlog})
        ticket = editing.edit(self._runtime, id, fields, caller=self._caller())
        return _ticket(ticket) | {"what_follows": editing.what_follows(lookup.as_json(ticket))}

    def ticket_list(
        self,
        state: StateName | None = None,
        search: str | None = None,
        project: str | None = None,
        since: str | None = None,
        limit: Limit = 20,
    ) -> Json:
        """The newest tickets, and how many are in each state. `search` keeps those with all of
        its words; `since` is a date, or an age such as 12h."""
        caller = self._caller()
        with self._runtime.board.read() as db:
            states = [TicketState(state)] if state else []
            wanted = TicketFilter.of(
                self._runtime, db, states=states, search=search, project=project, since=since
            )
            found = find(db, wanted, limit, caller=caller)
            return {
                "counts": lookup.counts(db, caller=caller),
                "tickets": list(map(_ticket, found)),
            }

    def ticket_get(self, id: int) -> Json:  # noqa: A002
        """A ticket with its outcome, its latest comments and runs, and why it waits."""
        with self._runtime.board.read() as db:
            shown = detail.of(self._runtime, db, id, caller=self._caller())
        return without_nulls(
            {
                **shown,
                "body": shown["body"][:2000],
                "summary": shown["summary"] and shown["summary"][:2000],
                "result": shown["result"] and shown["result"][:2000],
                "comments": [{**one, "text": one["text"][:500]} for one in shown["comments"][-5:]],
                "runs": list(map(without_nulls, shown["runs"][-3:])),
                "reviews": [one_line(one["report"] or "", 1000) for one in shown["reviews"][-1:]],
                "landings": None,
                "next_run": shown["next_run"] or None,
                "refused": _latest_calls(shown["refused"]),
                "granted": _latest_calls(shown["granted"]),
                "refused_id": None,
                "held": shown["held"][:20] or None,
                "commit_log": [one_line(one["message"], 120) for one in shown["commit_log"][-10:]],
            }
        )

    def ticket_comment(self, id: int, text: str) -> Json:  # noqa: A002
        """Add a comment. A running agent hears it after its next tool call."""
        ticket = comments.add(self._runtime, id, text, caller=self._caller())
        return _ticket(ticket) | {"what_follows": comments.what_follows(ticket)}

    def ticket_logs(self, id: int) -> Json:  # noqa: A002
        """The end of what a ticket's latest run said and did."""
        with self._runtime.board.read() as db:
            runs = lookup.runs(db, lookup.get(db, id, caller=self._caller()))
        entries = Reader(self._runtime, tail=LOG_TAIL).news(runs[-1], len(runs)) if runs else []
        return {"log": "\n".join(f"{kind}: {text[:1000]}" for kind, text in entries)[-6000:]}

    def ticket_diff(self, id: int, path: str | None = None) -> Json:  # noqa: A002
        """What a ticket has committed: its messages, its files, and the start of the diff. `path`
        narrows it to one file or folder."""
        found = diff.show(self._runtime, id, caller=self._caller(), only=path, limit=DIFF_LIMIT)
        return {
            "commits": [one_line(one["message"], 200) for one in found["commits"][-20:]],
            "files": list(map(without_nulls, found["files"][:100])),
            "diff": found["diff"],
            "truncated": found["truncated"],
        }

    def ticket_answer(self, id: int, text: str) -> Json:  # noqa: A002
        """Answer a blocked or failed ticket in words; its agent goes on where it was. Only the
        user can allow a call that was refused, or a change that is held."""
        return _ticket(resuming.answer(self._runtime, id, text, caller=self._caller()))

    def ticket_retry(self, id: int) -> Json:  # noqa: A002
        """Give a failed, blocked or cancelled ticket one more run. It renews no budget."""
        return _ticket(resuming.retry(self._runtime, id, caller=self._caller()))

    def ticket_release(self, id: int) -> Json:  # noqa: A002
        """Queue a finding, or a ticket that an agent has filed, from the backlog. Only the user
        can release any other."""
        return _ticket(actions.release(self._runtime, id, caller=self._caller()))

    def ticket_cancel(self, id: int) -> Json:  # noqa: A002
        """Call a ticket off, and end its run."""
        return _ticket(actions.cancel(self._runtime, id, caller=self._caller()))

    def notify_user(self, text: str) -> Json:
        """Send a message to the user's phone, for what they must know and would not hear otherwise.
        Longwatch itself tells them of blocked and failed tickets."""
        with self._runtime.board.write() as tx:
            notifying.notify(tx, text, caller=self._caller())
        return {"goes_to": "their phone" if self._runtime.telegram else "their next report"}


def _ticket(ticket: Ticket) -> Json:
    said = " ".join(lookup.outcome(ticket, 200).split())
    shown = {"id": ticket.id, "title": ticket.title[:200], "state": ticket.state.value}
    return without_nulls(shown | {"outcome": said or None})


def _latest_calls(calls: list[ToolCallView]) -> list[str] | None:
    return [one_line(str(one), 300) for one in refusals.load(calls)[-5:]] or None


def _in_short(state: StatusView) -> Json:
    unwanted = ("processes", "broker_url", "urls")
    return without_nulls({name: value for name, value in state.items() if name not in unwanted}) | {
        "orchestrator": without_nulls({**state["orchestrator"], "tmux_socket": None, "pane": None}),
        "needs_you": [one_line(need["text"], 200) for need in state.get("needs_you", [])[:20]],
        "alerts": [alert["title"] for alert in state["alerts"]],
        "questions": [question["text"][:300] for question in state["questions"]],
    }
