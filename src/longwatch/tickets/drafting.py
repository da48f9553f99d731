"""Fills a request in from its project and profile, and checks the caller's rights and the disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longwatch.access import powers
from longwatch.access.callers import Caller, Right
from longwatch.clock import spoken
from longwatch.config.load import suggest
from longwatch.config.settings import TELEGRAM, Project
from longwatch.errors import BadInput, Forbidden
from longwatch.host.git import repository_of
from longwatch.runtime import Runtime
from longwatch.store.tickets import Land, Ticket, TicketState
from longwatch.tickets import presets, targets
from longwatch.tickets.request import FIELDS, TicketRequest

DECIDE_THE_SETTING = {
    *("workdir", "profile", "verify", "worktree", "setup", "project", "land", "target", "review")
}
_NOT_AS_GIVEN = {*DECIDE_THE_SETTING, "after", "backlog"}


@dataclass(frozen=True)
class Setting:
    """Where and how a ticket runs. Many requests share one, and working it out touches the disk."""

    project: str | None
    workdir: str
    profile: str
    verify: str | None
    verify_is_own: bool
    worktree: bool
    setup: str | None
    copy: list[str]
    protect: list[str]
    review: bool
    land: Land
    target: str | None
    edits: str | None
    privileged: bool


def own_columns(request: TicketRequest, only: Iterable[str] = FIELDS) -> dict[str, Any]:
    """The fields that are stored as they are given."""
    names = (FIELDS[name] for name in only if name not in _NOT_AS_GIVEN)
    return {"meta" if name == "metadata" else name: getattr(request, name) for name in names}


class Drafter:
    """Turns one caller's requests into tickets that are ready to be stored."""

    def __init__(self, runtime: Runtime, caller: Caller, here: Path | None) -> None:
        self._runtime, self._caller, self._here = runtime, caller, here
        self._known: dict[tuple[object, ...], Setting] = {}

    def draft(self, request: TicketRequest) -> Ticket:
        shared = tuple(getattr(request, name) for name in DECIDE_THE_SETTING)
        if shared not in self._known:
            self._known[shared] = self.setting(request)
        self.check(request, self._known[shared].profile)
        is_held = request.backlog or request.untrusted
        return Ticket(
            **own_columns(request),
            **vars(self._known[shared]),
            state=TicketState.BACKLOG if is_held else TicketState.QUEUED,
            caller=self._caller.name,
            fingerprint=request.fingerprint,
        )

    def setting(self, request: TicketRequest, asked: TicketRequest | None = None) -> Setting:
        """``asked`` is the part for which the caller needs the rights, if that is not all of it."""
        project_name, project, folder = self._place(request)
        profile_name = request.profile or project.profile or "worker"
        profiles = {k: v for k, v in self._runtime.settings.profiles.items() if k != "orchestrator"}
        if not (profile := profiles.get(profile_name)):
            hint = self._if_unapplied("profiles", profile_name) or suggest(profile_name, profiles)
            raise BadInput(f"There is no profile {profile_name!r} for tickets; {hint}")
        is_privileged = self._check_powers(asked or request, project, folder, profile_name)
        if not folder.is_dir():
            raise BadInput(f"The folder {folder} does not exist; create it, or name another.")

        land, worktree = _land_and_worktree(request, project)
        if profile.read_only and request.land not in (None, "none"):
            raise BadInput(f"The profile {profile_name!r} only reads, so it has nothing to land.")
        git = self._runtime.git(folder)
        if worktree and not git.head():
            what = "A worktree" if land is Land.NONE else "Landing"
            raise BadInput(f"{what} needs a git repository with a commit, and {folder} is in none.")
        if request.setup and not worktree:
            raise BadInput("A set-up command prepares a new worktree; ask for a worktree too.")
        in_place = None if worktree or profile.read_only else repository_of(folder)
        projects_check = presets.from_folder(project.verify, project, folder)
        return Setting(
            project=project_name,
            workdir=str(folder),
            profile=profile_name,
            verify=request.verify or projects_check or profile.verify,
            verify_is_own=request.verify not in (None, "", projects_check),
            worktree=worktree,
            setup=request.setup or presets.from_folder(project.setup, project, folder),
            copy=project.copy_files,
            protect=project.protect,
            review=project.review if request.review is None else request.review,
            land=land,
            target=targets.checked(git, land, request.target or project.target)
            if worktree
            else None,
            edits=str(in_place) if in_place else None,
            privileged=is_privileged,
        )

    def resolve(self, named: str, base: Path | None) -> Path:
        return _resolve(named, base or self._here or self._runtime.workdir)

    def _place(self, request: TicketRequest) -> tuple[str | None, Project, Path]:
        settings, name = self._runtime.settings, request.project
        if name is not None and name not in (projects := settings.projects):
            hint = suggest(name, projects) if projects else f"add [projects.{name}] to config.toml."
            hint = self._if_unapplied("projects", name) or hint
            raise BadInput(f"There is no project {name!r}; {hint}")
        named = settings.projects[name].workdir if name else None
        folder = _resolve(request.workdir, named or self._here or self._runtime.workdir)
        if self._here and not (named or request.workdir) and Path.home().resolve() == folder:
            folder = presets.in_place_of_home(settings, folder, may_choose=not name)
        # One that only reads has no use for a worktree or a check, and should see the checkout.
        if not name and not settings.profile(request.profile or "worker").read_only:
            name = presets.default_for(settings, folder)
        return name, settings.projects[name] if name else Project(), folder

    def _check_powers(
        self, request: TicketRequest, project: Project, folder: Path, profile: str
    ) -> bool:
        """Says whether it has any that only a person could give it."""
        # A project's powers are for its own folder, and its folder is open only on its own terms.
        inside = folder.is_relative_to((project.workdir or folder).resolve())
        lands = project.land != "none"
        keeps_profile = request.profile in (None, project.profile)
        on_its_terms = keeps_profile and request.worktree in (None, project.worktree or lands)
        borrows_commands = not inside and (project.verify or project.setup)
        beyond = powers.beyond(
            self._runtime,
            folder=None if project.workdir and inside and on_its_terms else folder,
            profile=None if inside and profile == project.profile else profile,
            runs_code=bool(request.verify or request.setup or borrows_commands),
        )
        if beyond and not self._caller.may(Right.ADMINISTER):
            raise Forbidden(beyond)
        is_guarded = lands or project.review or project.protect
        for_a_person = {
            "say how a ticket lands, other than by its project": request.land is not None,
            "choose the branch that a ticket lands on": lands and request.target,
            "land outside the project's own folder": lands and not inside,
            "leave out the project's review": project.review and request.review is False,
            "leave out the project's worktree": is_guarded
            and (project.worktree or lands)
            and request.worktree is False,
        }
        asked = [doing for doing, is_asked in for_a_person.items() if is_asked]
        for doing in asked:
            self._caller.require(Right.APPROVE, doing)
        return bool(beyond or asked)

    def check(self, request: TicketRequest, profile: str) -> None:
        """What is a ticket's own, and no part of its setting."""
        settings = self._runtime.settings
        self._check_notify(request.notify)
        if request.model and settings.profile(profile).kind != "claude":
            raise BadInput(f"The profile {profile!r} runs a command, so it takes no model.")
        budget, timeout = settings.tickets.budget_usd, settings.tickets.timeout
        if budget and request.budget_usd and request.budget_usd > budget:
            doing = f"give a ticket more than tickets.budget_usd (${budget:.2f})"
            self._caller.require(Right.APPROVE, doing)
        if request.timeout and request.timeout > timeout.total_seconds():
            doing = f"give a ticket longer than tickets.timeout ({spoken(timeout)})"
            self._caller.require(Right.APPROVE, doing)

    def _check_notify(self, name: str | None) -> None:
        if name == TELEGRAM and not self._runtime.telegram:
            raise BadInput("Telegram is not set up; run `longwatch init`.")
        if name not in (None, *(known := (TELEGRAM, *self._runtime.settings.notify))):
            hint = self._if_unapplied("notify", str(name)) or suggest(str(name), known)
            raise BadInput(f"There is no notify target {name!r}; {hint}")

    def _if_unapplied(self, section: str, name: str) -> str | None:
        """The end of a sentence about a name that only the file has."""
        if any(change.path == (section, name) for change in self._runtime.unapplied().changes):
            return "it is new in config.toml, and waits for `longwatch reload`."
        return None


def of_a_finding(runtime: Runtime, folder: Path) -> dict[str, object]:
    """Its default project's settings. Nobody is there to be refused, so what is amiss comes out
    when it runs."""
    settings, folder = runtime.settings, folder.resolve()
    name, repository = presets.default_for(settings, folder), repository_of(folder)
    project = settings.projects[name] if name else Project()
    profile, worktree = project.profile or "worker", project.worktree or project.land != "none"
    target = project.target or (runtime.git(folder).branch() if worktree and repository else None)
    verify = presets.from_folder(project.verify, project, folder)
    return {
        "project": name,
        "profile": profile,
        "verify": verify or settings.profiles[profile].verify,
        "worktree": worktree,
        "setup": presets.from_folder(project.setup, project, folder),
        "copy": project.copy_files,
        "protect": project.protect,
        "review": project.review,
        "land": Land(project.land) if target else Land.NONE,
        "target": target,
        "edits": str(repository) if repository and not worktree else None,
    }


def _land_and_worktree(request: TicketRequest, project: Project) -> tuple[Land, bool]:
    needs_one = request.land not in (None, "none") or request.target is not None
    if request.worktree is False:
        if needs_one:
            raise BadInput("A ticket that lands, or has a target, needs a worktree; allow it one.")
        return Land.NONE, False
    has_one = request.worktree or project.worktree or project.land != "none"
    return Land(request.land or project.land), bool(has_one or needs_one)


def _resolve(named: str | None, default: Path) -> Path:
    try:
        folder = (default / Path(named or ".").expanduser()).resolve()
        folder.is_dir()  # which raises for a name that is too long
        return folder
    except (OSError, RuntimeError, ValueError):
        raise BadInput(f"{str(named)[:100]!r} is not a usable path; name a folder.") from None
