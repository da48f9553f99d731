"""Files as people write them are read. Those past a limit are refused in little memory and time."""

import contextlib
import itertools
import json
import os
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from longwatch.errors import BadInput
from longwatch.recall.vaults.note import Note
from longwatch.tickets.importing import tickets_in
from tests.support import preloaded, site
from tests.support.rig import refusal, until

pytestmark = pytest.mark.rules

CAPS = (250 << 20, 20)  # bytes more than a started command has, and seconds of CPU
TWO = [{"title": "a"}, {"title": "b", "metadata": {"n": [1]}}]


def capped(rig, *args):
    argv, endless = rig.argv(*args)[3:], Path("/dev/zero")
    return preloaded.run(argv, stdin=endless, env=rig.env, cwd=rig.project, caps=CAPS)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(TWO),
        json.dumps(TWO, indent=2),
        "\n".join(json.dumps(one, indent=2) for one in TWO),
        "".join(json.dumps([one]) for one in TWO),
        ",\n".join(map(json.dumps, TWO)),
    ],
)
def test_an_import_may_be_an_array_or_spread_over_lines(text):
    assert list(dict(tickets_in(text, "f")).values()) == TWO


def test_no_ticket_is_lost_where_a_long_import_is_read_in_parts():
    tickets = [{"title": str(number), "body": "x" * 700_000} for number in range(12)]
    found = dict(tickets_in(json.dumps(tickets), "f"))
    assert list(found.values()) == tickets
    assert list(found)[-1] == "f, line 1, ticket 12: "


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[\n{"title": "a"},\n{"title": "b"}', "f ends before its list does"),
        ('{}\n{\n"title": "a"\n"body": "b"}', "line 2: .*delimiter in line 4"),
        ('{}\n{"title":\u00a0"a"}', "line 2: .*invisible character U.00A0"),
        ("{\u201ctitle\u201d: 1}", "line 1: .*curly quotes"),
        ('{"title": "a",}', "line 1: .*remove the last comma"),
        ("```json\n{}\n```", "line 1: .*remove the lines of backticks"),
        ('[{}, "b"]', "line 1, ticket 2: this is not one JSON object"),
    ],
)
def test_a_broken_import_is_refused_with_its_line_and_cause(text, words):
    with pytest.raises(BadInput, match=words):
        list(tickets_in(text, "f"))


def test_endless_and_swollen_input_is_refused_under_a_cap(pool):
    pool.add("x")
    swollen, many = pool.project / "swollen.json", pool.project / "many.jsonl"
    many.write_text('{"title": "x"}\n' * 4_000_000)  # within the limit of bytes
    swollen.write_text('{"title": "x", "metadata": {"a": [' + "[]," * 8_000_000 + "[]]}}")
    for args, words in (
        (("ticket", "import", "/dev/zero"), "over the limit of 64 MB"),
        (("ticket", "import", swollen), "line 1: this ticket is over the limit of 4 MB"),
        (("ticket", "import", many), "over the limit of 100,000 tickets"),
        (("ticket", "comment", 1, "-"), "Standard input is over the limit"),
        (("tell", "-"), "Standard input is over the limit"),
        (("notify", "-"), "Standard input is over the limit"),
        (("memory", "add", "-"), "Standard input is over the limit"),
        (("restore", "/dev/zero"), "backup"),
        (("ticket", "add", "x", "--body-file", "/dev/zero"), "over the limit of 1 MB"),
        (("ticket", "add", "x", "--schema", swollen), "over the limit of 64 KB"),
    ):
        assert words in refusal(capped(pool, *args), 2)


def test_settings_that_would_swell_are_refused_under_a_cap(rig):
    for text, words in (
        ("a." * 200_000 + "a = 1", "nested too deeply"),
        ("a = " + "[" * 400_000, "nested too deeply"),
        ("a = " + "9" * 5000, "too long a number"),
        (f'[pressure]\nreserve = "{"9" * 500_000}"', "must be a size"),
        ("#" * (2 << 20), "over the limit of 1 MB"),
    ):
        rig.paths.config.write_text(text)
        said = refusal(capped(rig, "ticket", "list"), 2)
        assert words in said
        assert len(said) < 300


def test_job_files_that_would_swell_are_refused_under_a_cap_and_spare_the_others(pool):
    nested = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
    cases = {
        "nested": (f"a0: &a0 x\n{nested}", "over 10,000 values"),
        "repeated": (f"name: &a {'x' * 50_000}\ncollect: [{'*a, ' * 9000}]\n", "over 2 MB"),
        "long": (f"collect: [{'a,' * 400_000}]\n", "over 10,000 values"),
        "deep": ("collect: " + "[" * 400_000 + "\n", "nested too deeply"),
        "spaces": (f"schedule: *{' ' * 200_000}'\n", "line 2"),
    }
    (folder := pool.runtime.jobs_dir).mkdir()
    for name, (fields, _) in cases.items():
        (folder / f"{name}.md").write_text(f"---\n{fields}---\nLook.")
    (folder / "good.md").write_text("---\nschedule: '@daily'\n---\nLook.")
    (folder / "endless.md").symlink_to("/dev/zero")
    os.mkfifo(folder / "pipe.md")
    cases |= {"endless": ("", "over the limit of 1 MB"), "pipe": ("", "is a pipe")}

    found = {job["name"]: job for job in json.loads(capped(pool, "job", "list", "--json").stdout)}
    assert found["good"]["next_run"]
    for name, (_, words) in cases.items():
        assert words in str(found[name])

    imported = capped(pool, "job", "import", folder.rename(pool.root / "tasks"), "--json")
    notes = {job["name"]: job["note"] for job in json.loads(imported.stdout)}
    assert notes.pop("good") is None
    assert [name for name, (_, words) in cases.items() if words not in notes[name]] == []


def test_properties_that_aliases_would_swell_stay_in_the_notes_text():
    text = f"---\na: &a see [[{'x' * 30_000}]]\nb: [{'*a,' * 10_000}]\n---\nbody"
    note = Note.parse("n.md", text)
    assert (note.properties, note.body) == ({}, text)


def test_a_huge_note_is_skipped_without_being_read(rig):
    (vault := rig.root / "vault").mkdir()
    (vault / "small.md").write_text("A quince.")
    with (vault / "huge.md").open("wb") as file:
        file.truncate(4 << 30)
    rig.configure(recall={"vaults": [{"path": str(vault)}]})
    [skipped] = json.loads(capped(rig, "index", "--json").stdout)["skipped"]
    assert skipped.endswith("huge.md: it is over the limit of 10 MB")
    assert [hit["snippet"] for hit in rig.ask("search", "quince")] == ["A quince."]


@pytest.mark.stack
def test_a_request_of_a_gigabyte_is_refused_without_being_kept(rig):
    rig.configure(web={"enabled": True})

    def is_up():
        with contextlib.suppress(httpx.TransportError):
            return web.get("/api/v1/tickets").is_success

    with (
        site.client(rig, "admin") as web,
        subprocess.Popen(rig.argv("role", "web"), env=rig.env, cwd=rig.project) as server,
    ):
        try:
            until(is_up)
            process = psutil.Process(server.pid)
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + CAPS[0],) * 2)
            process.rlimit(psutil.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + CAPS[1],) * 2)
            body = itertools.repeat(b" " * (1 << 20), 1024)
            refused = web.post("/api/v1/tickets", content=body)
            assert (refused.status_code, "limit of 2 MB" in refused.text) == (413, True)
            assert is_up()
        finally:
            server.kill()
