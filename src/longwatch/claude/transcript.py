"""Reads the orchestrator's transcript, which is the proof of what reached the model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from longwatch.claude import records
from longwatch.claude.records import ApiError
from longwatch.host import files
from longwatch.host.files import Json

_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Progress(Enum):
    UNSEEN = auto()
    HEARD = auto()  # in the conversation, with no reply yet
    UNDER_WAY = auto()
    DELEGATED = auto()  # it goes on when its background subagents report
    ANSWERED = auto()
    FAILED = auto()
    INTERRUPTED = auto()


@dataclass
class Turn:
    progress: Progress = Progress.UNSEEN
    parts: list[str] = field(default_factory=list)  # of the latest reply that had words
    error: ApiError | None = None
    complete: bool = False  # the latest reply asked for no tool
    _reply_id: str | None = None

    @property
    def answer(self) -> str:
        return "\n\n".join(self.parts)

    def add_reply(self, record: Json) -> None:
        message = record["message"]
        self.progress, self.error = Progress.UNDER_WAY, None
        self.complete = message.get("stop_reason") not in (None, "tool_use")
        if text := records.text_of(record):  # one reply is one record per block
            self.parts = [*self.parts, text] if message.get("id") == self._reply_id else [text]
            self._reply_id = message.get("id")


def follow(nonce: str, found: Iterable[Json]) -> Turn:
    """What became of the prompt that holds a nonce."""
    turn = Turn()
    for record in found:
        if record.get("isSidechain"):
            continue
        prompt = _prompt(record)
        if nonce in prompt:
            turn = Turn(Progress.HEARD)  # also when it is sent again after an early Escape
        elif turn.progress is Progress.UNSEEN:
            continue
        elif prompt.startswith("[Request interrupted by user"):
            turn.progress = Progress.INTERRUPTED
            break
        elif error := records.api_error(record):
            turn.progress, turn.error = Progress.FAILED, error
        elif records.is_reply(record):
            turn.add_reply(record)
        elif record.get("subtype") == "turn_duration" and turn.progress is Progress.UNDER_WAY:
            if not record.get("pendingBackgroundAgentCount"):
                turn.progress = Progress.ANSWERED
                break
            turn.progress = Progress.DELEGATED
    return turn


def context_tokens(path: Path) -> int | None:
    """The size of the context at the latest reply. None after a compaction, until the next."""
    for reach in (1 << 18, 1 << 22, 1 << 26):
        start = max(0, files.size(path) - reach)
        for record in reversed(list(records.read(path, start))):
            if record.get("subtype") == "compact_boundary":
                return None
            if records.is_reply(record) and not record.get("isSidechain"):
                usage = record["message"].get("usage") or {}
                return sum(usage.get(name) or 0 for name in _INPUT)
        if start == 0:
            break
    return None


def folder_of(path: Path) -> Path | None:
    return next((Path(record["cwd"]) for record in records.read(path) if "cwd" in record), None)


def _prompt(record: Json) -> str:
    if record.get("type") == "user" and not record.get("isCompactSummary"):
        return records.text_of(record)
    attachment = record.get("attachment") or {}
    # A prompt that joins a running turn is recorded only as this.
    return str(attachment.get("prompt")) if attachment.get("type") == "queued_command" else ""
