"""A request for a ticket, as every door gives it."""

import hashlib
import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError

from longwatch.config.load import in_words, main_problem, suggest
from longwatch.config.settings import LandMode
from longwatch.config.text import encodable
from longwatch.config.units import no_switch, parse_duration
from longwatch.errors import BadInput, TooLarge
from longwatch.store.base import storable
from longwatch.tickets import json_values

BODY_LIMIT = 1 << 20
TITLE_LIMIT = 500
KEY_LIMIT = 200


def _model_name(value: object) -> object:
    """It becomes a program's argument, so it must not look like an option."""
    if not (isinstance(value, str) and re.fullmatch(r"\w[!-~]{0,299}", value, re.ASCII)):
        raise ValueError('must be a name such as "opus"')
    return value


def _seconds(value: object) -> float:
    return parse_duration(value).total_seconds()


ModelName = Annotated[str, BeforeValidator(_model_name)]
Budget = Annotated[float, Field(ge=0.01, le=1_000_000), BeforeValidator(no_switch)]
Seconds = Annotated[
    float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)
]


class TicketRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, frozen=True, defer_build=True
    )

    title: str
    body: str = ""
    workdir: str | None = None
    profile: str | None = None
    model: ModelName | None = None
    budget_usd: Budget | None = None
    timeout: Seconds | None = None
    priority: int = Field(default=0, ge=-1_000_000, le=1_000_000)
    after: list[StrictInt | str] = Field(default=[], max_length=1000)  # ids, or keys
    verify: str | None = Field(default=None, max_length=10_000)
    worktree: bool | None = None
    setup: str | None = Field(default=None, max_length=10_000)
    key: str | None = None
    backlog: bool = False
    untrusted: bool = False  # implies the backlog
    project: str | None = None
    notify: str | None = None
    land: LandMode | None = None
    target: str | None = Field(default=None, min_length=1, max_length=255)
    review: bool | None = None
    metadata: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = Field(default=None, alias="schema")  # pydantic's own

    @property
    def fingerprint(self) -> str:
        # Without defaults, so that a field added later leaves stored fingerprints true.
        given = self.model_dump_json(exclude_defaults=True, exclude={"metadata", "output_schema"})
        if (objects := [self.metadata, self.output_schema]) != [None, None]:
            given += json.dumps(objects, sort_keys=True)  # a repeat may have another order
        return hashlib.sha256(given.encode()).hexdigest()


# Each field's name as callers write it, and as the class has it.
FIELDS = {field.alias or name: name for name, field in TicketRequest.model_fields.items()}


def parse(fields: dict[str, Any]) -> TicketRequest:
    given: dict[str, Any] = {
        storable(name)[:100]: _encodable(value)
        for name, value in fields.items()
        if value is not None
    }
    if isinstance(given.get("after"), int | str):
        given["after"] = [given["after"]]
    if isinstance(title := given.get("title"), str):
        given["title"] = " ".join(title.split())
    for name in {"metadata", "schema"} & given.keys():
        given[name] = _json_object(given[name], name)
    # Before pydantic, which would build an error for each of a million.
    if (unknown := next((name for name in given if name not in FIELDS), None)) is not None:
        raise BadInput(f"A ticket has no {unknown}; {suggest(unknown, FIELDS)}")
    try:
        request = TicketRequest(**given)
    except ValidationError as error:
        problem = main_problem(error)
        name = str(problem["loc"][0])
        raise BadInput(f"A ticket's {name} {in_words(problem, name)[-300:]}.") from None
    if not request.title:
        raise BadInput("The title is empty; say in a few words what is to be done.")
    if len(request.title) > TITLE_LIMIT:
        raise BadInput(f"The title is over {TITLE_LIMIT} characters; put the detail in the body.")
    if len(request.body.encode()) > BODY_LIMIT:
        raise TooLarge("The body is over the limit of 1 MB; put it in a file, and name the file.")
    check_key(request.key)
    return request


def parse_edit(fields: dict[str, Any]) -> TicketRequest:
    """Only the fields that are named count. Those that are None have their defaults."""
    if not fields:
        raise BadInput("Nothing is to change; give a field, such as the title.")
    if "untrusted" in fields:
        raise BadInput(
            "A ticket is marked untrusted only when it is filed; releasing it ends that."
        )
    # So that a wrong name is refused even when it is only cleared.
    unknown = dict.fromkeys(fields.keys() - FIELDS.keys(), "")
    return parse(fields | unknown | {"title": fields.get("title", "unchanged") or ""})


def check_key(key: object) -> None:
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= KEY_LIMIT):
        raise BadInput(f"A key must be text of 1 to {KEY_LIMIT} characters.")
    if isinstance(key, str) and key != storable(key):  # its repeat would not be known
        raise BadInput("A key must be plain text; leave out the NUL.")


def _json_object(value: object, name: str) -> object:
    if not isinstance(value, dict):
        raise BadInput(f"A ticket's {name} must be a JSON object, written between braces.")
    text = json_values.checked(value, f"The {name}")
    if name == "schema":
        from longwatch.tickets import schemas  # its library is slow to load, and few need it

        schemas.check(text)
    return json.loads(text)


def _encodable(value: object) -> object:
    if isinstance(value, list):
        return [_encodable(one) if isinstance(one, str) else one for one in value]
    return encodable(value) if isinstance(value, str) else value
