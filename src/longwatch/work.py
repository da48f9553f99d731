"""The kinds of work that runs carry out."""

from longwatch.errands import chat, distill
from longwatch.jobs.work import JobWork
from longwatch.runs.work import Work
from longwatch.tickets.work import TicketWork

JOBS, TICKETS = JobWork(), TicketWork()
ERRANDS = {work.kind: work for work in (chat.WORK, distill.WORK)}
# Jobs and errands are few and have a time, so a long queue of tickets must not starve them.
KINDS: tuple[Work, ...] = (JOBS, *ERRANDS.values(), TICKETS)
