"""The report: its period, its cost, its length, and its schedule."""

import re
from datetime import timedelta

import pytest
from sqlalchemy import func, insert, select

from longwatch.access.callers import CLI
from longwatch.alerts import record
from longwatch.audit import retention
from longwatch.claude.scripted_model import report as reports
from longwatch.clock import utcnow
from longwatch.config import cron
from longwatch.overview import report, reporting, settling, wording
from longwatch.recall.memory import actions, facts, folder, projects
from longwatch.runs import pauses, spending
from longwatch.runs.outages import Outage
from longwatch.store.jobs import JobRun
from longwatch.store.pauses import Cause, Scope
from longwatch.store.schedule import Slot
from longwatch.store.spending import Charge
from longwatch.store.tickets import Ticket
from tests.support.endings import ended, sweep
from tests.support.rig import refusal, until
from tests.support.transcripts import Transcript


def spend(rig, cause, usd, **ago):
    with rig.runtime.board.write() as tx:
        spending.add(rig.runtime, tx, cause, 0, usd, at=utcnow() - timedelta(**ago))


def morning_comes(rig):
    """The timer was last set the day before yesterday, so one slot or more has passed."""
    reporting.send_if_due(rig.runtime)
    with rig.runtime.board.write() as tx:
        timer = tx.get_one(Slot, "report.timer")
        timer.fired_at = utcnow() - timedelta(days=2)
        timer.due_at = cron.next_after("0 7 * * *", timer.fired_at, rig.runtime.zone)
    for _ in range(2):
        reporting.send_if_due(rig.runtime)
    sweep(rig)


def test_reading_moves_no_mark_and_each_sent_report_begins_where_the_last_ended(
    runtime, pool, telegram
):
    ended(pool, "Early", "done")
    spend(pool, spending.TICKETS, 1.25, hours=23)
    spend(pool, spending.JOBS, 100, hours=25)
    for flags in ((), (), ("--send",)):
        first = pool.ask("report", *flags)
        assert ([t["title"] for t in first["done"]], first["cost_usd"]["total"]) == (
            ["Early"],
            1.25,
        )

    ended(pool, "Late", "done")
    pool.ask("report", "--send", "--since", "0.001s")  # which must not skip what came before it
    second = pool.ask("report")
    assert (second["since"], second["cost_usd"]["total"]) == (first["until"], 0)
    assert [ticket["title"] for ticket in second["done"]] == ["Late"]
    assert pool.ask("report", "--since", "2d")["cost_usd"]["jobs"] == 100
    assert len(report.of_the_night(runtime, caller=CLI)["done"]) == 2


def test_the_audit_merges_old_charges_and_no_cost_is_lost(runtime, pool):
    noon = utcnow().replace(hour=12)
    with runtime.board.write() as tx:
        for days in (2, 40, 50):
            for cause in (spending.TICKETS, spending.JOBS) * 3:
                spending.add(runtime, tx, cause, 0, days, at=noon - timedelta(days=days))

    def costs():
        return [pool.ask("report", "--since", age)["cost_usd"] for age in ("9d", "45d", "99d")]

    before = costs()
    assert [len(retention.prune(runtime)) for _ in range(2)] == [1, 0]
    assert (costs(), before[-1]["total"]) == (before, 552)
    with runtime.board.read() as db:
        assert db.scalar(select(func.count(Charge.id))) == 6 + 2 + 2


def test_a_glance_at_the_night_holds_the_latest_and_counts_the_rest(runtime, pool):
    for title in ("Old", "Older news", "Latest"):
        ended(pool, title, "done")
    view, left_out = report.at_a_glance(runtime, [], 1, caller=CLI)
    assert ([ticket["title"] for ticket in view["done"]], left_out) == (["Latest"], {"done": 2})


def test_a_wrong_time_and_nowhere_to_send_are_explained(pool):
    assert "is not a time" in refusal(pool.run("report", "--since", "yesterday"), 2)
    assert "in the future" in refusal(pool.run("report", "--since", "2999-01-01"), 2)
    assert "sets up Telegram" in refusal(pool.run("report", "--send"), 2)


def test_the_morning_report_goes_once_and_not_when_nothing_has_happened(pool, telegram):
    with pool.runtime.board.write() as tx:
        tx.add(JobRun(job="sync", state="done", definition={}, finished_at=utcnow()))
    morning_comes(pool)
    assert telegram.messages == []

    ended(pool, "Add the cart", "done", landed_commit="a", landed_at=utcnow(), target="main")
    morning_comes(pool)
    morning_comes(pool)
    [sent] = telegram.messages
    assert "Nothing needs you.\n\nLanded (1)\n- #1 Add the cart\n\nJobs (1)\n- sync: 1 done" in sent

    ended(pool, "More", "done")
    pool.configure(report={"schedule": ""})
    morning_comes(pool)
    assert len(telegram.messages) == 1


def test_incidents_say_whether_they_are_over_and_a_need_is_not_told_twice(pool):
    with pool.runtime.board.write() as tx:
        record.fault(tx, "a", "The site is down.")
        record.recovered(tx, "a", "it is up.")
        record.fault(tx, "b", "The disk is low.")
        for _ in range(3):
            record.event(tx, "c", "The orchestrator was killed.")
        outage = Outage(Cause.OUTAGE, "API Error: 529", scope=Scope.AGENTS)
        pauses.begin(pool.runtime, tx, outage, pauses.Candidate("worker", None, "here"))
        pauses.lift(tx, pauses.current(tx)[0], "a probe got through.")
    shown = pool.run("report").stdout
    assert shown.count("The disk is low.") == 1
    assert "Over, 3 times: The orchestrator was killed." in shown
    assert [line.split()[0] for line in shown.splitlines() if "down" in line] == ["Over"] * 2
    assert "ago, over: The site is down." in pool.run("alerts").stdout


def test_an_outage_is_not_over_while_another_model_is_still_down(pool):
    outage = Outage(Cause.OUTAGE, "API Error: 529", scope=Scope.MODEL)
    with pool.runtime.board.write() as tx:
        for model in ("opus", "sonnet"):
            pauses.begin(pool.runtime, tx, outage, pauses.Candidate("worker", model, "here"))
    for is_over in (False, True):
        with pool.runtime.board.write() as tx:
            pauses.lift(tx, pauses.current(tx)[0], "a probe got through.")
        [incident] = pool.ask("report")["incidents"]
        assert (bool(incident["ended_at"]), incident["count"]) == (is_over, 1)


def test_a_new_correction_is_reported_until_a_person_keeps_it(pool):
    today = actions.today()
    new = facts.Fact(facts.CORRECTION, "Never use npm.", facts.Grade.AUTO, added=today)
    old = facts.Fact(facts.CORRECTION, "Never use yarn.", facts.Grade.AUTO, added="2020-01-01")
    folder.edit(pool.runtime, pool.project, lambda memory: [memory.add(new), memory.add(old)])
    projects.enable(pool.runtime, pool.project)
    assert [one["id"] for one in pool.ask("report")["corrections"]] == [new.id]
    pool.ask("memory", "promote", new.id)
    assert pool.ask("report")["corrections"] == []


def test_a_correction_of_the_night_is_reported_east_of_greenwich(pool):
    pool.configure(timezone="Pacific/Kiritimati")
    Transcript(pool, day="2026-03-01").says("Never use npm.")  # at two on the next morning there
    pool.ask("index")
    found = pool.ask("report", "--since", "2026-03-02")["corrections"]
    assert [one["text"] for one in found] == ["Never use npm."]


def test_a_ticket_that_is_done_and_unlanded_lands_by_its_key(pool):
    pool.repository()
    pool.finished(pool.shell("touch a; git add a; git commit -qm 'Add a'", worktree=True))
    view = pool.ask("report")
    assert (view["needs_you"], view["landed"]) == ([], [])
    settling.settle(pool.runtime, view["to_land"][0]["key"], "land", caller=CLI)
    assert pool.finished(1)["landed"]
    view = pool.ask("report")
    assert (len(view["landed"]), view["done"], view["to_land"]) == (1, [], [])


def test_a_night_of_a_thousand_tickets_fits_one_screen(pool):
    now = utcnow()
    same = {"title": "word " * 40, "workdir": "/", "profile": "sh", "caller": "cli", "body": ""}
    same |= {"fingerprint": "", "finished_at": now, "target": "main", "landed_at": now}
    kinds = [
        {"state": "done", "landed_commit": "a"},
        {"state": "done", "worktree": True, "done_commit": "a"},
        {"state": "done"},
        {"state": "failed", "dismissed": True},
        {"state": "blocked"},
    ]
    with pool.runtime.board.write() as tx:
        tx.execute(insert(Ticket), [same | kind for kind in kinds for _ in range(200)])
        for n in range(50):
            tx.add(JobRun(job=f"job-{n}", state="failed", definition={}, finished_at=now))
            record.event(tx, str(n), f"Incident {n}.")
    spend(pool, spending.TICKETS, 1234.5, seconds=1)
    text = wording.report(pool.runtime, report.build(pool.runtime, caller=CLI))
    assert len(text.splitlines()) <= 30
    assert max(map(len, text.splitlines())) <= 62
    assert (text.count("(200)"), text.count("(50)")) == (5, 2)
    assert text.endswith("Cost: $1,234.50 (tickets $1,234.50)")
    assert len(pool.run("report").stdout.splitlines()) <= 50
    assert len(pool.run("status").stdout.splitlines()) <= 60


def test_the_cost_is_that_of_every_run_and_of_the_orchestrators_turns(rig, model, telegram):
    model.works("Break", reports("It is mended."))
    model.works("audit", reports("All is well."))
    rig.configure(tickets={"max_attempts": 2, "retry_delay": 0})
    rig.runtime.jobs_dir.mkdir(exist_ok=True)
    (rig.runtime.jobs_dir / "audit.md").write_text("---\nschedule: '0 0 29 2 *'\n---\nLook.\n")
    rig.up()
    rig.add("Break", verify="false")
    rig.ask("job", "run", "audit", "--wait")
    until(lambda: telegram.saying("Ticket 1 has failed"))  # well before ten minutes
    assert model.heard("Ticket 1 (Break) is failed")

    def by_the_status_line():
        """What Claude Code itself says that the session has cost."""
        costs = re.findall(
            r'"(?:total_)?cost(?:_usd)?": ?([\d.e-]+)', (rig.paths.live / "hooks.jsonl").read_text()
        )
        return max(map(float, costs), default=0)

    def once_they_agree():
        cost, said = rig.ask("report")["cost_usd"], by_the_status_line()
        return said and cost["orchestrator"] == pytest.approx(said, abs=1e-6) and (cost, said)

    (cost, of_turns), runs = until(once_they_agree), rig.runs()
    assert len(runs) == 3
    assert all(run.cost_usd for run in runs)
    of_runs = sum(run.cost_usd for run in runs)
    assert cost["tickets"] + cost["jobs"] == pytest.approx(of_runs, abs=1e-6)
    assert cost["total"] == pytest.approx(of_runs + of_turns, abs=2e-6)
