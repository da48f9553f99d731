"""The hosts that a person has opened to a project's agents."""

from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from longwatch.access.callers import Caller, Right
from longwatch.config.settings import host_name
from longwatch.errors import BadInput, NotFound
from longwatch.host.git import project_of
from longwatch.store.sandbox import KeptHost


def listed(db: Session) -> list[KeptHost]:
    return list(db.scalars(select(KeptHost).order_by(KeptHost.project, KeptHost.name)))


def keep(db: Session, name: str, project: Path, *, caller: Caller) -> KeptHost:
    caller.require(Right.APPROVE, "change the hosts that agents reach")
    if not project.is_dir():
        raise BadInput(f"The folder {project} does not exist; name the project's.")
    try:
        name = host_name(name)
    except ValueError as error:
        raise BadInput(f"The command {error}.") from None
    return db.merge(KeptHost(project=str(project_of(project)), name=name))


def forget(db: Session, name: str, project: Path | None, *, caller: Caller) -> list[KeptHost]:
    caller.require(Right.APPROVE, "change the hosts that agents reach")
    named = [host for host in listed(db) if host.name == name.strip().lower()]
    if not (found := [h for h in named if not project or h.project == str(project_of(project))]):
        raise NotFound(f"The host {name!r} is not kept; `longwatch sandbox hosts` lists them.")
    for host in found:
        db.delete(host)
    return found
