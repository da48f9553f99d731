"""What people type, and what comes first."""

import html
import os
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from longwatch.access.callers import CLI, Right, Worker
from longwatch.recall import indexing
from longwatch.recall.finding import SOURCES, Finder
from longwatch.recall.progress import IndexProgress
from longwatch.recall.sessions.filters import Filter
from longwatch.store.fts import TOKENIZER, Query
from longwatch.web.pages import recall as pages
from tests.support.rig import refusal
from tests.support.site import client
from tests.support.tools import use
from tests.support.transcripts import Transcript

pytestmark = pytest.mark.rules

# Each query, a text that it must find, and one that it must not.
CASES = [
    ("MC-232", "see MC-232 first", "MC-233 and 232"),
    ("a.py", "edit src/a.py now", "a file b.py"),
    ("C++", "written in C++ mostly", "plan C failed"),
    ("C#", "port to C# soon", "vitamin C"),
    ("don't", "we don't deploy", "don the hat"),
    ("AND", "salt AND pepper", "salt, pepper"),
    ('"red green"', "the red green cycle", "green then red"),
    ("\u201cblue moon\u201d", "a blue moon", "moon is blue"),
    ("数据库", "请修复数据库连接", "请修复数学"),
    ("데이터", "데이터베이스를 고치세요", "고치세요"),
    ("zebra", "call getZebraName()", "call getHorseName()"),
    ("getOkapiName", "def get_okapi_name():", "okapi"),
    ("cafe", "un café noir", "un thé"),
    ("migrating", "we migrated it", "we moved it"),
    ("refact*", "a refactoring", "a refund"),
    ("--force-with-lease", "push --force-with-lease", "force the lease"),
    ("NEAR(x:y)", "NEAR(x:y)", "y is near"),
]


def ids(rig, *args):
    return [hit["session_id"] for hit in rig.ask("search", "--in", "sessions", *args)]


def test_whatever_people_type_finds_what_they_mean(rig):
    sessions = [[Transcript(rig).says(text).id for text in texts] for _, *texts in CASES]
    wrong = [
        query
        for (query, *_), (wanted, unwanted) in zip(CASES, sessions, strict=True)
        if wanted not in (found := ids(rig, query)) or unwanted in found
    ]
    assert wrong == []


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.sampled_from("\"'*^:-+#(){} \0\udc80aZ9é字") | st.characters()).filter(str.strip))
def test_no_query_is_syntax(rig, text):
    if not rig.paths.indexes.exists():
        Transcript(rig).says("Always write aZ9 é字 here")
        indexing.run(rig.runtime, IndexProgress())
    assert len(Finder(rig.runtime, CLI).search(text, SOURCES, Filter(), 3)) <= 3


def test_what_was_said_outranks_a_tools_output_and_a_session_comes_once(rig):
    for n in range(8):
        Transcript(rig).says(f"other matters {n}").hears("why did we do it, and what for")
    dump = Transcript(rig).says("list it").uses("Bash", "redis broker " * 20, command="ls")
    talk = Transcript(rig).says("Should the broker be Redis or RabbitMQ?")
    talk.hears("We choose Redis as the broker, since it is small.")
    part = Transcript(rig).says("The broker is down")
    assert ids(rig, "redis broker") == [talk.id, dump.id]
    assert ids(rig, "Why did we choose Redis for the broker?")[0] == talk.id
    assert set(ids(rig, "broker nonesuch")) == {talk.id, dump.id, part.id}
    assert ids(rig, "broker", "--limit", 1) in ([talk.id], [part.id])


def test_a_hit_shows_the_place_and_opens_there(rig):
    log = Transcript(rig).says("begin").hears("filler " * 300 + "the needle \x1b]0;x\x07is here")
    [hit] = rig.ask("search", "needle")
    assert (hit["source"], hit["title"], hit["session_id"]) == ("sessions", "begin", log.id)
    assert hit["snippet"].endswith("the needle is here")
    cited = rig.run("search", "needle").stdout.split("sessions show ")[1].split("`")[0]
    assert "▶ agent" in rig.run("sessions", "show", cited).stdout


def test_filters_by_project_and_date(rig):
    rig.configure(timezone="UTC", projects={"shop": {"workdir": "/srv/shop"}})
    old = Transcript(rig, cwd="/srv/shop/api", day="2026-01-10").says("apple").id
    new = Transcript(rig, cwd="/srv/shopping", day="2026-02-10").says("apple").id
    assert ids(rig, "apple", "--project", "/srv/shop") == ids(rig, "apple", "--project", "shop")
    assert ids(rig, "apple", "--project", "shop") == [old]
    assert ids(rig, "apple", "--project", "PPING") == ids(rig, "apple", "--since", "2026-02-10")
    assert ids(rig, "apple", "--until", "2026-01-10") == [old]
    assert [s["session_id"] for s in rig.ask("sessions", "list", "--since", "2026-02-01")] == [new]
    assert ids(rig, "apple", "--since", "1h") == []


@pytest.mark.parametrize(
    ("args", "words"), [((" ",), "search is empty"), (("x", "--since", "May"), "is not a time")]
)
def test_a_bad_search_gets_one_sentence(rig, args, words):
    assert words in refusal(rig.run("search", *args), 2)


def test_a_project_is_found_when_its_folder_is_a_link(rig):
    (link := rig.root / "link").symlink_to(rig.project)
    (link / "notes").mkdir()
    (link / "notes" / "a.md").write_text("On quinces.")
    vaults = [{"path": str(link / "notes")}]
    rig.configure(projects={"shop": {"workdir": str(link)}}, recall={"vaults": vaults})
    Transcript(rig).says("Never sell quinces.")
    Transcript(rig, cwd=link).says("Quinces, before the folder was moved.")
    for project, sessions in (("shop", 2), (link, 2), (rig.project, 1)):
        found = sorted(hit["source"] for hit in rig.ask("search", "quinces", "--project", project))
        assert found == ["memory", *["sessions"] * sessions, "vault"]


def test_a_fact_that_was_just_added_is_found_by_its_time_in_any_zone(rig):
    for zone in ("Etc/GMT+12", "Etc/GMT-14"):  # at any hour, one of them has another day than UTC
        rig.configure(timezone=zone)
        rig.ask("memory", "add", f"Quinces grow in {zone}.")
    assert len(rig.ask("search", "quinces", "--since", "10m", "--until", "0s")) == 2


def test_a_prefix_finds_every_word_that_begins_so_and_no_other():
    words = [
        *("authentication", "authentic", "deployment", "deploys", "running", "runner", "class"),
        *("claude", "possibility", "generalization", "generous", "relational", "hopefulness"),
        *("sizing", "sizinginfo", "keyboard", "happiness"),
    ]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE words USING fts5(word, {TOKENIZER})")
        db.executemany("INSERT INTO words VALUES (?)", zip(words))
        for prefix in {word[:end] for word in words for end in range(2, len(word) + 1)}:
            [match] = (query := Query.parse(f"{prefix}*")).tiers(found=())
            matched = db.execute("SELECT word FROM words(?)", [match])
            found = {word for [word] in matched if query.confirms(0, word)}
            assert found == {word for word in words if word.startswith(prefix)}, prefix


@pytest.fixture
def everywhere(pool):
    """One old and one new of each source, all about authentication."""
    (vault := pool.root / "notes").mkdir()
    pool.configure(timezone="UTC", recall={"vaults": [{"path": str(vault)}]})
    for name, day in (("old", "2020-01-10"), ("new", "2026-02-10")):
        Transcript(pool, day=day).says(f"Never skip {name} authentication.")
        (vault / f"{name}.md").write_text(f"The {name} authentication.")
    os.utime(vault / "old.md", (0, 1578657600))
    (vault / "other.md").write_text("An authentic vase.")
    Transcript(pool).says("Always buy authentic vases.")
    return pool


def test_each_filter_and_a_prefix_apply_to_every_source(everywhere):
    def ages(*args):
        hits = everywhere.ask("search", "authentica*", *args)
        return sorted((hit["source"], hit["snippet"].split()[-2]) for hit in hits)

    assert len(ages()) == 6
    assert ages("--since", "2026-01-01") == [(source, "new") for source in sorted(SOURCES)]
    assert ages("--until", "2020-01-10") == [(source, "old") for source in sorted(SOURCES)]
    assert ages("--project", "/srv/elsewhere") == []
    assert (
        len(use(everywhere, "memory_search", query="authentication", until="2021-01-01")["hits"])
        == 2
    )


def test_results_page_through_every_door(everywhere, browser, monkeypatch):
    rig, words = everywhere, "authentica*"
    whole = rig.ask("search", words)
    assert [
        *rig.ask("search", words, "--limit", 4),
        *rig.ask("search", words, "--after", 4),
    ] == whole
    assert "`--after 4`" in rig.run("search", words, "--limit", 4).stdout
    assert "--after" not in rig.run("search", words, "--limit", 6).stdout
    for tool, count in (("session_search", 2), ("memory_search", 4), ("memory_recall", 4)):
        first = use(rig, tool, query=words, limit=1)
        rest = use(rig, tool, query=words, after=first["next"])
        assert (len(rest["hits"]), first["hits"][0] in rest["hits"], "next" in rest) == (
            count - 1,
            False,
            False,
        )
    with client(rig, "read") as api:
        first = api.get("/api/v1/sessions/search", params={"q": words, "limit": 1})
        second = api.get(first.links["next"]["url"])
        assert (len(second.json()), second.json() == first.json(), second.links) == (1, False, {})
    monkeypatch.setattr(pages, "PAGE", 2)
    for params, count in (({"q": words}, 6), ({}, 3)):
        shown = [browser.get("/search", params=params).text]
        while link := re.search(r'href="([^"]*)" rel="next"', shown[-1]):
            shown.append(browser.get(f"/search{html.unescape(link[1])}").text)
        assert len(set(re.findall(r'<li>\s*<a href="([^"]*)"', "".join(shown)))) == count


def test_the_search_form_keeps_a_time_that_is_not_among_its_choices(pool, browser):
    assert "<option selected>14d</option>" in browser.get("/search", params={"since": "14d"}).text


def test_a_misspelt_word_gets_a_suggestion_through_every_door(pool, browser):
    Transcript(pool).says("The migration of the database failed, и сервер упал")
    for typed, meant in {
        "migartion": "migration",
        "databse failed": "database failed",
        '"the databbase"': '"the database"',
        "сирвер": "сервер",
        "migration": None,
        "xylophone": None,
    }.items():
        assert use(pool, "session_search", query=typed).get("did_you_mean") == meant
    assert "Did you mean database?" in pool.run("search", "databse").stdout
    assert ">database</a>?" in browser.get("/search?q=databse").text
    with client(pool, "read") as api:
        assert api.get("/api/v1/sessions/search?q=databse").headers["Did-You-Mean"] == "database"


def test_a_suggestion_names_no_word_that_the_caller_may_not_see(rig):
    Transcript(rig, cwd="/srv/secret").says("The takeover of Initech")
    Transcript(rig).says("Prune the quinces")
    rig.ask("index")
    worker = Finder(rig.runtime, Worker(rights=Right.RECALL, folder=rig.project))

    def suggestion(finder, typed):
        return finder.results(typed, ["sessions"], Filter(), 10).suggestion

    assert suggestion(Finder(rig.runtime, CLI), "initeck") == "initech"
    assert (suggestion(worker, "initeck"), suggestion(worker, "quinzes")) == (None, "quinces")


def test_titles_and_a_subagent_that_opens_with_a_reply_are_found(rig):
    log = Transcript(rig).says("Go", uuid="leaf")
    Transcript(rig).write({"type": "summary", "summary": "Grafting pears", "leafUuid": "leaf"})
    log.write(log.record("ai-title", aiTitle="Pruning plums"))
    Transcript(rig, log.id, name="agent-1.jsonl", isSidechain=True).hears("I saw a medlar")
    for word in ("grafting", "plums", "medlar"):
        [hit] = rig.ask("search", word)
        assert (hit["session_id"], hit["title"]) == (log.id, "Pruning plums")
        shown = rig.run("sessions", "show", f"{log.id}#{hit['event']}").stdout
        assert word in shown.partition("▶")[2].lower()
