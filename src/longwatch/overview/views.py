"""Status, what needs a person, and the report, through every door and from a peer."""

from enum import StrEnum
from typing import Any, NotRequired

from longwatch.alerts.damage import DamageView
from longwatch.alerts.record import AlertView
from longwatch.audit.heartbeats import VitalsView
from longwatch.orchestrator.views import QuestionView
from longwatch.remote.views import JsonView, Time
from longwatch.runs.views import PauseView, SpendingView
from longwatch.tickets.views import TicketView
from longwatch.updates.views import AgentView


class NeedKind(StrEnum):
    """Of what needs a person, in the order of the list."""

    QUESTION = "question"  # the orchestrator's
    PAUSE = "pause"
    ALERT = "alert"
    BLOCKED = "blocked"
    LANDING = "landing"
    FAILED = "failed"
    JOB = "job"
    MESSAGE = "message"  # that could not be delivered
    FINDING = "finding"
    UNLANDED = "unlanded"  # only in a report, since it may be left so


class NeedAction(StrEnum):
    ANSWER = "answer"  # it takes words
    ALLOW = "allow"
    RETRY = "retry"
    LAND = "land"
    RELEASE = "release"
    RESUME = "resume"
    DISMISS = "dismiss"


class NeedView(JsonView):
    key: str  # of this one request; at most 40 ASCII characters, with no space
    kind: str
    text: str  # one line
    detail: str  # the question or the cause, whole; it may be empty
    ticket: int | None
    since: Time
    actions: list[str]
    allows: list[str]  # all that "allow" grants. Offer it only where these are shown whole
    options: dict[str, str]  # a question's: the answer to give, and its label


class SettledView(JsonView):
    text: str


class NotificationView(JsonView):
    text: str
    at: Time


class WaitingView(JsonView):
    running: int
    queued: int
    why: str | None


class JobTotalsView(JsonView):
    job: str
    done: int
    failed: int
    last_state: str
    said: str | None  # by its last run


class IncidentView(JsonView):
    text: str
    count: int
    at: Time
    ended_at: Time | None


class CorrectionView(JsonView):
    id: str
    project: str
    text: str


class ReportView(JsonView):
    since: Time
    until: Time
    needs_you: list[NeedView]
    landed: list[TicketView]
    done: list[TicketView]  # and not landed
    to_land: list[NeedView]  # those of them that have a branch to land
    failed: list[TicketView]
    waiting: WaitingView
    jobs: list[JobTotalsView]
    incidents: list[IncidentView]
    notes: list[NotificationView]  # to the user, where there is no Telegram to take them
    corrections: list[CorrectionView]
    cost_usd: dict[str, float]  # "total", and each cause


class OrchestratorView(JsonView):
    enabled: bool
    state: str
    since: Time | None
    detail: str | None
    stuck: bool
    held_by: str | None
    pid: int | None
    session_id: str | None
    context_tokens: int | None
    context_window: int | None
    tmux_socket: str | None
    pane: str | None


class FaultView(JsonView):
    duty: str
    error: str
    since: Time


class ActivityView(JsonView):
    id: int
    at: Time
    kind: str
    text: str
    data: dict[str, Any]
    machine: NotRequired[str]


class SettingsView(JsonView):
    fault: str | None  # in config.toml
    unapplied: list[str]  # the keys in which it differs from what runs


class StatusView(JsonView):
    running: bool
    damage: NotRequired[list[DamageView]]
    needs_you: NotRequired[list[NeedView]]
    settings: NotRequired[SettingsView]
    hosts: dict[str, int]
    orchestrator: OrchestratorView
    agent: NotRequired[AgentView]
    tickets: dict[str, int]
    failed_lately: int
    waiting: str | None
    today: SpendingView
    vitals: VitalsView | None
    inbox: dict[str, int]
    paused: list[PauseView]
    sandbox_problem: NotRequired[str | None]
    telegram_problems: NotRequired[list[str]]
    faults: NotRequired[list[FaultView]]
    alerts: list[AlertView]
    questions: list[QuestionView]
    processes: dict[str, int]
    broker_url: str | None
    urls: dict[str, str | None]


class PeerView(JsonView):
    name: str
    status: StatusView | None
    error: str | None
