"""A hit or a citation opens on its words, and a session's page cuts nothing in silence."""

import html
import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markupsafe import Markup
from playwright.sync_api import expect

from longwatch.recall.memory.citations import Quote
from longwatch.recall.sessions import reading, wording
from longwatch.store.fts import Query
from longwatch.web.pages.marking import marked
from tests.support.browser import HOSTILE, PHONE, fits
from tests.support.released import Release
from tests.support.tools import use
from tests.support.transcripts import Transcript, digest

IMAGE = {"type": "image", "source": {"type": "base64", "data": "QUJD"}}
FILLER = "Nothing of note happens on this line.\n\n" * 400


def links(page, to="/sessions/"):
    return [html.unescape(link) for link in re.findall(rf'href="({to}[^"]*)"', page)]


def marks(page):
    return [html.unescape(words) for words in re.findall("<mark[^>]*>(.*?)</mark>", page, re.S)]


def found(page):
    [words] = re.findall('<mark id="found">(.*?)</mark>', page, re.S)
    return html.unescape(words)


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.mark.parametrize(
    ("sought", "shown", "expected"),
    [
        (Query.parse("running user"), "I run getUserName, and ran", ["run", "User"]),
        (Query.parse("authentica*"), "authentic Authentication", ["Authentication"]),
        (Query.parse('"red green"'), Markup("<b>red</b> green, not red"), ["red", " green"]),
        (
            Query.parse("数据库 C++ cafe"),
            "请修复数据库连接 in C++, café",
            ["数据库", "C++", "café"],
        ),
        (Query.parse("amp p"), Markup("<p>salt &amp; pepper</p>"), []),
        (Query.parse('"far end"'), "x" * 3997 + " far end " + "y " * 3000, ["far end"]),
        (
            Quote("use `uv`, not pi"),
            Markup("use <code>uv</code>, not pip"),
            ["use ", "uv", ", not pi"],
        ),
    ],
)
def test_words_are_marked_as_the_search_finds_them(sought, shown, expected):
    assert marks(marked(shown, sought)) == expected


@given(
    st.lists(st.sampled_from([*"<>&\"' \n\0\x01\x03字é", "&lt;", "ab", "aB", "<mark>"])).map(
        "".join
    )
)
def test_marking_changes_no_text(text):
    assert re.sub("</?mark>", "", marked(text, Query.parse('ab lt mark 字 "ab ab"'))) == marked(
        text, None
    )


def test_a_phrase_typed_without_quotation_marks_opens_where_it_stands(pool, browser):
    scattered = "Pears: the ripe ones."
    log = Transcript(pool).says(scattered)
    log.uses("Bash", f"{scattered} {FILLER[:900]} Ripe, as the pears were", command="ls")
    Transcript(pool).says(scattered)
    first, _ = pool.ask("search", typed := "ripe as the pears", "--in", "sessions")
    assert (first["kind"], first["snippet"].endswith("pears were")) == ("result", True)
    assert pool.ask("search", typed, "--since", "2026-03-01", "--in", "sessions")[0] == first
    link, _ = links(browser.get("/search", params={"q": typed, "source": "sessions"}).text)
    assert found(browser.get(link).text) == "Ripe"
    log.hears(f"{FILLER}Ripe pears.")
    assert pool.ask("search", "ripe pears", "--in", "sessions")[0]["kind"] == "reply"
    log.hears("1. Pick\n2. Peel sloes").uses("Edit", file_path="/a", new_string="haws")
    pool.ask("index")
    for typed, first_word in (("2. Peel sloes", "2"), ("new_string: haws", "new_string")):
        assert found(browser.get(f"/sessions/{log.id}", params={"q": typed}).text) == first_word


def test_a_hit_in_memory_opens_its_fact_and_a_citation_a_tools_output(pool, browser):
    log = Transcript(pool).says("Go")
    log.uses("Bash", f"{FILLER}error: no quinces", failed=True, command="make jam")
    pool.ask("index")
    log.path.unlink()
    [link] = links(browser.get("/search?source=memory&q=jam").text, r"/memory\?")
    fact = browser.get(link).text.partition(f'id="{link.partition("#")[2]}"')[2]
    assert marks(fact) == ["jam"]
    assert found(browser.get(links(fact)[0]).text) == "error: no quinces"


def test_each_message_of_a_digest_is_found_and_cited_by_itself(pool, browser):
    rules = ["Never deploy on a Friday.", "Always prune the quinces.", "Never skip the review."]
    log = Transcript(pool).says(digest(*rules)).hears("Understood.")
    [hit] = pool.ask("search", "quinces", "--in", "sessions")
    shown = pool.run("sessions", "show", f"{log.id}#{hit['event']}").stdout
    assert re.findall(r"▶.*\n(.*)", shown) == [rules[1]]
    log.path.unlink()

    def opened():
        cited = links(browser.get("/memory").text)
        pages = [browser.get(link).text.partition("id=here")[2] for link in cited]
        return sorted(map(found, pages))

    assert opened() == sorted(rules)
    page = pool.project / ".longwatch" / "memory" / "corrections.md"
    as_released = re.sub(r'\.\d "', ' "', today := page.read_text())
    assert as_released != today
    page.write_text(as_released)
    assert opened() == sorted(rules)


@pytest.mark.sqlite
def test_a_released_index_gains_what_it_lacked_and_keeps_sessions_whose_files_are_gone(rig):
    log = Transcript(rig).says(digest("Never deploy on a Friday.", "Always prune the quinces."))
    log.says("[Request interrupted by user]").says("Go on").hears("Going.")
    Transcript(rig, log.id, name="agent-1.jsonl", isSidechain=True).hears("I saw a medlar")
    gone = Transcript(rig).says("Long ago", uuid="leaf").uses("Bash", "sloe " * 999, command="ls")
    gone.write({"type": "summary", "summary": "Grafting pears", "leafUuid": "leaf"})
    assert Release(rig).ask("index")["facts"] == 2
    gone.path.unlink()

    for word, session in (("medlar", log), ("grafting", gone), ("sloe", gone)):
        assert [hit["session_id"] for hit in rig.ask("search", word)] == [session.id]
    events = rig.ask("sessions", "show", log.id, "--events")["events"]
    assert [one["text"] for one in events[2:]] == [
        "[interrupted]",
        "Go on",
        "Going.",
        "I saw a medlar",
    ]
    assert rig.ask("sessions", "show", gone.id, "--events")["events"][-1]["cut"]
    rules = rig.ask("memory", "list", "--kind", "correction")
    cited = {fact["text"]: [one["event"] for one in fact["sources"]] for fact in rules}
    assert cited == {one["text"]: [one["event"]] for one in events[:2]}


def test_a_session_is_searched_within_through_every_door(pool, browser):
    log = Transcript(pool, f"f{str(uuid.uuid4())[1:]}")  # which sorts after its subagent's file
    for n in range(46):
        log.says(f"Is quince {n} ripe?").hears("Soon.").uses("Bash", command="ls")
    Transcript(pool, log.id, name="agent-1.jsonl", isSidechain=True, agentId="a1").hears("Quinces!")
    Transcript(pool).says("Another quince")
    shown = pool.ask("sessions", "show", log.id, "--find", "quince", "--after", 45)
    assert (shown["matches"], [one["snippet"] for one in shown["found"]]) == (
        47,
        ["Is quince 45 ripe?", "Quinces!"],
    )
    assert "`--after 20`" in pool.run("sessions", "show", log.id, "--find", "quince").stdout
    answer = use(pool, "session_get", session_id=log.id, find="quince", after=30)
    assert (answer["found"][0]["snippet"], answer["next"]) == ("Is quince 30 ripe?", 40)

    def step(page, way):
        [link] = re.findall(rf'href="([^"]*)" data-step="{way}"', page)
        return browser.get(f"/sessions/{log.id}{html.unescape(link)}").text

    first = browser.get(f"/sessions/{log.id}?q=quince").text
    assert "1 of 47 matches" in first
    assert "2 of 47 matches" in step(first, "next")
    assert (found(last := step(first, "previous")), "47 of 47" in last) == ("Quinces", True)
    assert "quince 45 ripe" in text_of(step(last, "previous").partition("id=here")[2])
    assert "Nothing in this session" in browser.get(f"/sessions/{log.id}?q=pear").text


def test_an_agent_reads_a_long_event_to_its_end(rig):
    log = Transcript(rig).says(said := FILLER[:7000] + "The end.")
    [hit] = use(rig, "session_search", query="end")["hits"]
    pieces, after = [], 0
    while after is not None:
        answer = use(rig, "session_get", session_id=log.id, event=hit["event"], after=after)
        pieces.append(answer["events"][0]["text"].removesuffix("…"))
        after = answer.get("next")
    assert "".join(pieces) == said


def test_what_is_not_text_leaves_a_trace_in_its_place(pool, browser):
    log = Transcript(pool).says([IMAGE]).hears("A cat.")
    log.uses("Read", [IMAGE], file_path="/cat.png")
    log.uses("ToolSearch", [{"type": "tool_reference", "tool_name": "Grep"}], query="g")
    log.says("[Request interrupted by user for tool use]").says("Stop")
    log.hears("API Error: 529", isApiErrorMessage=True)
    events = pool.ask("sessions", "show", log.id, "--events")["events"]
    assert [one["text"] for one in events if one["kind"] != "call"] == [
        *("[image]", "A cat.", "[image]", "[tool_reference: Grep]"),
        *("[interrupted]", "Stop", "API Error: 529"),
    ]
    page = text_of(browser.get(f"/sessions/{log.id}").text)
    assert re.search(r"\[image\] A cat\..*\[interrupted\] User .* Stop API Error: 529", page)
    assert pool.ask("sessions", "show", f"{log.id}#{events[-1]['event']}")["events"]


def test_a_long_message_offers_its_rest_and_says_what_the_index_lacks(pool, browser, monkeypatch):
    monkeypatch.setattr(wording, "SPOKEN_LIMIT", 2 * len(FILLER))
    log = Transcript(pool).says(f"{FILLER}The end.").hears(FILLER * 3)
    pool.ask("index")
    page = browser.get(f"/sessions/{log.id}").text
    folds = re.findall(r'hx-get="([^"]*)"><summary class="meta">The whole of it', page)
    whole, cut = (browser.get(fold).text for fold in folds)
    assert ("The end." in page, "The end." in whole) == (False, True)
    assert ("only a part" in whole, "only a part" in cut) == (False, True)


def test_long_calls_say_what_is_left_out_and_stay_diffs_without_their_file(
    pool, browser, monkeypatch
):
    monkeypatch.setattr(reading, "HEAD", 3000)
    old, new = ("".join(f"{side} {n}\n" for n in range(400)) for side in ("before", "after"))
    log = Transcript(pool).says("Go")
    log.uses("Write", file_path="/a", content="".join(f"line {n}\n" for n in range(2000)))
    log.uses("Edit", file_path="/a", old_string=old, new_string=new, replace_all=False)
    log.uses("MultiEdit", file_path="/a", edits=[{"old_string": 'a\n"b"', "new_string": "a\nc"}])
    pool.ask("index")

    def fold(number, **params):
        return browser.get(f"/sessions/{log.id}/events/{number}", params=params).text

    assert re.search(
        r"\+line 0 .* characters are left out .*\+line 1999 .*The whole of it", text_of(fold(2))
    )
    assert "line 1000" in fold(2, whole=1)
    assert "only a part" not in fold(4)
    log.path.unlink()
    assert "<ins>+line 1999</ins>" in fold(2)
    for line in (
        "<del>-before 0</del>",
        "<ins>+after 0</ins>",
        "<ins>+after 399</ins>",
        "only a part",
    ):
        assert line in fold(4)
    assert text_of(fold(6)) == '/a a -"b" +c ok'
    assert "keeps only a part" in pool.run("sessions", "show", log.id, "--events").stdout


def test_on_a_phone_one_tap_shows_the_words(pool, site, visit):
    log = Transcript(pool).says(f"{FILLER}The medlar {HOSTILE} is ripe.\n{FILLER}Medlar again.")
    log.hears(f"{FILLER}A **sloe** gin.\n\n```damson\nx\n```\n{FILLER}")
    log.hears(f"|a|b|c|\n|-|-|-|\n|rowan|{'wide' * 20}|haw|")
    log.uses("Bash", f"{FILLER}loquat: 3 failed", command="make")
    log.uses("Write", file_path="/a.py", content=f"{FILLER}def greengage(): ...")
    log.uses("Edit", file_path="/a.py", old_string="a", new_string="b", reason="mulberry")
    log.write(log.record("custom-title", customTitle="The orchard"))
    helper = Transcript(pool, log.id, name="agent-1.jsonl", isSidechain=True, agentId="a1")
    helper.hears(f"{FILLER}I found a bilberry.")
    pool.ask("index")
    page = visit(PHONE)
    for words in (
        *(
            '"sloe gin"',
            "damson",
            "rowan haw",
            "loquat",
            "greenga*",
            "mulberry",
            "orchard",
            "bilberry",
            "medlar",
        ),
    ):
        page.goto(f"{site.url}/search?source=sessions&q={words}")
        page.locator(".rows a").click()
        mark = page.locator("mark#found")
        expect(mark).to_contain_text(words.strip('"')[:4])
        expect(mark).to_be_in_viewport(ratio=0.9)
        if words == "rowan haw":
            expect(page.locator("mark", has_text="haw")).to_be_in_viewport(ratio=0.9)
        bar = page.locator(".within").bounding_box()
        assert mark.bounding_box()["y"] > bar["y"] + bar["height"], words
        fits(page)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("mark", has_text="Medlar").last).to_be_in_viewport()
