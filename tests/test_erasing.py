"""Text that must leave the indexes and memory without a trace: old secrets, and whole sessions."""

import shutil
import sqlite3
import threading
from contextlib import closing
from unittest import mock

import pytest

from longwatch.recall import background, indexing
from longwatch.recall.memory import actions, masking
from longwatch.recall.memory.facts import Fact, Grade, Source
from longwatch.recall.sessions import erasing, wording, writer
from longwatch.recall.vaults import ingest
from tests.support.rig import PATIENCE, refusal
from tests.support.transcripts import Transcript

pytestmark = pytest.mark.rules

SECRET = "Xk9&qz7tailvLq"


def stored(rig, *more):
    """Every byte that Longwatch keeps, but for the transcripts and notes themselves."""
    folders = (rig.paths.data, rig.project / ".longwatch")
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in (*found, *more)).lower()


def leave_in_free_pages(path, words):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        db.executescript(f"CREATE TABLE t AS SELECT '{words * 9999}'; DROP TABLE t")


@pytest.fixture
def unmasked(rig):
    """Until it is called, secrets get through. Then all is as version 1 left it."""
    patches = [mock.patch.object(m, "scrub", str) for m in (wording, writer, ingest, masking)]
    patches.append(mock.patch.object(masking, "secrets_in", return_value=[]))
    for patch in patches:
        patch.start()

    def as_version_1(*more):
        rig.ask("index")
        mock.patch.stopall()
        shutil.rmtree(rig.paths.data / "memory-copies", ignore_errors=True)
        with indexing.writing(rig.runtime) as db:
            db.execute("DELETE FROM cursors WHERE pass = 'erasing'")
        for path in (*rig.paths.indexes.glob("*.sqlite3"), *more):
            leave_in_free_pages(path, SECRET)
            with closing(sqlite3.connect(path)) as db:
                db.execute("PRAGMA user_version = 1")
        assert b"qz7tail" in stored(rig, *more)

    yield as_version_1
    mock.patch.stopall()


def test_an_older_index_and_memory_are_masked_again_without_their_transcript(rig, unmasked):
    log = Transcript(rig).says(f'Always use DB_PASSWORD="{SECRET}" for staging.')
    log.says('Then try SMTP_PASSWORD="[masked]&qz7tail" with the quinces').hears("Understood.")
    log.uses("Bash", f"error: password: {SECRET}", failed=True, command=f"x --password {SECRET}")
    log.write({"type": "summary", "summary": f"Set token={SECRET}", "leafUuid": "x"})
    rig.ask("index")
    [event] = [
        fact["sources"][0]["event"] for fact in rig.ask("memory", "list", "--kind", "correction")
    ]
    for day, quote in (("Monday", f'DB_PASSWORD="{SECRET}"'), ("Friday", f'{SECRET}" for staging')):
        claim = Fact(
            "note", f"On {day} use {SECRET} there.", Grade.SEMI, [Source(log.id, event, quote)]
        )
        actions.add(rig.runtime, rig.project, claim)
    count = len(rig.ask("memory", "list"))
    unmasked()
    log.path.unlink()

    with indexing.sessions(rig.runtime).read() as db:  # a reader does not wait for a pass
        assert not db.execute("SELECT 1 FROM events WHERE text LIKE '%qz7tail%'").fetchone()
    assert rig.ask("search", "qz7tailvLq") == []
    assert b"qz7tail" not in stored(rig)
    assert len(rig.ask("search", "quinces", "--in", "sessions")) == 1
    assert rig.ask("memory", "verify") == {"facts": count, "citations": count, "broken": []}
    again = Transcript(rig, day="2026-03-02").says(
        f'Always use DB_PASSWORD="{SECRET}" for staging.'
    )
    [rule] = rig.ask("memory", "list", "--kind", "correction")
    assert rule["text"] == 'Always use DB_PASSWORD="[masked]" for staging.'
    assert rule["sources"][0]["session_id"] == again.id  # so it did not become a person's


def test_the_stacks_turn_ends_while_an_older_index_is_being_masked(rig, unmasked, monkeypatch):
    Transcript(rig).says(f'DB_PASSWORD="{SECRET}"')
    unmasked()
    turn_has_ended, mask_again = threading.Event(), erasing.mask_again
    monkeypatch.setattr(
        erasing, "mask_again", lambda db: turn_has_ended.wait(PATIENCE) and mask_again(db)
    )
    monkeypatch.setattr(background, "TURN", PATIENCE)
    others = set(threading.enumerate())
    background.take_a_turn(rig.runtime, None)
    turn_has_ended.set()
    for thread in set(threading.enumerate()) - others:
        thread.join()
    assert b"qz7tail" not in stored(rig)


def test_older_vault_indexes_are_masked_again_also_where_the_notes_are_gone(rig, unmasked):
    vaults = {
        name: {"path": str(rig.root / name)} for name in ("here", "unmounted", "dropped", "far")
    }
    vaults["far"]["index"] = str(shipped := rig.root / "shipped.sqlite3")
    for name in vaults:
        (rig.root / name).mkdir()
        (rig.root / name / "db.md").write_text(
            f"---\npassword: '{SECRET}'\ntags: [ops]\n---\nQuinces: `DB_PASSWORD={SECRET}` [[db]]\n"
        )
    rig.configure(recall={"vaults": list(vaults.values())})
    unmasked(shipped)
    for name in ("unmounted", "far"):
        shutil.rmtree(rig.root / name)
    as_shipped = shipped.read_bytes()
    in_use = [vaults["here"], vaults["unmounted"], vaults["far"] | {"read_only": True}]
    rig.configure(recall={"vaults": in_use})

    hits = rig.ask("search", "quinces")
    assert sorted(hit["vault"] for hit in hits) == ["far", "here", "unmounted"]
    assert all("DB_PASSWORD=[masked]" in hit["snippet"] for hit in hits)
    assert rig.ask("search", "qz7tailvLq") == []
    assert b"qz7tail" not in stored(rig)
    assert shipped.read_bytes() == as_shipped


def test_a_forgotten_session_leaves_no_trace_and_does_not_come_back(rig):
    log = (
        Transcript(rig)
        .says("Never mention the zqxtaxes return.")
        .write(leaf := Transcript(rig, "unused").reply("Noted: zqxtaxes.") | {"sessionId": None})
    )
    Transcript(rig, log.id, name="agent-1.jsonl", isSidechain=True).says("Add up the zqxtaxes")
    other = Transcript(rig, day="2026-03-02").says("Never skip the quinces.")
    other.write({"type": "summary", "summary": "On zqxtaxes", "leafUuid": leaf["uuid"]})
    rig.ask("index")
    leave_in_free_pages(indexing.sessions(rig.runtime).path, "zqxtaxes")

    done = rig.ask("sessions", "forget", log.id[:8])
    assert (done["session_id"], done["facts"], len(done["transcripts"])) == (log.id, 1, 2)
    assert b"zqxtax" not in stored(rig)
    log.says("More on zqxtaxes, later.")
    rig.ask("index", "--rebuild")
    assert b"zqxtax" not in stored(rig)
    shutil.rmtree(rig.paths.indexes)
    assert [one["session_id"] for one in rig.ask("sessions", "list")] == [other.id]
    assert b"zqxtax" not in stored(rig)
    assert [fact["text"] for fact in rig.ask("memory", "list")] == ["Never skip the quinces."]
    assert "There is no session" in refusal(rig.run("sessions", "forget", log.id), 2)


def test_forgetting_is_a_persons_and_names_forks_and_keeps_what_was_promoted(rig):
    log = Transcript(rig).says("Never use tabs here.")
    [fact] = rig.ask("memory", "list")
    rig.ask("memory", "promote", fact["id"])
    Transcript(rig).write(log.path.read_bytes().replace(log.id.encode(), b"fork"))
    rig.env["CLAUDECODE"] = "1"
    assert "Only a person" in refusal(rig.run("sessions", "forget", log.id), 2)
    del rig.env["CLAUDECODE"]
    assert "longwatch sessions forget fork" in rig.run("sessions", "forget", log.id).stdout
    assert [(f["text"], f["sources"]) for f in rig.ask("memory", "list")] == [(fact["text"], [])]


def test_forgetting_keeps_a_fact_that_was_annotated_and_none_that_was_only_formatted(rig):
    log = Transcript(rig).says("Never use tabs here.").says("Never push to main.")
    rig.ask("index")
    page = rig.project / ".longwatch/memory/corrections.md"
    text = page.read_text().replace("- Never push to main.\n", "- Never push\n  to main.\n\n")
    page.write_text(text.replace("tabs here.\n", "tabs here.\n  - But in a Makefile.\n"))
    assert rig.ask("sessions", "forget", log.id)["facts"] == 1
    [kept] = rig.ask("memory", "list")
    assert (kept["text"], kept["sources"]) == ("Never use tabs here.", [])
    assert "But in a Makefile." in page.read_text()
