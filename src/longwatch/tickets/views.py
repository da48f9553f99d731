"""A ticket as callers see it, through every door and from a peer."""

from typing import Annotated, Any, NotRequired

from pydantic import WithJsonSchema

from longwatch.remote.views import JsonView, Time
from longwatch.runs.views import RunView
from longwatch.store.tickets import TicketState

# A newer peer may have more.
StateName = Annotated[str, WithJsonSchema({"type": "string", "enum": list(map(str, TicketState))})]


class ToolCallView(JsonView):
    tool: str
    input: dict[str, Any]
    grantable: NotRequired[bool]


class LandedView(JsonView):
    commit: str
    target: str
    at: Time


class ChangesView(JsonView):
    files: int
    insertions: int
    deletions: int


class CommitView(JsonView):
    commit: str
    message: str


class ChangedFileView(JsonView):
    path: str
    old_path: str | None  # if it is renamed
    status: str
    insertions: int | None  # None if it is binary
    deletions: int | None


class DiffView(JsonView):
    id: int
    commits: list[CommitView]
    files: list[ChangedFileView]
    diff: str
    truncated: bool
    command: str  # that shows all of it


class TicketView(JsonView):
    id: int
    title: str
    state: StateName
    stage: NotRequired[str | None]
    attempts: int
    summary: str | None
    result: str | None
    reason: str | None
    reason_code: NotRequired[str | None]
    cost_usd: float | None
    branch: str | None
    commits: list[str]
    session_id: str | None
    key: str | None
    profile: str
    model: NotRequired[str | None]
    budget_usd: NotRequired[float | None]
    timeout: NotRequired[float | None]  # seconds
    next_run: NotRequired[dict[str, Any]]  # edits that wait for that run
    priority: int
    workdir: str
    caller: str
    verify: str | None
    worktree: bool
    project: NotRequired[str | None]
    land: NotRequired[str]
    target: NotRequired[str | None]
    review: NotRequired[bool]
    verified: NotRequired[bool | None]
    changes: NotRequired[ChangesView | None]
    landed: NotRequired[LandedView | None]
    reverts: NotRequired[int | None]
    reverted_by: NotRequired[int | None]
    dismissed: NotRequired[bool]
    untrusted: NotRequired[bool]
    notify: str | None
    refused: NotRequired[list[ToolCallView]]
    notes: NotRequired[list[str]]
    saved_refs: NotRequired[list[str]]
    artifacts: NotRequired[list[str]]
    metadata: NotRequired[dict[str, Any] | None]
    output: NotRequired[Any]  # that matched its schema
    created_at: Time
    not_before: Time | None
    finished_at: Time | None
    machine: NotRequired[str]  # only on a peer's, and added on our side


class CommentedView(TicketView):
    what_follows: NotRequired[str]  # in words, what becomes of the comment


class CommentView(JsonView):
    author: str
    text: str
    created_at: Time
    delivered_at: NotRequired[Time | None]


class ReviewView(RunView):
    report: str | None  # its blocking findings, or else its summary


class TicketDetail(TicketView):
    body: str
    schema: NotRequired[dict[str, Any] | None]
    granted: NotRequired[list[ToolCallView]]
    refused_id: NotRequired[str]
    held: NotRequired[list[str]]
    commit_log: NotRequired[list[CommitView]]
    waiting: str | None
    after: list[int]
    worktree_path: str | None
    runs: list[RunView]
    reviews: NotRequired[list[ReviewView]]
    landings: NotRequired[list[RunView]]
    comments: list[CommentView]
