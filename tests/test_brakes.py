"""Agents cannot spend without end, and a free slot is used."""

import re
import signal
from datetime import timedelta

import pytest

from longwatch.access.callers import CLI, INTAKE, ORCHESTRATOR, USERS_MCP
from longwatch.claude.scripted_model import Reply, call, report
from longwatch.clock import utcnow
from longwatch.errors import Forbidden, LongwatchError
from longwatch.orchestrator.inbox import messages
from longwatch.runs import spending
from longwatch.store.runs import Run
from longwatch.store.spending import Spending
from longwatch.tickets import filing, resuming
from tests.support.rig import until
from tests.support.runs import start_runs

PER_REQUEST = 0.0042  # dollars, at which the CLI prices one of the scripted model's replies


@pytest.fixture
def hopeless(pool):
    """An installation in which every ticket fails."""
    pool.configure(profiles={"worker": {"kind": "command", "command": ["false"]}})
    return pool


@pytest.fixture
def _at_noon(pool):
    """So that no day's spending ends during the test."""
    pool.configure(timezone=f"Etc/GMT{utcnow().hour - 12:+d}")


def tool(name, **arguments):
    return call(f"mcp__longwatch__ticket_{name}", **arguments)


def test_an_orchestrator_that_never_gives_up_is_stopped_with_one_alert(hopeless, model):
    def never_gives_up(request):
        failed = re.findall(r"Ticket (\d+) \(.*\) is failed", request.latest)
        if failed:
            return tool("retry", id=int(failed[-1]))
        if "now only a person can" in request.latest:
            return tool("create", title=f"Try it another way, {len(model.requests)}")
        return None

    rig = hopeless
    rig.configure(orchestrator={"enabled": True}, web={"enabled": True}, recall={"tools": True})
    model.scripts.append(never_gives_up)
    rig.up().add("Make the tests pass")
    until(lambda: rig.status()["paused"], 120)
    rig.until_state("idle")

    assert [pause["reason"] for pause in rig.status()["paused"]] == ["loop"]
    assert 8 < len(rig.runs()) <= 15
    assert rig.status()["tickets"]["queued"] + rig.status()["tickets"]["running"] == 0
    [alert] = rig.alerts()
    assert alert["title"].startswith("The orchestrator is paused")
    assert rig.finished(rig.shell("true"))["state"] == "done"  # other work goes on

    model.scripts.clear()
    rig.answer_to("Leave it; I will look.")
    assert (rig.status()["paused"], rig.status()["alerts"]) == ([], [])


def test_one_that_files_each_failure_again_is_stopped_too(hopeless, fake):
    def is_paused_at_the_next_failure():
        turns = len(fake.prompts)
        hopeless.drain()
        fake.until(lambda: len(fake.prompts) > turns or hopeless.alerts())
        return hopeless.status()["paused"]

    fake.configure(orchestrator={"enabled": True})
    hopeless.add("Make the tests pass")
    while not is_paused_at_the_next_failure():
        assert len(hopeless.runs()) < 15
        filing.submit(hopeless.runtime, {"title": "Another way"}, caller=ORCHESTRATOR)
    assert 8 < len(hopeless.runs()) <= 15
    [alert] = hopeless.alerts()
    assert alert["title"].startswith("The orchestrator is paused")


def test_one_that_goes_round_within_a_single_turn_is_stopped_too(hopeless):
    def file():
        filing.submit(hopeless.runtime, {"title": "Again"}, caller=ORCHESTRATOR)
        hopeless.drain()

    hopeless.configure(projects={"look": {"profile": "sh"}})
    for _ in range(8):
        file()
        filing.submit(hopeless.runtime, {"title": "Look", "project": "look"}, caller=ORCHESTRATOR)
        hopeless.drain()
    file()
    with pytest.raises(LongwatchError, match="You are paused"):
        file()
    assert sum(run.outcome == "failed" for run in hopeless.runs()) <= 15
    hopeless.ask("resume")
    file()


def test_only_a_person_renews_attempts(hopeless):
    def runs_after_a_retry_by(caller):
        resuming.retry(hopeless.runtime, 1, caller=caller)
        return len(hopeless.finished(1)["runs"])

    hopeless.finished(hopeless.add("Fail"))
    assert [runs_after_a_retry_by(caller) for caller in (ORCHESTRATOR, USERS_MCP)] == [4, 5]
    with pytest.raises(Forbidden, match="only a person"):
        resuming.answer(hopeless.runtime, 1, "Try harder.", caller=ORCHESTRATOR)
    assert [runs_after_a_retry_by(caller) for caller in (CLI, ORCHESTRATOR)] == [8, 9]


def test_only_a_person_renews_a_budget(pool, model):
    pool.configure(tickets={"budget_usd": 0.01})
    model.works(
        "Dear", Reply(calls=[("Bash", {"command": "true"})], tokens=100_000), report("Done.")
    )
    assert pool.finished(pool.add("Dear"))["reason_code"] == "budget"
    with pytest.raises(Forbidden, match="budget"):
        resuming.retry(pool.runtime, 1, caller=ORCHESTRATOR)
    pool.ask("ticket", "retry", 1)
    assert pool.finished(1)["state"] == "done"


@pytest.mark.usefixtures("_at_noon")
def test_the_daily_budget_counts_the_orchestrator_and_then_only_a_person_starts_a_turn(pool, model):
    def cost():
        return pool.status()["today"]["cost_usd"]

    def is_exact():
        return cost() == pytest.approx(PER_REQUEST * len(model.requests))

    pool.configure(orchestrator={"enabled": True}, agent={"daily_budget_usd": 0.3})
    pool.up().answer_to("hello")
    until(is_exact)
    pool.until_state("idle", other_than=pool.kill("orchestrator", signal.SIGTERM))
    pool.answer_to("hello again")
    until(is_exact)  # a resumed conversation's total is not counted again

    model.when("read it all", Reply("Read.", tokens=100_000))
    pool.answer_to("read it all")
    until(lambda: cost() > 0.3)
    with pool.runtime.board.write() as tx:
        held = messages.submit(tx, "from a service", caller=INTAKE).id
    ticket = pool.add("Work")
    assert pool.answer_to("from me")
    assert pool.message(held).state == "pending"
    assert "budget of $0.30 is spent" in pool.ticket(ticket)["waiting"]
    assert [alert["title"] for alert in until(pool.alerts) if "budget" in alert["title"]] == [
        "Work is waiting: today's budget of $0.30 is spent."
    ]


@pytest.mark.usefixtures("_at_noon")
def test_a_run_that_spends_the_rest_of_yesterdays_budget_goes_on(pool, model):
    pool.configure(tickets={"daily_budget_usd": 5})
    model.works(
        "Dear", Reply(calls=[("Bash", {"command": "true"})], tokens=100_000), report("Done.")
    )
    with pool.runtime.board.write() as db:
        spending.add(pool.runtime, db, spending.TICKETS, 0, 4.98)
    ticket = pool.add("Dear")
    start_runs(pool)
    with pool.runtime.board.write() as db:  # midnight passes
        db.query(Run).one().started_at -= timedelta(days=1)
        db.query(Spending).one().day -= timedelta(days=1)
    runs = pool.finished(ticket)["runs"]
    assert [(run["outcome"], run["reason_code"]) for run in runs] == [
        ("called_off", "daily_budget"),
        ("done", None),
    ]


@pytest.mark.usefixtures("_at_noon")
def test_the_tickets_daily_budget_leaves_the_orchestrator_out(pool):
    pool.configure(tickets={"daily_budget_usd": 1})
    with pool.runtime.board.write() as db:
        spending.add(pool.runtime, db, spending.ORCHESTRATOR, 0, 5)
        assert spending.left_today(pool.runtime, db) == 1


@pytest.mark.parametrize("repository_is_made", ["first", "later"])
def test_a_free_slot_is_used_however_many_wait_ahead(runtime, pool, repository_is_made):
    if repository_is_made == "first":
        pool.repository()
    for _ in range(41):
        pool.shell("sleep 600")
    if repository_is_made == "later":
        pool.repository()
    (elsewhere := pool.root / "elsewhere").mkdir()
    ready = pool.shell("true", workdir=str(elsewhere))
    pool.drain(but=1)
    assert pool.ticket(ready)["state"] == "done"
