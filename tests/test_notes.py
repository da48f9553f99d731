"""Notes as people read them: on the dashboard, and whole through every other door."""

import os
import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from longwatch.access.callers import CLI
from longwatch.recall import indexing
from longwatch.recall.finding import Finder
from longwatch.recall.progress import IndexProgress
from longwatch.recall.vaults import outline
from longwatch.web.pages import notes as notes_page
from longwatch.web.pages.note_html import NoteHtml, Page
from tests.support.browser import HOSTILE, PHONE, fits
from tests.support.site import client
from tests.support.tools import use

pytestmark = pytest.mark.rules

GIF = (
    b"GIF89a"
    + struct.pack("<HH", 1, 1)
    + b"\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
)
FILLER = "Some words that fill a paragraph of the note. " * 8 + "\n\n"
LONG = (
    f"{FILLER * 200}## Far down\n\n> [!tip]- Folded\n> The quinces are ripe.\n\n{FILLER * 40}End."
)
NOTES = {
    "Home.md": "---\nup: '[[Plan#Why?]]'\ntags: work/shop\n---\n![[dot.gif]] [[Long#Far down]]",
    "work/Plan.md": "# Why?\nTo sell.\n## Later\nMore. ^soon\n# Not\n- a\n- b\n\n^list\n\n#work",
    "work/[old] Loop.md": "Round ![[Loop]]",
    "Loop.md": "Again ![[Loop]] ![[Gone.pdf]] ![[Books.base#All]] [[keys.txt]]",
    "Long.md": LONG,
    "files/Books.base": "views: []",
    "files/dot.gif": GIF,
    "keys.txt": "private",
}


@pytest.fixture
def vault(pool):
    root = pool.root / "notes"
    for name, text in NOTES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    os.utime(root / "work/Plan.md", (0, 0))
    pool.configure(recall={"vaults": [{"path": str(root)}]})
    indexing.run(pool.runtime, IndexProgress())
    return root


@pytest.fixture
def render(pool, vault):
    with Finder(pool.runtime, CLI).vaults.opened("notes") as graph:
        yield lambda text: NoteHtml(Page(graph), "Home.md", text).text(
            outline.Stretch(0, len(text))
        )


PLAN = 'href="/notes/notes/work/Plan.md'
SHOWN = {
    "[[plan|the *plan*]]": f'<a {PLAN}">the *plan*</a>',
    "[[Plan#Why]]": f'<a {PLAN}?at=h-why#h-why">Plan &gt; Why</a>',
    "[a](work/Plan.md#^soon)": f'<a {PLAN}?at=b-soon#b-soon">a</a>',
    "|a|b|\n|-|-:|\n|[[Plan\\|p]]|1<br>2|": f'<a {PLAN}">p</a></td>\n<td class="right">1<br />\n2',
    "[[Nobody]]": '<a class="missing" href="/notes/notes/Nobody">',
    "[[../../sign-out]]": 'href="/notes/notes/..%2F..%2Fsign-out"',
    "See https://a.test/x_(y).": 'x_(y)" rel="noreferrer">https://a.test/x_(y)</a>.',
    "`[[Plan]] #no` x#no #12": "<code>[[Plan]] #no</code> x#no #12",
    "## What is [[Plan]]?": '<h2 id="h-what-is-plan">',
    "- a\n- b ^Id": '<li id="b-id">b</li>',
    "> q\n\n^id": '<blockquote id="b-id">',
    "#Work/Shop": '<a class="tag" href="/notes/notes?tag=work%2Fshop">#Work/Shop</a>',
    "- [x] done": '<li class="task ticked">\n<input type="checkbox" disabled checked>done',
    "- [ ] open": '<input type="checkbox" disabled>open',
    "==a **b**== ~~c~~": '<span class="highlight">a <strong>b</strong></span> <s>c</s>',
    "a %%b%% c": 'a <span class="comment">%%b%%</span> c',
    "%%\na\n\nb\n%%\nc": '<span class="comment">%%\na\n\nb\n%%</span><p>c</p>',
    "$a*b*c$ for $5 or $6": '<span class="math">$a*b*c$</span> for $5 or $6',
    "> [!Warning]\n> a": '"warning">\n<div class="title">Warning</div><p>a</p>\n</aside>',
    "> [!faq]- *Why*\n> a": 'data-kind="faq">\n<summary class="title"><em>Why</em></summary>',
    "> [!faq]+ Why": 'data-kind="faq" open="">',
    "a[^x] b^[c]\n\n[^x]: d\n    e": '<li id="footnote-1"><p>d<br />\ne</p>',
    "![[dot.gif|40]]": '/files/dot.gif" alt="files/dot.gif" width="40">',
    "![a](files/dot.gif)": '<img src="/attachments/notes/files/dot.gif" alt="a">',
    "![a](https://a.test/x.png)": '"noreferrer">a</a> <span class="meta">It is not in the vault',
    "![[Plan#Why?]]": "<p>To sell.</p>\n<h2>Later</h2>\n<p>More.</p>\n</div>",
    "![[Plan#^list]]": "</p><ul>\n<li>a</li>\n<li>b</li>\n</ul>\n</div>",
    "![[Plan#Never]]": "There is no such heading or block.",
    "![[Loop]]": "Open it to read it.",
    "![[Long]] ![[Long]]": "It is too long to show here.",
}


def test_obsidians_syntax(render):
    wrong = {text: html for text, part in SHOWN.items() if part not in (html := render(text))}
    assert not wrong, repr(wrong)


def test_no_text_makes_a_page_run_or_fetch_anything(render):
    signs = [*"[]()!|#^\"'<>\n$", "[[", "]]", "![[", "==", "%%", "> [!", "- [x] ", "[^a]", ": "]
    hostile = [HOSTILE, "javascript:x", "https://a.test", "//a.test", "dot.gif", '" onload="x']

    @settings(max_examples=100)
    @given(st.lists(st.sampled_from(signs + hostile), max_size=20))
    def check(pieces):
        for name, attributes in re.findall(r"<(\w+)([^>]*)>", render("".join(pieces))):
            found = dict(re.findall(r'([\w-]+)="([^"]*)"', attributes))
            assert name != "script"
            assert not any(key.startswith(("on", "style")) for key in found)
            assert found.get("src", "/attachments/notes/").startswith("/attachments/notes/")
            assert found.get("href", "#").startswith(("#", "/notes/notes", "https://"))

    check()


def test_attachments_are_known_and_none_is_missing_where_only_the_index_was_shipped(pool, vault):
    def attachments():
        found = pool.ask("notes", "show", "[[loop|x]]")["neighbors"]
        return {one["path"]: "missing" in one for one in found if "attachment" in one}

    assert attachments() == {"files/Books.base": False, "Gone.pdf": True, "keys.txt": False}
    assert pool.ask("notes", "show", "Books.base")["neighbors"] == [
        {"path": "Loop.md", "in": ["embeds"]}
    ]
    [index] = pool.paths.indexes.glob("vault-*")
    shipped = {"path": str(pool.project), "index": str(index), "read_only": True}
    pool.configure(recall={"vaults": [shipped]})
    assert attachments() == {"Books.base": False, "Gone.pdf": False}


def test_only_attachments_inside_the_vault_are_handed_out(pool, vault, browser):
    (secret := pool.root / "secret.gif").write_text("private")
    (vault / "out.gif").symlink_to(secret)
    (vault / "in.gif").symlink_to("keys.txt")
    (vault / ".hidden.gif").write_text("private")
    (vault / "a.svg").write_text(f"<svg>{HOSTILE}</svg>")
    (vault / "a.pdf").write_text("%PDF")
    for name in (
        "keys.txt",
        "out.gif",
        "in.gif",
        ".hidden.gif",
        "..%2Fsecret.gif",
        secret,
        "%00.gif",
    ):
        assert browser.get(f"/attachments/notes/{name}").status_code == 404, name
        assert "private" not in browser.get(f"/notes/notes/{name}").text
    assert "sandbox" in browser.get("/attachments/notes/a.svg").headers["content-security-policy"]
    assert "attachment" in browser.get("/attachments/notes/a.pdf").headers["content-disposition"]
    assert "views: []" in browser.get("/notes/notes/Books.base").text
    assert "Round" in browser.get("/notes/notes/work/[old] Loop.md").text
    assert '![[dot.<mark id="found">gif' in browser.get("/notes/notes/Home.md?q=gif").text


def test_a_long_note_is_whole_through_every_door(pool, vault, browser):
    assert pool.ask("notes", "show", "Long")["text"] == LONG
    assert LONG in pool.run("notes", "show", "Long").stdout
    with client(pool, "read") as api:
        assert api.get("/api/v1/notes/notes/Long.md").json()["text"] == LONG
        listed = api.get("/api/v1/notes", params={"limit": 2, "after": 2}).json()
    assert (listed["total"], listed["notes"][0]["path"]) == (5, "Loop.md")

    assert "note_get" in use(pool, "graph_neighbors", path="Long")["rest"]
    text, answer = "", {"next": 0}
    while "next" in answer:
        answer = use(pool, "note_get", path="Long", after=answer["next"])
        text += answer["text"]
    assert text == LONG

    pages = [browser.get(f"/notes/notes/Long.md?part={part}").text for part in (0, 2)]
    assert "Part 1 of 2" in pages[0]
    assert "".join(pages).count(FILLER.strip()) == 240
    (vault / "Long.md").write_text(f"Ripe quinces.\n\n{LONG}")
    pool.ask("index")
    assert "Part 2 of 2" in browser.get("/notes/notes/Long.md?q=quinces+are+ripe").text


@pytest.mark.parametrize(
    "body",
    ["x" * 150_000, "a b " * 40_000, f"{'a' * 40_000}\n\n```\n{FILLER * 60}```"],
    ids=["a word", "a line", "code"],
)
def test_the_parts_of_any_note_make_it_up(body):
    parts = [part.of(body) for part in outline.parts(body)]
    assert "".join(parts) == body
    assert all(len(part) <= outline.PART + 1 and part.count("```") % 2 == 0 for part in parts)


def test_filters_narrow_notes(pool, vault):
    def listed(*words):
        return [note["path"] for note in pool.ask("notes", "list", *words)["notes"]]

    def found(*words):
        return [hit["path"] for hit in pool.ask("search", "sell", "--in", "vault", *words)]

    assert listed("--tag", "#Work") == ["Home.md", "work/Plan.md"]
    assert listed("work", "--since", "1d") == ["work/[old] Loop.md"]
    assert found("--until", "1d") == found("--project", vault / "work") == ["work/Plan.md"]
    assert found("--since", "1d") == found("--project", "shop") == []


def test_a_vault_is_browsed_by_folder_and_time_and_no_list_ends_in_silence(
    vault, browser, monkeypatch
):
    def listed(query):
        page = browser.get(f"/notes/notes?{query}").text
        return re.findall(r'<li class="spread">\s*<a[^>]*>([^<]*?) ?<', page), page

    assert listed("")[0] == ["work", "Home", "Long", "Loop"]
    assert listed("folder=work")[0] == ["[old] Loop", "Plan"]
    assert listed("folder=work&since=1d")[0] == ["[old] Loop"]
    monkeypatch.setattr(notes_page, "PER_PAGE", 2)
    assert re.search(r'1 to 2 of 3</span>\s*<a href="/notes/notes\?after=2">Next', listed("")[1])
    assert listed("after=2")[0] == ["Loop"]
    monkeypatch.setattr(notes_page, "MOST_LINKS", 1)
    assert "Not every link" in browser.get("/notes/notes/Loop.md").text
    assert "Not every link" not in browser.get("/notes/notes/Loop.md?all_links=1").text


@pytest.mark.stack
def test_notes_are_browsed_followed_and_found_on_a_phone(pool, vault, site, visit):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in vault.rglob("*")}

    before, page = stamps(), visit(PHONE)
    page.get_by_role("link", name="Search").click()
    page.get_by_role("link", name="Browse the notes").click()
    page.get_by_role("link", name="#work/shop").click()
    page.locator(".rows").get_by_role("link", name="Home").click()
    expect(page.locator(".prose img")).to_have_js_property("naturalWidth", 1)
    page.get_by_role("link", name="Long > Far down").click()
    expect(page.get_by_role("heading", name="Far down")).to_be_in_viewport()
    expect(page.locator("#links-in")).to_contain_text("Home")
    fits(page)

    page.goto(f"{site.url}/search?q=quince")
    page.get_by_role("link", name="Long", exact=True).click()
    expect(page.locator("#found")).to_have_text("quinces")
    expect(page.locator("#found")).to_be_in_viewport()
    assert stamps() == before
