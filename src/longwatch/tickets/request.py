"""What a caller may ask for. Every door files tickets through ``submit``."""

import hashlib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from sqlalchemy import select

from longwatch.config.load import suggest
from longwatch.config.settings import Profile
from longwatch.errors import BadInput
from longwatch.remote.broker import TICKETS
from longwatch.runtime import Runtime
from longwatch.store import activity
from longwatch.store.tickets import Ticket

CLI, ORCHESTRATOR, INTAKE = "cli", "orchestrator", "intake"

BODY_LIMIT = 1 << 20
TITLE_LIMIT = 500
KEY_LIMIT = 200


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    title: str
    body: str = ""
    workdir: str | None = None
    profile: str = "worker"
    priority: int = Field(default=0, ge=-1_000_000, le=1_000_000)
    key: str | None = None

    @property
    def fingerprint(self) -> str:
        # Without defaults, so that a field added later leaves stored fingerprints true.
        given = self.model_dump_json(exclude_defaults=True)
        return hashlib.sha256(given.encode()).hexdigest()


def submit(
    runtime: Runtime, fields: dict[str, Any], *, caller: str, here: Path | None = None
) -> Ticket:
    """Store a ticket, or return the one that this caller stored under the same key."""
    request = _parse(fields)
    with runtime.board.write() as db:
        same_key = select(Ticket).filter_by(caller=caller, key=request.key)
        if request.key and (first := db.scalars(same_key).first()):
            if first.fingerprint != request.fingerprint:
                raise BadInput(
                    f"The key {request.key!r} belongs to ticket {first.id}, which asks for "
                    "something else; use a new key."
                )
            return first
        _check_profile(runtime, request.profile, caller)
        ticket = Ticket(
            **request.model_dump(exclude={"workdir"}),
            workdir=str(_folder(runtime, request.workdir, here or runtime.workdir, caller)),
            caller=caller,
            fingerprint=request.fingerprint,
        )
        db.add(ticket)
        db.flush()
        activity.record(db, "ticket.added", f"Ticket {ticket.id} added.", ticket=ticket.id)
    runtime.broker.wake("tickets.dispatch", TICKETS)
    return ticket


def check_may_change(runtime: Runtime, ticket: Ticket, caller: str) -> None:
    """Changing a ticket needs the rights that filing it would."""
    if caller != CLI:
        _check_profile(runtime, ticket.profile, caller)
        _folder(runtime, ticket.workdir, runtime.workdir, caller)


def check_key(key: object) -> None:
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= KEY_LIMIT):
        raise BadInput(f"A key must be text of 1 to {KEY_LIMIT} characters.")


def _parse(fields: dict[str, Any]) -> Request:
    given = {name: _encodable(value) for name, value in fields.items() if value is not None}
    try:
        request = Request(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise BadInput(
                f"A ticket has no {name}; {suggest(name, Request.model_fields)}"
            ) from None
        raise BadInput(f"A ticket's {name} is wrong: {problem['msg'].lower()}.") from None
    request.title = " ".join(request.title.split())
    if not request.title:
        raise BadInput("The title is empty; say in a few words what is to be done.")
    if len(request.title) > TITLE_LIMIT:
        raise BadInput(f"The title is over {TITLE_LIMIT} characters; put the detail in the body.")
    if len(request.body.encode()) > BODY_LIMIT:
        raise BadInput("The body is over the limit of 1 MB; put it in a file, and name the file.")
    check_key(request.key)
    return request


def _encodable(value: object) -> object:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _check_profile(runtime: Runtime, name: str, caller: str) -> None:
    profiles = {k: v for k, v in runtime.settings.profiles.items() if k != "orchestrator"}
    if name not in profiles:
        raise BadInput(f"There is no profile {name!r} for tickets; {suggest(name, profiles)}")
    modest = name == "worker" or (name == "readonly" and profiles[name] == Profile())
    if caller != CLI and not modest and not _within(profiles[name], profiles["worker"]):
        raise BadInput(
            f"The profile {name!r} may do more than `worker`, so only a person at the command "
            "line may name it; use `worker`."
        )


def _within(profile: Profile, worker: Profile) -> bool:
    """Whether a profile is surely no more powerful than the worker's."""
    return (
        profile.kind == worker.kind == "claude"
        and profile.permission_mode in (worker.permission_mode, "plan", "dontAsk", "manual")
        and set(profile.allow) <= set(worker.allow)
        and set(profile.deny) >= set(worker.deny)
        and (profile.settings, profile.args) == (worker.settings, worker.args)
    )


def _folder(runtime: Runtime, named: str | None, default: Path, caller: str) -> Path:
    try:
        folder = (default / Path(named or ".").expanduser()).resolve()
        exists = folder.is_dir()
    except (OSError, RuntimeError, ValueError):
        raise BadInput(f"{named!r} is not a usable path; name a folder.") from None
    roots = (runtime.workdir, *runtime.settings.tickets.roots)
    if caller != CLI and not any(folder.is_relative_to(root.resolve()) for root in roots):
        raise BadInput(
            f"{folder} is outside the folders open to {caller}; add it to tickets.roots."
        )
    if not exists:
        raise BadInput(f"The folder {folder} does not exist; create it, or name another.")
    return folder
