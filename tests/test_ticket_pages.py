"""Finding, selecting and editing tickets, and a long log, in Chromium at a phone's width."""

from datetime import timedelta

from playwright.sync_api import expect
from sqlalchemy import insert

from longwatch.clock import utcnow
from longwatch.config.load import Source
from longwatch.host import diffs
from longwatch.store.tickets import Ticket
from longwatch.tickets.diff import Diff
from longwatch.web.pages.diffs import files_of
from tests.support.browser import HOSTILE, PHONE, fits, has_said


def titles(page, state):
    return page.locator(f"#{state} li > a").all_inner_texts()


def test_a_ticket_among_500_is_found_and_several_are_changed_at_once(pool, site, visit):
    row = {"workdir": "/", "profile": "worker", "caller": "cli", "fingerprint": "", "body": ""}
    ago = [utcnow() - timedelta(hours=n) for n in range(400)]
    done = [
        {"title": f"Old d{n}", "state": "done", "created_at": ago[-1], "finished_at": moment}
        for n, moment in enumerate(ago)
    ]
    queued = [{"title": f"Chore q{n}", "priority": 5 * (n == 70)} for n in range(100)]
    with pool.runtime.board.write() as tx:
        for some in (done, queued):
            tx.execute(insert(Ticket), [row | one for one in some])
    page = visit(PHONE)
    page.goto(f"{site.url}/tickets")
    assert titles(page, "queued")[:3] == ["Chore q70", "Chore q0", "Chore q1"]
    assert titles(page, "done")[:2] == ["Old d0", "Old d1"]

    def find(words):
        page.get_by_label("Search tickets").fill(words)
        with page.expect_navigation():
            page.get_by_role("button", name="Find").click()
        fits(page)

    find("OLD d123")
    assert page.locator("#board li > a").all_inner_texts() == ["Old d123"]
    find("123")
    assert page.locator("#board li > a").all_inner_texts() == ["Old d122"]
    find(f'">{HOSTILE}')
    expect(page.get_by_text("No ticket matches.")).to_be_visible()
    page.get_by_label("Since").select_option("7d")
    find("old")
    page.get_by_role("link", name="All 168").click()
    page.get_by_role("link", name="More").click()
    expect(page.locator("#done li > a").first).to_have_text("Old d50")

    page.get_by_role("link", name="All tickets").click()
    cancel = page.get_by_role("button", name="Cancel")
    expect(page.get_by_label("Select ticket 401", exact=True)).to_be_visible()
    expect(cancel).to_be_hidden()
    for number in (401, 402, 1):
        page.get_by_label(f"Select ticket {number}", exact=True).check()
    expect(cancel).to_be_in_viewport()
    fits(page)
    cancel.click()
    expect(page.locator(".refusal")).to_contain_text("Ticket 1 is done")
    page.get_by_label("Select ticket 1", exact=True).uncheck()
    cancel.click()
    expect(page.locator("#cancelled li")).to_have_count(2)
    expect(cancel).to_be_hidden()
    assert pool.status()["tickets"]["cancelled"] == 2


def test_a_ticket_is_edited_closed_and_reopened_and_its_long_log_is_folded(pool, site, visit):
    number = pool.shell("\nseq 1000\n", verify="true\ntrue", timeout="90s")
    pool.drain()
    page = visit(PHONE)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{site.url}/tickets/{number}")
    expect(page.get_by_text("1000", exact=True).first).to_be_visible()
    expect(page.get_by_text("900", exact=True)).to_be_hidden()
    page.get_by_text("earlier entries").click()
    expect(page.get_by_text("900", exact=True)).to_be_visible()
    assert page.locator("#discussion").bounding_box()["y"] + page.evaluate("scrollY") < 2500
    fits(page)

    page.get_by_label("Comment").fill("# A thought")
    page.get_by_role("button", name="Add comment").click()
    has_said(page, "unless the ticket is reopened")
    expect(page.locator("#comments")).to_contain_text("A thought")
    page.get_by_label("Comment").fill("# Another")
    page.get_by_role("button", name="Add it and go on").click()
    expect(page.locator("#ticket .badge").first).to_have_text("queued")

    page.get_by_role("link", name="Edit").click()
    pool.ask("ticket", "edit", number, "--priority", 3)
    page.get_by_label("Title").fill(HOSTILE)
    page.get_by_label("Budget").fill("lots")
    page.get_by_label("Keep in the backlog").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".refusal")).to_contain_text("must be a valid number")
    fits(page)
    page.get_by_label("Budget").fill("$2")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    assert pool.activity("ticket.edited")[-1].text.endswith(": title, budget_usd, backlog.")
    assert (pool.ticket(number)["priority"], pool.ticket(number)["state"]) == (3, "backlog")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Schema of its output").fill('{"type": "object"}')
    page.get_by_label("Key").fill("mine")
    with page.expect_navigation():
        page.get_by_role("button", name="Save").click()
    assert pool.activity("ticket.edited")[-1].text.endswith(": schema, key.")
    assert (pool.ticket(number)["schema"], pool.ticket(number)["key"]) == (
        {"type": "object"},
        "mine",
    )
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#ticket")).to_contain_text("Closed by hand")
    fits(page)


def test_whoever_is_signed_in_sees_that_the_settings_wait_or_are_broken(pool, browser):
    pool.runtime.source = Source.read(pool.paths.config)  # as a stack gives it to the web role
    assert "config.toml" not in browser.get("/tickets").text
    pool.configure(tickets={"max_running": 7})
    assert "longwatch reload</code>: tickets.max_running." in browser.get("/tickets").text
    pool.paths.config.write_text("[tickets]\nmax_runing = 7\n")
    assert "max_runing" in browser.get("/jobs").text
    browser.cookies.clear()
    assert "max_runing" not in browser.get("/jobs").text


def test_a_diff_goes_on_past_a_blank_line_that_git_leaves_bare(rig):
    rig.repository()
    rig.git("config", "diff.suppressBlankEmpty", "true")
    trees = []
    for text in ("a\n\nb\n", "a\n\nc\n"):
        (rig.project / "f").write_text(text)
        rig.git("add", "f")
        trees.append(rig.git("write-tree"))
    git, span = rig.runtime.git(rig.project), diffs.Span(*trees)
    [changed], ([patch], _) = diffs.files(git, span), diffs.patches(git, span, 1000)
    [file] = files_of(Diff([span], [(changed, patch)], is_cut=False), held=())
    assert file.lines == [(" ", 1, "a"), (" ", 2, ""), ("-", 3, "b"), ("+", 3, "c")]
