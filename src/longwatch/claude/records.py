"""What transcripts and headless streams have in common: messages and API errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from longwatch.host import files
from longwatch.host.files import Json


@dataclass(frozen=True)
class ApiError:
    kind: str  # rate_limit, authentication_failed, billing_error, server_error, invalid_request...
    text: str
    resets_at: datetime | None = None

    @property
    def is_overflow(self) -> bool:
        said = self.text.lower()
        return self.kind == "invalid_request" and ("too long" in said or "context limit" in said)


def read(path: Path | None, start: int = 0) -> Iterator[Json]:
    """Every whole record from an offset on."""
    if path and path.exists():
        with path.open("rb") as file:
            file.seek(start)
            yield from filter(None, map(files.parse_json, file))


def blocks(record: Json) -> list[Json]:
    message = record.get("message")
    content = message.get("content") if isinstance(message, dict) else None
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content or [] if isinstance(block, dict)]


def text_of(record: Json) -> str:
    return "\n".join(block.get("text", "") for block in blocks(record) if block["type"] == "text")


def is_reply(record: Json) -> bool:
    """Whether a model wrote it. The CLI writes some assistant records itself."""
    return record.get("type") == "assistant" and record["message"].get("model") != "<synthetic>"


def api_error(record: Json) -> ApiError | None:
    if record.get("type") != "assistant" or not record.get("error"):
        return None
    details = record.get("apiErrorParams") or record.get("api_error_params") or {}
    reset = (details.get("rate_limit_info") or {}).get("resetsAt")
    resets_at = datetime.fromtimestamp(reset, UTC) if isinstance(reset, int | float) else None
    return ApiError(str(record["error"]), text_of(record), resets_at)
