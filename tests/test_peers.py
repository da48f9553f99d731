"""Two installations on loopback, each the other's peer."""

import json
import socket
import tempfile
from pathlib import Path

import pytest

from longwatch.claude.scripted_model import report
from longwatch.overview import peers
from tests.support.rig import Rig, refusal, until
from tests.support.service import Service
from tests.support.tools import use
from tests.support.transcripts import Transcript


@pytest.fixture(autouse=True)
def _a_busy_peer_is_waited_for(monkeypatch):
    monkeypatch.setattr(peers, "PATIENCE", 60)


@pytest.fixture
def server(model):
    rig = Rig(Path(tempfile.mkdtemp(prefix="lw-")).resolve(), model.url)
    yield rig
    rig.tear_down()


def peer(rig, name, url, token="lw_unknown"):
    (rig.root / name).write_text(f"{token}\r\n")
    return {"name": name, "url": url, "token_file": str(rig.root / name)}


def test_two_installations_answer_for_each_other(pool, site, server, model):
    server.configure(orchestrator={"enabled": False})
    for one, other, name in ((pool, server, "server"), (server, pool, "laptop")):
        token = other.ask("token", "add", "peer", "--scope", "submit", "--scope", "read")["token"]
        known = peer(one, name, other.runtime.settings.web.url, token)
        one.configure(web={"enabled": True}, peers=[known])
    ours, theirs = (Transcript(rig).says(f"Prune the quince, {rig.root}") for rig in (pool, server))
    server.up()

    hits = until(lambda: len(found := pool.ask("search", "quince")) == 3 and found)
    sessions = {(hit["machine"], hit["session_id"]) for hit in hits if hit["source"] == "sessions"}
    assert sessions == {("local", ours.id), ("server", theirs.id)}
    [hit] = [
        h for h in use(pool, "session_search", query="quince")["hits"] if h["machine"] != "local"
    ]
    opened = use(pool, "session_get", **{k: hit[k] for k in ("session_id", "event", "machine")})
    assert str(server.root) in opened["events"][0]["text"]
    assert str(server.root) in pool.run("sessions", "show", theirs.id, "--peer", "server").stdout
    for narrower in (("--since", "2026-03-02"), ("--until", "2026-02-28"), ("--project", "/srv")):
        assert pool.ask("search", "quince", *narrower) == []
    assert pool.ask("search", "quince", "--limit", 1, "--after", 2) == hits[2:]

    model.works("Far away", report("Did it there."))
    ticket = pool.ask("ticket", "add", "Far away", "--peer", "server", "--wait")
    assert (ticket["summary"], ticket["workdir"]) == ("Did it there.", str(server.project))
    assert pool.ask("ticket", "list") == []
    assert [t["machine"] for t in pool.ask("ticket", "list", "--peer", "server")] == ["server"]
    assert "Did it there." in pool.run("ticket", "show", 1, "--peer", "server").stdout
    assert "Far away" in pool.run("ticket", "list", "--peer", "server").stdout
    refused = pool.run("ticket", "add", "x", "--verify", "id", "--peer", "server")
    assert "The peer server refused. A verify" in refusal(refused, 2)
    assert "did you mean server?" in refusal(pool.run("ticket", "list", "--peer", "serv"), 2)

    assert pool.ask("status")["peers"][0]["status"]["tickets"]["done"] == 1
    assert "tickets: 1 done" in pool.run("status").stdout
    assert use(pool, "system_status")["peers"][0]["status"]["tickets"]["done"] == 1
    assert {one["machine"] for one in pool.ask("activity")} == {"local", "server"}
    assert use(pool, "activity_log", kind="ticket")["activity"][0]["machine"] == "server"


def test_a_peer_that_fails_in_any_way_leaves_the_local_answers_and_a_note(pool, site):
    log = Transcript(pool, cwd="/elsewhere").says("Prune the quince")
    with Service() as stranger:
        urls = {"closed": "http://127.0.0.1:1", "stranger": stranger.url, "revoked": site.url}
        pool.configure(peers=[peer(pool, name, url) for name, url in urls.items()])
        done = pool.run("search", "quince")
        assert (done.returncode, log.id[:8] in done.stdout) == (0, True)
        causes = ("cannot be reached", "is no Longwatch", "token is unknown")
        assert all(map(str.__contains__, done.stderr.splitlines(), causes))
        assert len(done.stderr.splitlines()) == 3
        assert "lw_unknown" not in done.stderr
        answer = use(pool, "session_search", query="quince")
        assert (len(answer["hits"]), len(answer["problems"])) == (1, 3)
        assert [bool(one["error"]) for one in pool.ask("status")["peers"]] == [True] * 3
    assert "add --key" in refusal(pool.run("ticket", "add", "x", "--peer", "closed"), 1)


def test_a_silent_peer_is_given_up_on(pool, monkeypatch):
    monkeypatch.setattr(peers, "PATIENCE", 0.2)
    log = Transcript(pool, cwd="/elsewhere").says("Prune the quince")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        pool.configure(peers=[peer(pool, "silent", f"http://127.0.0.1:{silent.getsockname()[1]}")])
        done = pool.run("search", "quince")
    assert (done.returncode, log.id[:8] in done.stdout) == (0, True)
    assert "The peer silent gave no answer" in done.stderr


def test_a_peer_of_another_version_or_behind_a_proxy_ends_in_a_sentence(pool):
    older = pool.status()
    del older["orchestrator"]["since"]
    answers = {
        "status": json.dumps(older),
        "activity": '[{"at": "2026-01-31T12:00", "kind": "k", "text": "t"}]',
        "search quince": "[" * 100_000,
        "sessions show x --peer odd": '{"session_id": "x", "user_requests": []}',
    }
    with Service() as odd:
        pool.configure(peers=[peer(pool, "odd", odd.url)])
        for command, answer in answers.items():
            odd.body = answer.encode()
            done = pool.run(*command.split())
            assert "a version that does not fit" in done.stdout + done.stderr, command
        odd.status, odd.body = 502, b'{"error": "Nobody took Bearer lw_unknown."}'
        said = refusal(pool.run("ticket", "add", "x", "--peer", "odd"), 1)
        assert "Bearer ***. To try again" in said


def test_a_peer_of_the_first_release_shows_its_tickets_without_the_newer_fields(pool):
    older = pool.ask("ticket", "show", pool.add("Far away"))
    for name in (
        "reason_code",
        "refused",
        "refused_id",
        "granted",
        "notes",
        "saved_refs",
        "artifacts",
    ):
        del older[name]
    with Service() as old:
        pool.configure(peers=[peer(pool, "old", old.url)])
        old.body = json.dumps(older).encode()
        assert "Far away" in pool.run("ticket", "show", 1, "--peer", "old").stdout
