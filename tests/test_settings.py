import codecs
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.config.load import Source, parse
from longwatch.config.text import decode
from longwatch.config.units import parse_duration, parse_size
from longwatch.errors import BadInput

pytestmark = pytest.mark.rules


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "[tickets]\nmax_runing = 2",
            "tickets.max_runing is not a setting; did you mean tickets.max_running?",
        ),
        ("[Tickets]\nmax_running = 2", "did you mean tickets?"),
        ("max_running = 2", "did you mean tickets.max_running?"),
        ("[profiles.a]\nalow = []", "did you mean profiles.a.allow?"),
        (
            "[tickets]\nmax_running = 0",
            "tickets.max_running (0) must be greater than or equal to 1.",
        ),
        ("[tickets]\nmax_running = true", "tickets.max_running (True) must"),
        ('[tickets]\ntimeout = "soon"', "tickets.timeout ('soon') must be a duration such as"),
        ('[tickets]\ntimeout = "0s"', "must be longer than zero"),
        ('[agent]\ncommand = "claude"', "agent.command ('claude') must be a list"),
        ('[agent]\nautonomy = "all"', "must be 'edit', 'contained', 'develop' or 'full'"),
        ('[orchestrator]\nworkdir = "shop"', "must be a full path"),
        ('[orchestrator]\nsession = "a:b"', "must be made of letters"),
        ('[profiles.a]\nkind = "command"', "profiles.a needs a command"),
        ('[profiles.a]\ncommand = ["x"]', 'needs kind = "command"'),
        ("[telegram]\nchat_id = 5", "telegram needs both token_file and chat_id"),
        ('timezone = "Mars/Olympus"', "must be a time zone"),
        ('broker_url = "amqp://me:hush@host"', "broker_url must start with redis://"),
        ("[context]\nsoft = 0.9", ": context.soft (0.9) must be below context.critical (0.85)."),
        ('[context]\nrotate = "3am"', "context.rotate ('3am') must be a cron line"),
        ('[pressure]\nreserve = "lots"', "pressure.reserve ('lots') must be a size"),
        (
            '[projects.a]\nprofile = "b"',
            "config.toml: projects.a.profile ('b') must name a profile.",
        ),
        ('[notify.a]\nurl = "host/done"', "notify.a.url must start with http://"),
        ("[notify.a]", "notify.a.url is missing."),
        ('[projects.a]\nverify = "npm\u00a0test"', "has a non-breaking space"),
        ("```toml\n[tickets]\n```", "remove the lines of backticks"),
        pytest.param("a = " + "[" * 5000, "is nested too deeply", id="deep"),
        ("tickets = 3", "must be a section, written [tickets]"),
        ("[agent]\nautonomy = \u201cedit\u201d", "line 2, column 12); replace its curly quotes"),
    ],
)
def test_a_wrong_setting_is_named_with_its_fix(text, words):
    with pytest.raises(BadInput) as refused:
        parse(text, "config.toml")
    assert words in str(refused.value)
    assert str(refused.value).startswith("config.toml")
    assert "\n" not in str(refused.value)


def test_the_environment_overrides_the_file_key_by_key(monkeypatch):
    monkeypatch.setenv("LONGWATCH_TICKETS__MAX_RUNNING", "7")
    monkeypatch.setenv("LONGWATCH_AGENT__PASS_ENV", '["A"]')
    monkeypatch.setenv("LONGWATCH_AGENT__ENV__MY_NAME", "1")
    monkeypatch.setenv("LONGWATCH_TICKET_ID", "3")
    settings = parse("[tickets]\nmax_running = 2\nmax_attempts = 9", "config.toml")
    assert (settings.tickets.max_running, settings.tickets.max_attempts) == (7, 9)
    assert (settings.agent.pass_env, settings.agent.env) == (["A"], {"MY_NAME": "1"})


@pytest.mark.parametrize(
    "variable", ["LONGWATCH_TIKETS__TIMEOUT", "LONGWATCH_TICKETS__TIMOUT", "LONGWATCH_FLOWER__PORT"]
)
def test_a_wrong_variable_is_named(monkeypatch, variable):
    monkeypatch.setenv(variable, "nonsense")
    with pytest.raises(BadInput, match=f"^{variable}"):
        parse("", "config.toml")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["bom", "crlf", "utf-16"],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, save):
    (tmp_path / "config.toml").write_bytes(save("# é\n[tickets]\nmax_running = 5\n"))
    assert Source.read(tmp_path / "config.toml").settings.tickets.max_running == 5


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_comes_back_as_it_was_saved(text, encoding):
    assert decode(text.encode(encoding), "a") == text


@pytest.mark.parametrize("raw", [b"rm caf\xe9", b"rm caf\xe9s", "Größe".encode() + b"\xe9"])
def test_an_encoding_is_never_guessed(raw):
    with pytest.raises(BadInput, match=r"a\.md is not UTF-8; save it as UTF-8"):
        decode(raw, "a.md")


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("1h30m", 5400), ("10 Min", 600), (45, 45), ("1.5s", 1.5), ("2d", 172800)],
)
def test_durations(typed, seconds):
    assert parse_duration(typed) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("typed", "size"), [("500MiB", 500 << 20), ("1.5 GB", 1_500_000_000), ("2g", 2 << 30), (7, 7)]
)
def test_sizes(typed, size):
    assert parse_size(typed) == size
