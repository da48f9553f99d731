"""memory, and its subcommands."""

import getpass
from pathlib import Path
from typing import Annotated, cast

import typer

from longwatch import runtime
from longwatch.access.callers import Right
from longwatch.cli import inputs, output, progress
from longwatch.cli.inputs import Timeout
from longwatch.cli.output import AsJson
from longwatch.config.load import suggest
from longwatch.errors import BadInput, LongwatchError
from longwatch.host.stack import Stack
from longwatch.recall import indexing
from longwatch.recall.finding import Finder
from longwatch.recall.memory import actions, facts, layout, projects
from longwatch.recall.memory.facts import Fact, Grade
from longwatch.recall.memory.folder import Memory
from longwatch.recall.views import DistilledView

commands = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="A project's facts, each with its source.")
commands.add_typer(group, name="memory")

Project = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="A folder or a project's name; this one by default."),
]
FactId = Annotated[str, typer.Argument(metavar="ID")]


@group.command()
def init(project: Project = None, as_json: AsJson = False) -> None:
    """Give a project a memory, and fill it from its sessions so far."""
    place = _opted_in(project)
    layout.create(place)  # the orchestrator's has none before its first fact
    count = len(Memory(place).facts)
    if as_json:
        output.emit({"path": str(layout.in_use(place)), "facts": count})
    else:
        output.say(f"The memory is in {layout.in_use(place)}. Facts so far: {count}.")


@group.command()
def off(project: Project = None, as_json: AsJson = False) -> None:
    """End a project's memory: nothing more is learnt, told to agents or put back."""
    projects.disable(runtime.current(), place := _place(project))
    if as_json:
        output.emit({"project": str(place), "path": str(layout.in_use(place))})
    else:
        output.say(
            f"The memory of {place} is off. Its pages stay in {layout.in_use(place)} until you "
            "delete them; `longwatch memory init` takes them up again."
        )


@group.command(context_settings=output.TAKES_ANY_TEXT)
def add(
    text: Annotated[str, typer.Argument(help='One sentence, or "-" for standard input.')],
    kind: Annotated[str, typer.Option(help="note, decision, correction, done or todo.")] = "note",
    replaces: Annotated[str | None, typer.Option(metavar="ID", help="An outdated fact.")] = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Write a curated fact."""
    current, by = runtime.current(), _person()
    text = inputs.read("-", limit=4 * facts.TEXT_LIMIT) if text == "-" else text
    fact, place = actions.write(kind, text, by=by), _place(project)
    fact = actions.add(current, place, fact, replaces=replaces)
    _report(fact, f"is kept in {layout.in_use(place)}", as_json)


@group.command("list")
def list_facts(
    grade: Annotated[Grade | None, typer.Option(help="Only these.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only these, such as correction.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Superseded ones too.")] = False,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """List a project's facts."""
    if kind and kind not in facts.PAGES:
        raise BadInput(f"There is no kind {kind!r}; {suggest(kind, facts.PAGES)}")
    place = _place(project)
    progress.catch_up()
    is_on = place in projects.enabled(runtime.current())
    known = [] if projects.is_off(runtime.current(), place) else Memory(place).facts
    found = [
        fact
        for fact in sorted(known, key=lambda f: -list(facts.PAGES).index(f.kind))
        if grade in (None, fact.grade) and kind in (None, fact.kind)
        if everything or not fact.replaced_by
    ]
    if as_json:
        output.emit([fact.as_json() for fact in found])
    elif found:
        rows = [(f.id, f.grade, _kind(f), _source(f), f.text) for f in found]
        output.table(("ID", "GRADE", "KIND", "SOURCE", "FACT"), rows)
    elif is_on:
        output.say(f"The memory of {place} has no such facts yet.")
    else:
        output.say(f"{place} has no memory; `longwatch memory init` gives it one.")


@group.command()
def distill(project: Project = None, timeout: Timeout = None, as_json: AsJson = False) -> None:
    """Have a model propose facts from the new events, and keep those that its quotes bear out."""
    from longwatch.oneshots import distill as passes

    current, patience = runtime.current(), inputs.seconds(timeout)
    place = _opted_in(project)
    if Stack.running(current.paths):
        outcome = _when_closed(passes.ask(current, place), patience)
    else:
        outcome = passes.here_and_now(current, place)
    more = " Older events remain; run it again for those." if outcome["more"] else ""
    if as_json:
        output.emit(outcome)
    else:
        output.say(passes.in_words(outcome) + more)


@group.command()
def promote(fact_id: FactId, project: Project = None, as_json: AsJson = False) -> None:
    """Vouch for a fact, which makes it curated."""
    fact = actions.review(runtime.current(), _place(project), fact_id, by=_person(), promote=True)
    _report(fact, "is curated", as_json)


@group.command()
def review(fact_id: FactId, project: Project = None, as_json: AsJson = False) -> None:
    """Note that a fact still holds today."""
    fact = actions.review(runtime.current(), _place(project), fact_id, by=_person(), promote=False)
    _report(fact, "is reviewed", as_json)


@group.command()
def forget(fact_id: FactId, project: Project = None, as_json: AsJson = False) -> None:
    """Remove a fact, and do not learn it again."""
    _report(actions.forget(runtime.current(), _place(project), fact_id), "is forgotten", as_json)


@group.command()
def verify(project: Project = None, as_json: AsJson = False) -> None:
    """Check every citation. Exits 1 if one does not hold."""
    place = _place(project)
    progress.catch_up()
    with indexing.sessions(runtime.current()).read() as db:
        found = actions.verify(db, Memory(place))
    if as_json:
        output.emit(found)
    else:
        for one in found["broken"]:
            output.say(f"Fact {one['id']}: {one['problem']}. {one['text'][:100]}", colour="red")
        counts = (found["facts"], found["citations"], len(found["broken"]))
        output.say("Facts: {}. Citations checked: {}. Broken: {}.".format(*counts))
    raise typer.Exit(bool(found["broken"]))


def _place(project: str | None) -> Path:
    place = Finder(runtime.current(), inputs.caller()).project(project)
    projects.enabled(runtime.current())  # which puts back what git has taken
    return place


def _opted_in(project: str | None) -> Path:
    current, place = runtime.current(), _place(project)
    if place not in projects.enabled(current):
        inputs.caller().require(Right.CURATE, "give a project a memory")
        projects.enable(current, place)
    progress.complain(progress.shown(lambda shown: indexing.run(current, shown)))
    return place


def _person() -> str:
    try:
        return getpass.getuser().replace(",", " ")
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"


def _when_closed(oneshot_id: int, patience: float) -> DistilledView:
    from longwatch.cli.pauses import warn_if_paused
    from longwatch.store.oneshots import OneShot

    def if_closed() -> OneShot | None:
        with runtime.current().board.read() as db:
            oneshot = db.get_one(OneShot, oneshot_id)
        return oneshot if oneshot.closed_at else None

    warn_if_paused()
    oneshot = inputs.wait(if_closed, patience, "The pass")
    if oneshot.failure:
        raise LongwatchError(f"Nothing was distilled. {oneshot.failure}")
    return cast(DistilledView, oneshot.answer)


def _kind(fact: Fact) -> str:
    if not fact.is_passing:
        return fact.kind
    return f"{fact.kind} ({'for a day' if fact.is_standing else 'lapsed'})"


def _source(fact: Fact) -> str:
    if fact.replaced_by:
        return f"replaced by {fact.replaced_by}"
    return fact.sources[0].short if fact.sources else fact.by or "by hand"


def _report(fact: Fact, what: str, as_json: bool) -> None:
    if as_json:
        output.emit(fact.as_json())
    else:
        output.say(f"Fact {fact.id} {what}: {fact.text}")
