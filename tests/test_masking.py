"""What is masked, and what is left as it was written."""

import json
import random
import re
import shlex
import string
import subprocess
import sys
from urllib.parse import quote

import pytest

from longwatch.claude.events import Event, EventKind
from longwatch.recall.sessions import wording
from longwatch.scrub import MASK, scrub

pytestmark = pytest.mark.rules


def passwords(count, seed):
    """As a password manager makes them: letters of both cases, a digit and a symbol at least."""
    chance = random.Random(seed)
    kinds = (string.ascii_lowercase, string.ascii_uppercase, string.digits, string.punctuation)
    for _ in range(count):
        letters = [chance.choice(kind) for kind in kinds]
        letters += chance.choices("".join(kinds), k=chance.randint(6, 28))
        chance.shuffle(letters)
        yield "".join(letters)


def as_is(password):
    return password


def unquoted(password):
    return password.lstrip("\"'`")


def in_double_quotes(password):
    return json.dumps(password)[1:-1]


def in_shell_quotes(password):
    return shlex.quote(f"{password} ")[1:-2]


# A text, and how a password is written in it.
FORMS = {
    'export DB_PASSWORD="{}" && make run': in_double_quotes,
    "PGPASSWORD='{}' psql shop": in_shell_quotes,
    "HOST=db\nSMTP_PASS={}\nPORT=25": unquoted,
    "login --password '{}' --verbose": in_shell_quotes,
    "mysql -u root -p'{}' shop": in_shell_quotes,
    "curl -u 'me:{}' https://host/": in_shell_quotes,
    "db:\n  password: {}\n  port: 5432": unquoted,
    "db:\n  secret_key: '{}'  # rotate": lambda password: password.replace("'", "''"),
    "db:\n  password: >-\n    {}\n  port: 5432": as_is,
    '- name: DB_PASSWORD\n  value: "{}"\n- name: PORT': in_double_quotes,
    '{"user":"me","password":"{}","port":5432}': in_double_quotes,
    '{"body": "{\\"api_key\\": \\"{}\\"}"}': lambda p: in_double_quotes(in_double_quotes(p)),
    'connect(user="me", password="{}")': in_double_quotes,
    "postgresql://me:{}@db.example:5432/shop": as_is,
    "https://host/login?user=me&password={}&next=home": lambda password: quote(password, safe=""),
    "GET /\nX-Api-Key: {}\nAccept: */*": unquoted,
    'curl -H "Authorization: Bearer {}" https://host/': in_double_quotes,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_generated_password_is_masked_whole_and_nothing_else_is(form):
    wanted = form.replace("{}", MASK)
    for password in passwords(200, seed=form):
        assert scrub(form.replace("{}", FORMS[form](password))) == wanted, password
    assert scrub(wanted) == wanted


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ('DB_PASSWORD="{}"', "Xk9&mP2vLq7Tz"),
        ('password = "{}"', "correct horse battery staple"),
        ("password: {}\nuser: me", "Xk9&mP2 and the rest"),
        ("DB_PASSWORD={} make run", "Summer(2026)!"),
        ("DB_PASSWORD='{}'", "$ecret"),
        ("password: {}", "Grüße&Küsse1"),
        ("password: {}", "48151623"),
        ('DB_PASSWORD="{}', "Xk9&mP2 was cut he"),
        ("It is `DB_PASSWORD={}`, I think", "Xk9;mP2,vLq"),
        ("It is there (password: {}) now", "Xk9(mP2)vLq"),
        ('{"env":"DB_PASSWORD={}\\nPORT=1","id":2}', "Xk9&mP2vLq"),
        ("Server=db;Password={};Database=shop", "Xk9&mP2vLq"),
        ("<password>{}</password>", "Xk9&amp;mP2"),
        ('password := "{}"', "Xk9&mP2vLq"),
        ('password: str = "{}"', "Xk9&mP2vLq"),
        ('os.environ["DB_PASSWORD"] = "{}"', "Xk9&mP2vLq"),
        ("CREATE USER me PASSWORD '{}';", "Xk9&mP2vLq"),
        # As version 1 of the indexes and pages holds them.
        ('DB_PASSWORD="{}"', "[masked]&mP2vLq7Tz"),
        ("password: {}", "[masked];tail"),
        ("login(password='{}')", "[masked];"),
        ("redis://:{}@host", "[masked]@ab/c9"),
    ],
)
def test_a_value_is_masked_to_its_end(form, value):
    assert scrub(form.replace("{}", value)) == form.replace("{}", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "password = read_password(); connect(user=user, password=args.password)",
        'token = os.environ["GITHUB_TOKEN"] or tokens[i+1]',
        'user_pass, host = netloc.rsplit("@", 1); send({ _csrf_token: csrfToken })',
        'def show(conn, %{"token" => token}) do',
        "def sign(private_key: PrivateKeyTypes, public_key: ed25519.Ed25519PublicKey)",
        'print(f"password={password!r}"); word_token = r"[A-Z]+"',
        "mysql://<user>:<password>@<host>/<name>",
        "secret = base64.b64encode(raw).decode()",
        'SECRET_KEY=env("SECRET_KEY")',
        "def login(password: Optional[str] = None, token: string): ...",
        '{"input_tokens":123456,"output_tokens":789,"token":null,"secret":false}',
        'DB_PASSWORD="$DB_PASSWORD" API_TOKEN=${API_TOKEN} SECRET=$(cat /run/secret)',
        'password: "{{ vault_password }}"\ntoken: ${{ secrets.GITHUB_TOKEN }}',
        'getpass("Password: ").strip(); print("token: " + token + ", and so on")',
        '"password": "Enter your password"',
        'tokenizer = "bert-base-uncased"; password_file = "/run/secrets/db1"',
        "if password == expected_value1 and token != other2: pass",
        "The password: choose a long one. A bearer token goes in the header.",
        "http://localhost:5173/@vite/client and https://host:8080/users?mail=me@example.com",
        '{"url":"https://example.com","mail":"me@example.com"}',
        "postgresql://me:${DB_PASSWORD}@db/shop",
        "Authorization: Bearer <your-token>",
        "src/auth/token.py:120:def refresh(self) and tests/secrets:12:x",
        "Use --password to give it, or --token TOKEN.",
    ],
)
def test_code_and_prose_are_left_alone(text):
    assert scrub(text) == text


def test_the_shortcut_for_evident_values_changes_no_result(monkeypatch):
    chance = random.Random(1)
    names = ["DB_PASSWORD", "- password", "(secret", "'token", "max_tokens", "a_key", "curl -u me"]
    joints = ["=", ":", ": ", " = ", " == ", '": ', ": >-\n  "]
    pieces = [*"aZxk19" * 8, *string.punctuation, " ", "os.", "null"]
    texts = [
        f"{chance.choice(names)}{chance.choice(joints)}{quote}"
        f"{''.join(chance.choices(pieces, k=chance.randint(4, 8)))}{quote}"
        f"{chance.choice(['', chr(10), ' b', 'b' + quote, quote, ')'])}"
        for quote in ["", "", '"', "'"] * 3000
    ]
    quick = list(map(scrub, texts))
    monkeypatch.setattr("longwatch.scrub._EVIDENT", re.compile("(?!)"))
    assert [text for text, masked in zip(texts, quick, strict=True) if scrub(text) != masked] == []


def test_a_line_that_repeats_the_start_of_a_secret_does_not_stall():
    """Each would take minutes if the work grew with the square of its length."""
    starts = [
        *("eyJ", "eyJaaaaaaaa.", "token=", "token=aaaa.", 'token="', 'token=\\"', "token", "://a:"),
        *("://a:@", "-----BEGIN PRIVATE KEY", "curl ", "--password ", "sk-", "password: a "),
        *("password=${", "<password>", "token='a'"),
    ]
    program = (
        "import sys; from longwatch.scrub import scrub\n"
        "for start in sys.argv[1:]: scrub(start * (300_000 // len(start)) + ' .eyJ @')"
    )
    assert subprocess.run([sys.executable, "-c", program, *starts], timeout=60).returncode == 0


def test_clipping_a_long_result_does_not_part_a_secret_from_its_name():
    for length in range(20, 60):
        lines = (f"DB_PASSWORD={'Zx9&' * length}" for _ in range(40))
        [event] = wording.kept([Event(EventKind.RESULT, "\n".join(lines))])
        assert "Zx9" not in event.text
