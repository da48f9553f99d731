"""Finding tickets: by words, project and age, on both databases."""

from datetime import timedelta

import pytest
from alembic import command
from sqlalchemy import event, insert, text, update

from longwatch.access.callers import CLI, INTAKE
from longwatch.clock import utcnow
from longwatch.store import migrations, tables
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import filing, search, word_search
from tests.support.endings import end
from tests.support.rig import refusal
from tests.support.site import client
from tests.support.tools import use

pytestmark = pytest.mark.rules


def found(rig, words=None, caller=CLI, limit=None, after=None, **filters):
    with rig.runtime.board.read() as db:
        wanted = search.TicketFilter.of(rig.runtime, db, search=words, **filters)
        return [ticket.id for ticket in search.find(db, wanted, limit, after, caller=caller)]


def fill(rig, count, **values):
    row = {"workdir": "/", "profile": "worker", "caller": "cli", "fingerprint": "", "body": ""}
    with rig.runtime.board.write() as tx:
        tx.execute(insert(Ticket), [row | {"title": f"Chore c{n}"} | values for n in range(count)])


def test_words_are_found_as_people_type_them_and_stay_text(runtime, pool):
    pool.add("Fix the invoices' rounding", "See billing/tax_rate.py and getUserName().")
    pool.add("Café menu in C++", "日本語のメニューを直す. Straße", key="GH-4711")
    pool.add("Drop NEAR or NOT: 100% of it", "x" * 900_000)
    expected = {
        "INVOICE round": [1],
        "rounding fix": [1],
        "invoices menu": [],
        "tax_rate.py": [1],
        "username": [],
        "user": [1],
        "cafe": [2],
        "CAFE\u0301 strasse": [2],
        "c++": [2],
        "c#": [],
        "メニュー": [2],
        "gh-4711": [2],
        "471": [],
        "#1": [1],
        "9" * 30: [],
        "x" * 100: [3],
        " ": [1, 2, 3],
        **{
            words: [3]
            for words in ("NEAR(", "or", "NOT", '"100%', "-drop", "drop:*", "it'\0\ud800")
        },
        **{words: [] for words in ("%", "*", '"', "\\", "fix OR menu", "fix | menu", "words:fix")},
    }
    assert {words: found(pool, words) for words in expected} == expected
    assert "over 500 characters" in refusal(pool.run("ticket", "list", "--search", "a" * 501), 2)

    pool.ask("ticket", "edit", 1, "--title", "Fix the receipts")
    pool.ask("ticket", "comment", 1, "Mind the zloty.")
    end(pool, 1, "done", summary="Used decimals.")
    assert (found(pool, "invoices"), found(pool, "receipts zloty decimal billing")) == ([], [1])
    theirs = filing.submit(runtime, {"title": "Fix more"}, caller=INTAKE).id
    assert (found(pool, "fix", INTAKE), found(pool, "1", INTAKE)) == ([theirs], [])
    many = [pool.add("Stepwise")]
    many.append(pool.add(" ".join(f"step{n}x" for n in range(word_search.MOST_COMPLETIONS))))
    assert found(pool, "step") == many
    assert (found(pool, "fix", limit=1), found(pool, "fix", after=1)) == ([theirs], [theirs])
    assert found(pool, "fix", states=[TicketState.DONE]) == [1]


def test_a_search_reads_its_index_and_not_every_ticket(runtime, pool):
    fill(pool, 3000)
    with runtime.board.write() as tx:
        if not runtime.board.file:  # as PostgreSQL's own upkeep would
            tx.execute(text("SELECT gin_clean_pending_list('ticket_search')"))
        tx.execute(text("ANALYZE"))
    asked = []
    with runtime.board.read() as db:
        event.listen(db.connection(), "before_cursor_execute", lambda *a: asked.append(a[2:4]))
        wanted = search.TicketFilter([TicketState.QUEUED], "chore c2999")
        assert [ticket.id for ticket in search.find(db, wanted, 50, caller=CLI)] == [3000]
        explain = "EXPLAIN QUERY PLAN" if runtime.board.file else "EXPLAIN"
        query, values = asked[-1]
        plan = [row[-1] for row in db.connection().exec_driver_sql(f"{explain} {query}", values)]
    if runtime.board.file:
        assert [step.split()[:2] for step in plan] == [
            ["SCAN", "ticket_search"],
            ["SEARCH", "tickets"],
        ]
    else:
        assert "Bitmap Index Scan on ticket_search" in str(plan)


def test_an_upgraded_board_and_a_restored_one_are_searched_in_full(runtime, pool):
    at = "'2026-01-01 00:00:00'"
    with runtime.board._writer.begin() as connection:
        connection.execute(text("DROP TABLE IF EXISTS alembic_version"))
        tables.metadata.drop_all(connection)
        command.upgrade(migrations.configure(connection), "0004")
        for rows in (
            "tickets (state, title, workdir, profile, priority, worktree, allow, privileged, "
            "caller, fingerprint, created_at, attempts, failures, losses, commits, body) VALUES "
            f"('backlog', 'Quince', '/', 'worker', 0, false, '[]', false, 'cli', 'f', {at}, 0, 0, "
            "0, '[]', 'Prune it')",
            f"comments (ticket_id, author, created_at, text) VALUES (1, 'cli', {at}, 'In winter')",
        ):
            connection.execute(text(f"INSERT INTO {rows}"))
    assert found(pool, "prune quince winter") == [1]

    backup = pool.root / "backup.tar.gz"
    pool.ask("backup", backup)
    pool.ask("ticket", "edit", 1, "--title", "Medlar")
    pool.add("Medlar jam")
    pool.ask("restore", backup)
    assert (found(pool, "quince winter"), found(pool, "medlar")) == ([1], [])
    new = pool.add("Quince jam")
    assert found(pool, "quince") == [1, new]


def test_every_door_filters_by_words_project_and_age(pool, site):
    pool.configure(projects={"shop": {"workdir": str(pool.project)}})
    fill(pool, 500, created_at=utcnow() - timedelta(days=9))
    new = pool.add("Chore for the shop", project="shop")
    with pool.runtime.board.write() as tx:
        tx.execute(update(Ticket).filter_by(id=7).values(state="done", finished_at=utcnow()))

    def listed(*flags):
        return [ticket["id"] for ticket in pool.ask("ticket", "list", *flags)]

    assert listed("--search", "chore c123") == [124]
    assert listed("--search", "c12") == [13, *range(121, 131)]
    assert listed("--since", "2d") == [7, new]
    assert listed("--project", "shop") == listed("--project", ".") == [new]
    assert listed("--search", "chore", "--since", "2d", "--state", "done") == [7]
    assert "newest 50" in pool.run("ticket", "list").stderr
    assert pool.run("ticket", "list", "--search", "zebra").stdout == "No ticket matches.\n"
    assert "did you mean shop?" in refusal(pool.run("ticket", "list", "--project", "shp"), 2)
    assert "not a time" in refusal(pool.run("ticket", "list", "--since", "then"), 2)
    assert [one["id"] for one in use(pool, "ticket_list", search="c123")["tickets"]] == [124]

    with client(pool, "read") as api:
        page = api.get("/api/v1/tickets", params={"search": "chore", "since": "2d", "limit": 1})
        following = api.get(page.links["next"]["url"])
    assert [one["id"] for one in (*page.json(), *following.json())] == [7, new]
