"""The brief that every fresh context gets: why, the hand-off, the live board, git and memory."""

from dataclasses import dataclass
from datetime import timedelta
from math import inf
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from longwatch.access import visibility
from longwatch.access.callers import ORCHESTRATOR
from longwatch.alerts import record as alerts
from longwatch.clock import spoken, utcnow
from longwatch.errors import LongwatchError
from longwatch.host import files
from longwatch.host.git import repository_of
from longwatch.orchestrator.context import handoff
from longwatch.orchestrator.dialogs import questions
from longwatch.orchestrator.inbox import messages
from longwatch.runs import confinement, pauses
from longwatch.runtime import Runtime
from longwatch.store.inbox import Message, MessageState
from longwatch.store.resets import Reset, ResetKind
from longwatch.store.tickets import Ticket, TicketState

# From a hook the CLI takes 10,000 UTF-16 units whole, and of more only a short preview.
ROOM = 9_800
MEMORY_ROOM = 3_500
MOST_TICKETS = 500
RECENT = timedelta(days=1)  # for failed tickets

_WHAT_HAPPENED = {
    ResetKind.COMPACT: "Your context was compacted",
    ResetKind.CLEAR: "Your context was cleared",
    ResetKind.ROTATE: "You are a new session",
    ResetKind.BRIEF: "Your context is fresh",
}


@dataclass(frozen=True)
class BriefSection:
    title: str
    body: str
    weight: int = 1  # its claim on the room, when there is too little. 0 takes what is left


@dataclass(frozen=True)
class Brief:
    opening: str
    sections: list[BriefSection]

    def whole(self) -> str:
        return self._joined([section.body for section in self.sections])

    def fitted(self, file: Path) -> str:
        if units(self.whole()) <= ROOM:
            return self.whole()
        pointer = f"\n\nThis is shortened. Read {file} for the whole of it."
        room = ROOM - units(self._joined([""] * len(self.sections)) + pointer)
        bodies = {}
        left = sorted(self.sections, key=lambda s: units(s.body) / s.weight if s.weight else inf)
        while left:  # those that need least first, so that what they leave goes to the others
            claims = sum(section.weight for section in left)
            share = (room - 2) * left[0].weight // claims if claims else room  # 2 for a last "…"
            section = left.pop(0)
            bodies[section.title] = _cut(section.body, share)
            room -= units(bodies[section.title])
        return self._joined([bodies[section.title] for section in self.sections]) + pointer

    def _joined(self, bodies: list[str]) -> str:
        parts = (f"## {s.title}\n{body}" for s, body in zip(self.sections, bodies, strict=True))
        return "\n\n".join([self.opening, *parts])


def units(text: str) -> int:
    return len(text.encode("utf-16-le", errors="replace")) // 2


def compose(runtime: Runtime, reset: Reset | None) -> Brief:
    with runtime.board.read() as db:
        sections = [
            *_handoffs(db, reset),
            BriefSection("Needs a person", _escalations(db)),
            BriefSection("Tickets", _tickets(db), weight=2),
            BriefSection("Inbox", _inbox(db)),
        ]
    sections += [BriefSection("Git", _git(runtime)), *_memory(runtime)]
    why = f"{_WHAT_HAPPENED[reset.kind]}, because {reset.reason}. " if reset else ""
    opening = f"# Brief, {runtime.local_time(utcnow())}\n{why}This is how things stand."
    return Brief(opening, [section for section in sections if section.body])


def publish(runtime: Runtime, reset: Reset | None) -> str:
    """Save the whole brief, and return as much as the CLI will take."""
    brief = compose(runtime, reset)
    file = handoff.file_for(runtime, reset, "brief") if reset else runtime.paths.live / "brief.md"
    files.write(file, f"---\nversion: 1\n---\n\n{brief.whole()}\n")
    return brief.fitted(file)


def _cut(body: str, room: int) -> str:
    if units(body) <= room:
        return body
    kept = body.encode("utf-16-le", errors="replace")[: 2 * max(0, room - 2)]
    text = kept.decode("utf-16-le", errors="ignore")
    whole_lines = text.rpartition("\n")[0]
    return (whole_lines if len(whole_lines) > len(text) * 0.8 else text) + "\n…"


def _handoffs(db: Session, reset: Reset | None) -> list[BriefSection]:
    if reset and reset.handoff:
        return [BriefSection("Your hand-off", reset.handoff, weight=8)]
    sections = []
    if reset and reset.no_handoff:
        sections.append(BriefSection("No hand-off", handoff.instead(reset), weight=3))
    if (earlier := handoff.latest(db)) and earlier.handoff:
        title = f"Your last hand-off, from {spoken(utcnow() - earlier.step_at)} ago"
        sections.append(BriefSection(title, earlier.handoff, weight=8))
    return sections


def _tickets(db: Session) -> str:
    lines = []
    recently = Ticket.finished_at > utcnow() - RECENT
    for state, also in (
        (TicketState.RUNNING, []),
        (TicketState.BLOCKED, []),
        (TicketState.FAILED, [recently, ~Ticket.dismissed]),
        (TicketState.QUEUED, []),
        (TicketState.BACKLOG, []),
    ):
        these = [Ticket.state == state, visibility.tickets(ORCHESTRATOR), *also]
        query = select(Ticket).where(*these).order_by(Ticket.priority.desc(), Ticket.id)
        if total := db.scalar(select(func.count()).where(*these)):
            lines.append(f"{total} {state}:")
            lines += [_ticket(ticket) for ticket in db.scalars(query.limit(MOST_TICKETS))]
    return "\n".join(lines) or "None is open."


def _ticket(ticket: Ticket) -> str:
    reason = f" ({_line(ticket.reason, 200)})" if ticket.reason else ""
    return f"- Ticket {ticket.id}: {_line(ticket.title, 120)}{reason}"


def _inbox(db: Session) -> str:
    """Counts alone: the messages themselves follow, and each is to be read once."""
    waiting = db.scalar(select(func.count()).select_from(Message).where(messages.DUE))
    dead = messages.counts(db, caller=ORCHESTRATOR)[MessageState.DEAD]
    lines = [f"Waiting messages: {waiting}. They follow this brief." if waiting else "It is empty."]
    if dead:
        lines.append(f"Dead messages: {dead}; see `longwatch inbox list`.")
    return "\n".join(lines)


def _escalations(db: Session) -> str:
    lines = [f"- Declined, and unanswered: {_line(q.text, 400)}" for q in questions.listed(db)]
    lines += [f"- Alert: {_line(alert.title, 200)}" for alert in alerts.open_faults(db)]
    lines += [f"- Paused: {_line(pause.detail, 200)}" for pause in pauses.current(db)]
    return "\n".join(lines)


def _git(runtime: Runtime) -> str:
    try:
        return _repository(runtime) if repository_of(runtime.workdir) else ""
    except LongwatchError as error:
        return str(error)


def _repository(runtime: Runtime) -> str:
    git = confinement.git(runtime, runtime.workdir)
    branch, *changes = git.run("status", "--short", "--branch").splitlines()
    recent = ("for-each-ref", "--sort=-committerdate", "--count=10", "--format=%(refname:short)")
    return "\n".join(
        [
            f"{runtime.workdir} is on {branch.removeprefix('## ')}.",
            f"Branches, the latest first: {', '.join(git.run(*recent, 'refs/heads').split())}.",
            "Latest commits:",
            git.run("log", "-5", "--format=  %h %s") if git.head() else "  none",
            f"Uncommitted files: {len(changes)}.",
            *changes[:200],
        ]
    )


def _memory(runtime: Runtime) -> list[BriefSection]:
    from longwatch.recall.memory import briefing, projects  # which `status` can do without

    project = projects.holding(projects.enabled(runtime), runtime.workdir.resolve())
    if not (memory := briefing.if_readable(project)):
        return []
    return [
        BriefSection(briefing.STANDING, "\n".join(briefing.standing(memory)), weight=8),
        BriefSection(
            "From memory", briefing.within(briefing.recent(memory), MEMORY_ROOM), weight=0
        ),
    ]


def _line(text: str, most: int) -> str:
    return " ".join(text.split())[:most]
