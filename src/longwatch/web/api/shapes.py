"""The bodies and answers of the API, as OpenAPI describes them, and its paging."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt

from longwatch.config.fields import parse as parse
from longwatch.config.settings import LandMode
from longwatch.errors import BadInput
from longwatch.host.files import Json
from longwatch.store.board import LARGEST_ID

Limit = Annotated[int, Query(ge=1, le=1000)]
Wait = Annotated[float, Query(ge=0, description="Seconds to wait for its end; 600 at most count.")]
Key = Annotated[
    str | None, Header(alias="Idempotency-Key", description="A repeat gives the first one back.")
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewMessage(Body):
    text: str
    key: str | None = None
    urgent: StrictBool = False


class NewComment(Body):
    text: str
    key: str | None = None


class Retry(Body):
    allow: list[str] = Field(default=[], max_length=1000)


class Several(Retry):
    ids: list[StrictInt] = Field(min_length=1, fail_fast=True)


class Reopening(Body):
    text: str = ""


class Landing(Body):
    land: LandMode | None = None
    target: str | None = None


class TicketAnswer(Body):
    text: str = ""
    allow: StrictBool = False
    keep: StrictBool = False
    refused_id: str | None = None


class Settling(Body):
    text: str = ""


class Returned(BaseModel):
    """Expect new fields and states."""

    model_config = ConfigDict(extra="allow")


class Refusal(Returned):
    error: str


@dataclass
class Paging:
    request: Request
    limit: Limit = 100
    after: Annotated[int, Query(ge=0, le=LARGEST_ID, description="The last id seen.")] = 0
    latest: Annotated[bool, Query(description="The newest `limit`, and not the next.")] = False

    @property
    def start(self) -> int | None:
        return None if self.latest else self.after

    def answer(self, items: Sequence[Mapping[str, Any]]) -> Response:
        more = not self.latest and len(items) >= self.limit
        url = more and self.request.url.include_query_params(after=items[-1]["id"])
        headers = {"Link": f'<{url.path}?{url.query}>; rel="next"'} if url else {}
        # A file's name can put half a surrogate pair into an item, and it would block its page.
        body = json.dumps(items, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        return Response(body, 200, headers, "application/json")


def takes(model: type[BaseModel]) -> Json:
    """Bodies are read by hand, after the token has been checked, so OpenAPI must be told."""
    return {"requestBody": {"content": {"application/json": {"schema": model.model_json_schema()}}}}


def takes_some(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema() | {"title": "Changes"}
    schema.pop("required", None)
    return {"requestBody": {"content": {"application/json": {"schema": schema}}}}


def keyed(fields: Json, header: str | None) -> Json:
    if header is None:
        return fields
    with contextlib.suppress(UnicodeError):  # so that it equals the same key in a body
        header = header.encode("latin-1").decode()
    key = header[1:-1] if len(header) > 1 and header[0] == header[-1] == '"' else header
    if fields.get("key") not in (None, key):
        raise BadInput("The Idempotency-Key and the body's key differ; give one of them.")
    return fields | {"key": key}
