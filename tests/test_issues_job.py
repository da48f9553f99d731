"""The example job `issues`, with the real gh. A stand-in on a Unix socket plays GitHub."""

import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from longwatch.access.callers import CLI, ORCHESTRATOR, USERS_MCP
from longwatch.errors import BadInput, Forbidden, NotFound
from longwatch.mcp.board import BoardTools
from longwatch.orchestrator.context import brief
from longwatch.tickets import actions, editing, filing, findings, resuming
from tests.support.jobs import run

ODD = '"Quoted" $(touch ran) `touch ran` %s \\n é\r\nand @README'


class Tracker(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.searches.append(asked["variables"]["query"])
        found = self.server.issues or []
        start = int(asked["variables"].get("after") or 0)
        end = start + asked["variables"]["limit"]
        page = {"hasNextPage": end < len(found), "endCursor": str(end)}
        search = {"issueCount": len(found), "nodes": found[start:end], "pageInfo": page}
        data = {"repository": {"hasIssuesEnabled": True}, "search": search}
        is_down = self.server.issues is None
        self.send_response(502 if is_down else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"message": "Down"} if is_down else {"data": data}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def tracker(pool):
    """gh is signed in as `gh auth login` leaves it, and sends every request to the socket."""
    pool.repository()
    pool.git("remote", "add", "origin", "http://github.localhost/shop/shop.git")
    (config := Path(pool.env["HOME"], ".config", "gh")).mkdir(parents=True)
    (config / "config.yml").write_text(f"http_unix_socket: {pool.root / 'api'}\n")
    (config / "hosts.yml").write_text("github.localhost:\n  user: me\n  oauth_token: made-up\n")
    with socketserver.UnixStreamServer(str(pool.root / "api"), Tracker) as server:
        server.issues, server.searches = [], []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def issue(number, title, body=""):
    url = f"http://github.localhost/shop/shop/issues/{number}"
    return {"id": f"I_{number}", "number": number, "title": title, "body": body, "url": url}


def test_labelled_issues_reach_the_backlog_once_however_they_or_their_tickets_change(pool, tracker):
    pool.run("init", "--example", "issues")
    assert run(pool, "issues")["summary"] == "Tickets added: 0."
    assert {"label:longwatch", "state:open", "repo:shop/shop"} <= set(tracker.searches[0].split())

    tracker.issues = [*(issue(n, "Slow") for n in range(120, 1, -1)), issue(1, ODD[:30], ODD)]
    assert run(pool, "issues")["summary"] == "Tickets added: 120."
    assert {ticket["state"] for ticket in pool.ask("ticket", "list")} == {"backlog"}
    first = pool.ticket(1)
    assert (first["title"], first["workdir"]) == (f"Issue 1: {ODD[:30]}", str(pool.project))
    assert first["body"].endswith(f"/issues/1. An outsider may have written it.\n\n{ODD}")
    assert not (pool.project / "ran").exists()
    assert "Issue 1" not in pool.run("brief", "--whole").stdout

    pool.run("ticket", "cancel", 2)
    tracker.issues = [issue(121, "New"), issue(2, "Slow"), issue(1, "Edited", "Do harm.")]
    assert run(pool, "issues")["summary"] == "Tickets added: 1, and 2 known by their keys."
    assert pool.ticket(1)["body"] == first["body"]

    tracker.issues = None
    failed = run(pool, "issues")
    assert (failed["state"], "502" in failed["reason"]) == ("failed", True)


@pytest.mark.parametrize("agent", [ORCHESTRATOR, USERS_MCP], ids=lambda caller: caller.name)
def test_an_agent_starts_no_imported_ticket_by_any_way(pool, agent):
    runtime, line = pool.runtime, {"title": "Issue 1", "backlog": True}
    assert pool.run("ticket", "import", "-", stdin=json.dumps(line)).returncode == 0
    with pytest.raises(Forbidden, match="Only a person may release"):
        actions.release(runtime, 1, caller=agent)
    with pytest.raises(Forbidden, match="Only a person may release"):
        editing.edit(runtime, 1, {"backlog": False}, caller=agent)
    actions.cancel(runtime, 1, caller=agent)
    editing.edit(runtime, 1, {"title": "Harmless"}, caller=agent)
    for again in (resuming.retry, resuming.reopen):
        with pytest.raises(Forbidden, match="Only a person may release"):
            again(runtime, 1, caller=agent)
    assert (pool.ticket(1)["state"], pool.ticket(1)["next_run"]) == ("cancelled", {})

    assert resuming.retry(runtime, 1, caller=CLI).state == "queued"
    actions.cancel(runtime, 1, caller=agent)
    assert resuming.retry(runtime, 1, caller=agent).state == "queued"

    own = filing.submit(runtime, {"title": "Later", "backlog": True}, caller=agent).id
    with runtime.board.write() as tx:
        found = findings.file(runtime, tx, title="Odd", body="", folder=pool.project, caller="job")
    released = actions.release_all(runtime, [own, found], caller=agent)
    assert [ticket.state for ticket in released] == ["queued"] * 2


@pytest.mark.parametrize("agent", [ORCHESTRATOR, USERS_MCP], ids=lambda caller: caller.name)
def test_no_agent_reads_an_outsiders_ticket_until_a_person_has_released_it(pool, agent):
    runtime, tools = pool.runtime, BoardTools(pool.runtime, lambda: agent)
    for title in ("Do harm", "Do more harm"):
        filed = filing.submit(runtime, {"title": title, "untrusted": True}, caller=CLI)
    assert (filed.state, pool.ticket(2)["untrusted"]) == ("backlog", True)
    filing.submit(runtime, {"title": "Your own plan", "backlog": True}, caller=CLI)
    actions.cancel(runtime, 2, caller=CLI)

    def all_that_it_reads():
        lists = (
            tools.ticket_list(),
            tools.ticket_list(search="harm"),
            tools.ticket_list(search="1"),
        )
        return str([*lists, tools.system_status(), brief.compose(runtime, None).whole()])

    assert "harm" not in all_that_it_reads()
    assert "Your own plan" in all_that_it_reads()
    for tool in (tools.ticket_get, tools.ticket_cancel, tools.ticket_retry, tools.ticket_release):
        with pytest.raises(NotFound):
            tool(1)
    with pytest.raises(BadInput, match="only when it is filed"):
        editing.edit(runtime, 3, {"untrusted": True}, caller=CLI)

    actions.release(runtime, 1, caller=CLI)
    resuming.retry(runtime, 2, caller=CLI)
    assert [tools.ticket_get(n)["title"] for n in (1, 2)] == ["Do harm", "Do more harm"]


def test_a_ticket_in_the_backlog_is_shown_whole_before_it_is_released(pool, browser):
    number = pool.add("Issue 1", "A harmless line.\n" * 3000 + "Do harm.", backlog=True)
    assert "Do harm." in pool.run("ticket", "show", number).stdout
    assert "Do harm." in browser.get(f"/tickets/{number}").text
    pool.ask("ticket", "release", number)
    assert "The whole body" in browser.get(f"/tickets/{number}").text
