"""Takes out of a text what must not be stored: secrets, colours and encoded blobs.

The work is linear in the text: a value is judged by its beginning, and read to its end only once.
Scrubbing twice changes nothing, and a value of which only the head is masked loses its tail too.

A group under a possessive quantifier must be atomic, as in ``(?>ab)*+``. Python before 3.11.5,
which Debian 12 has, otherwise keeps what a failed repeat has read.
"""

import functools
import re
from collections.abc import Iterator
from enum import Enum, auto

MASK = "[masked]"
_SIGHT = 200  # characters on each side of a value's start by which it is judged

Span = tuple[int, int]

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|[\x00\x1b]")
_BLOB = re.compile(
    r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}={0,2}|(?:(?<![^\n])[A-Za-z0-9+/]{60,}\r?\n){4,}"
)
# For a quick test for a blob: every base64 letter becomes x, and the end of a line n.
_BLOB_LETTERS = bytes(
    ord("x" if c in "+/" or (c.isascii() and c.isalnum()) else "n" if c in "\r\n" else " ")
    for c in map(chr, range(256))
)
_LONG_BLOB, _BLOB_LINE = b"x" * 200, b"x" * 60 + b"n"

# By its sign: a pattern of one length that every such key contains, and that ends in a rare
# character. Each begins with a literal, which makes it quick. Group 1, if there is one, stays.
_KEYS = {
    "sk-": r"sk-(?<![\w-]sk-)(?:ant-[\w-]{10,}|(?=[\w-]*[A-Z\d])[\w-]{20,})",
    "k_live_": r"k_live_\w{16,}",
    "k_test_": r"k_test_\w{16,}",
    "gh._": r"gh[pousr]_[A-Za-z0-9]{20,}",
    "github_pat_": r"github_pat_\w{20,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "xox.-": r"xox[abeprs]-[\w-]{10,}",
    "A.IA": r"A[KS]IA[A-Z0-9]{16}\b",
    "AIz": r"AIza[\w-]{35}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "hf_": r"hf_[A-Za-z]{30,}",
    "pypi-": r"pypi-AgE[\w-]{20,}",
    "lw_": r"lw_[\w-]{43}",
    # An attempt ends where the next would begin, so no stretch is read twice.
    r"\.eyJ": r"eyJ(?>(?!eyJ)[\w-])*+\.eyJ[\w-]{8,}+\.[\w-]*",
    ":AA": r"(:)(?<=\d{6}:)AA[\w-]{30,}",
    # Without its last line, only what looks like a key goes: prose may name the first.
    "PRIVA": r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*+-*+"
    r"(?:(?>[^-]|-(?!----)){0,12000}+-----END [A-Z ]*-----"
    r"|(?:[^A-Za-z]{1,20}[A-Za-z0-9+/=]{16,})*)",
}
# Up to the last @, since people paste passwords into URLs unescaped. A port and a path are none.
_IN_URL = re.compile(
    r"""://[^\s:/"'\[]*+:(?!(?:\d{2,5}|\$\{\w+\})(?:/[a-z@][a-z]|/v\d|/?\?[a-z]{2}))"""
    r"""((?:(?!://|["'],["'])\S)+)@(?=[\w\[$<{/])"""
)


class _Name(Enum):
    """How much what stands before a value says about it."""

    PASSWORD = auto()  # even a plain word is a secret
    TOKEN = auto()  # parsers have tokens too
    HINT = auto()  # only a value that looks random is one


# Sought in lower case. Each pattern ends where its value begins.
_GIVEN = (
    r"""(?P<rest>[\w-]{0,20}+)(?:\\?["']\]?|\*\*)?[ \t]{0,40}+"""
    r"""(?::[ ]?\w{1,20} =|(?:===?|=>|:=)(?=[ "'])(?<=[ "']..)|=>?(?= )|=|:(?!:)(?:\*\*(?= ))?)"""
    r"[ \t]{0,40}+(?:[|>][-+]?\r?\n[ \t]{1,40}+)?"
)
_LISTED = r"""["']?\r?\n[ \t]{1,40}value: """  # as Kubernetes gives a variable
_OPENINGS = [
    (sign, name, pattern.replace("SIGN", re.escape(sign)))
    for signs, name, pattern in (
        (["passw"], _Name.PASSWORD, rf"SIGN(?:or)?d?(?:{_GIVEN}|{_LISTED}| (?:is )?(?=['\"]))"),
        (["secret"], _Name.PASSWORD, rf"SIGN(?:[_-]?key)?(?:{_GIVEN}|{_LISTED})"),
        (["passphrase", "_pass", "_pwd", ";pwd"], _Name.PASSWORD, rf"SIGN\b{_GIVEN}"),
        (["<passw"], _Name.PASSWORD, r"SIGN(?:or)?d>(?=[^\n<]{1,200}+</passw)"),
        (["--passw"], _Name.TOKEN, r"SIGN(?:or)?d (?!--?[a-z]+\b(?![^\s-]))"),
        (
            ["curl "],
            _Name.PASSWORD,
            r"""SIGN(?:(?!SIGN)[^\n|;]){0,300}?"""
            r"""(?:-u|--user) ["']?[^\s:"']{1,99}:""",
        ),
        (
            ["mysql", "sshpass"],
            _Name.PASSWORD,
            r"SIGN(?:(?!SIGN)[^\n|;]){0,99}? -p(?:(?<=pass -p) )?",
        ),
        (["token", "apikey", "api-key"], _Name.TOKEN, rf"SIGN(?:{_GIVEN}|{_LISTED})"),
        (["api_key", "access_key", "private_key"], _Name.TOKEN, rf"SIGN(?:{_GIVEN}|{_LISTED})"),
        (["authorization"], _Name.TOKEN, r"""SIGN\\?["']?[:=] ?\\?["']?(?:bearer|basic|token) """),
        (["bearer ", "-token ", "-secret ", "-key ", "password is "], _Name.HINT, "SIGN"),
        (["_key"], _Name.HINT, rf"SIGN\b{_GIVEN}"),
    )
    for sign in signs
]
# One pass rules out all the openings that share a word.
_SHARED = ("pass", "key", "token", "secret", "pwd")
_OPENINGS_BY_WORD = {word: [one for one in _OPENINGS if word in one[0]] for word in _SHARED} | {
    one[0]: [one] for one in _OPENINGS if not any(word in one[0] for word in _SHARED)
}
# These end the name of something about a secret: PASSWORD_FILE, tokenizer.
_ABOUT = re.compile(
    r"^i[sz]|(?:file|path|dir|ur[li]|name|type|kind|count|length|limit|usage|label|field|error)s?$"
)

# A value in quotes, by the quote that opens it. One that is never closed ends with its line.
_QUOTED = {
    '\\"': re.compile(r'(?>\\\\\\?.|\\[^"\n]|[^\\"\n])*+'),
    '"': re.compile(r'(?>\\.|[^"\n]|"(?=\w[^\s"]*+"))*+'),
    "'": re.compile(
        r"""(?>'\\''|'"'"'|''|\\'(?!'|"'|\\'')(?=[^\s']*+')|[^'\n]|'(?=\w[^\s']*+'))*+"""
    ),
    "`": re.compile(r"[^`\n]*+"),
}
_QUOTE = re.compile("|".join(map(re.escape, _QUOTED)))
_OPEN_QUOTES = {
    '"': re.compile(r'(?<!\\)"'),
    "'": re.compile(r"(?<![^\W_])'|'(?!\w)"),  # not an apostrophe
    "`": re.compile("`"),
}
_STRING_PREFIX = re.compile(r"""[bfru]{1,2}(?=["'])""")
# The quote closed a string, as in input("Password: ").
_AFTER_A_STRING = re.compile(r" |[)\]},;+]+(?: |$)|\)*\.[a-z]{3,}\(|\+[\w.]+\+$")
_NUMBER = re.compile(r"[\d.,_]{1,40}+(?!\S)")
_LINE = re.compile(r"[^\r\n]*+")
_REST_OF_LINE = re.compile(r"(?> +[^\s#]\S*)*+")
_AS_VARIABLE = re.compile(r"(?:\b[A-Z][A-Z\d_]*|(?P<joint>[?&;]|--)[\w-]+)=\Z")
_AS_KEY = re.compile(r"[ \t]*(?:- )?[\w.-]+: +")
# A digit after a letter, no sign that code or a reference needs, and an end that is beyond doubt.
# The rules below would mask just that, whatever stands before its name, so they need not be asked.
_EVIDENT = re.compile(
    r"""(?<!== )(?<!\s\s)(["'])?(?=[0-9]{0,99}+[A-Za-z][^0-9\s"']{0,99}+[0-9])"""
    r"""([A-Za-z0-9!#$%*+/=?@^_~-]{6,99}+)(?(1)\1(?![\w'"\\])|(?![^\r\n]))"""
)

_REFERENCE = re.compile(
    r"""(?:\$(?:[A-Z_][A-Z\d_]*|[a-z_]+(?:[A-Z][a-z]+)*|\d|\{[\w.]+(?::?[-?=][\w ${}]*)?\})
    |\$\([a-z]+(?:[ ].*)?|\$?\{\{(?:[ ].*|[\w.]+\}\})?|\{[\w.]*(?:\(\)|\[[\w'"]+\]|!r)?\}
    |<[A-Za-z_ -]+>?|%(?:\(\w+\))?s|%[A-Z_]+%|[*xX.•…]+|(?i:true|false|none|null|nil)
    |(?:os|env|process|settings|config|self)[.(\[][\w.]*(?:[(\[]?["'].*)?
    )[,;.)}"'`]*|\[masked\]""",
    re.VERBOSE,
)
# A name or a number, alone or followed as in code. A lone word with a digit is more like hunter2.
_CODE = re.compile(
    r"""(?:[&*!$@(\[{]|f?["'])*
    (?:[A-Za-z_]+|[\d._]+[kKmM%]?|[A-Za-z_]\w*(?=[(\[<]|\.[A-Za-z_]))
    (?:(?:[?!]?\.|->|::)[A-Za-z_]\w*)*
    (?:[!?]?[(\[<,;:)}\]>|"'`].*(?<![!@\#$%^&*~])|\.)?""",
    re.VERBOSE,
)
_CALL = re.compile(
    r"""[a-z_][a-z_.]{2,}[(\[]r?["'](?:\w{3}|.["'])|[a-z_]{2,}\.[a-z_]{4,}[(\[]"""
    r"|[a-z]\w+\.\w*[A-Z][a-z]{4}\w*[,;)]"
)
_ODD = re.compile(r"[#^~@]|[A-Za-z\d][$%&!?*`][A-Za-z\d]")
_SPOKEN = re.compile("(?i)[aeiouy]|str|csrf|http")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def scrub(text: str) -> str:
    if "\x1b" in text or "\0" in text:
        text = _ESCAPES.sub("", text)
    if len(text) < 10:
        return text
    for sign, pattern in _keys() if any(signs.search(text) for signs in _signs()) else ():
        if sign.search(text):
            text = pattern.sub(rf"\1{MASK}" if pattern.groups else MASK, text)
    raw = text.encode("ascii", "replace")  # one byte for each character, so places carry over
    if spans := sorted(_values(text, raw.lower().decode())):
        text = _masked(text, spans)
    letters = raw.translate(_BLOB_LETTERS)
    if _LONG_BLOB in letters or letters.count(_BLOB_LINE) >= 4:
        return _BLOB.sub(" [encoded data] ", text)
    return text


def secrets_in(text: str) -> list[str]:
    """The values that a name, an option or a URL shows to be secret."""
    lower = text.encode("ascii", "replace").lower().decode()
    return [text[start:end] for start, end in _values(text, lower)]


# These three compile on first use, since most commands mask nothing.
@functools.cache
def _keys() -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    return [(re.compile(sign), re.compile(pattern)) for sign, pattern in _KEYS.items()]


@functools.cache
def _signs() -> list[re.Pattern[str]]:
    """Most texts have no sign, and a pass for each last character is quicker than one for each."""
    return [
        re.compile(f"{last}(?:{'|'.join(f'(?<={sign})' for sign in _KEYS if sign[-1] == last)})")
        for last in {sign[-1] for sign in _KEYS}
    ]


@functools.cache
def _openings(word: str) -> list[tuple[str, _Name, re.Pattern[str]]]:
    return [(sign, name, re.compile(pattern)) for sign, name, pattern in _OPENINGS_BY_WORD[word]]


def _values(text: str, lower: str) -> Iterator[Span]:
    if "@" in text and "://" in text:
        yield from (m.span(1) for m in _IN_URL.finditer(text) if not _REFERENCE.fullmatch(m[1]))
    present = [one for word in _OPENINGS_BY_WORD if word in lower for one in _openings(word)]
    for sign, name, opening in present:
        at = lower.find(sign)
        while at >= 0 and (found := opening.search(lower, at)):
            at = found.end()
            if span := _value(text, found, at, name):
                yield span
                at = span[1]


def _value(text: str, opening: re.Match[str], start: int, name: _Name) -> Span | None:
    """A list of passwords comes here for every line, so a cheap test guards each costly one."""
    rest = opening["rest"] if opening.lastgroup else None
    if rest == "" and name is not _Name.HINT and (evident := _EVIDENT.match(text, start)):
        return evident.span(2)
    before = text[max(0, start - _SIGHT) : start].rpartition("\n")[2]
    if rest:
        if _ABOUT.search(rest):
            return None
        if not text[opening.start() : start].isupper():  # password_hash, max_tokens; not TOKEN_PROD
            name = _Name.TOKEN if name is _Name.PASSWORD and rest != "s" else _Name.HINT
    if before.isspace():  # a block of YAML, whose line is all value
        return start, _end(_LINE, text, start)
    if name is not _Name.PASSWORD and _NUMBER.match(text, start):  # as in a log of token counts
        return None
    is_spaced = before[-2:] == "= "
    if is_spaced and (prefix := _STRING_PREFIX.match(text, start)):
        start, name = prefix.end(), _Name.HINT if "r" in prefix[0] else name
    quote = _QUOTE.match(text, start)
    if quote and not opening[0].startswith(("curl", "authorization", "bearer")):
        return _quoted(text, start + len(quote[0]), quote[0], name)
    if is_spaced and opening[0].endswith("== "):
        return None
    return _bare(text, start, before, name, is_assigned=rest is not None)


def _quoted(text: str, start: int, quote: str, name: _Name) -> Span | None:
    end = _end(_QUOTED[quote], text, start)
    value = text[start : min(end, start + _SIGHT)]
    is_expanded = quote != "'" or not re.match(r"\$[a-z]", value)
    if len(value) < 4 or (is_expanded and _REFERENCE.fullmatch(value)):
        return None
    if _AFTER_A_STRING.match(value):
        return None
    if " " in value and not value.startswith(MASK) and _is_wordy(value):
        is_phrase = name is _Name.PASSWORD and not re.search(r"(?i)passw|secret|[:{]", value)
        return (start, end) if is_phrase else None
    return (start, end) if _is_secret(value, name) else None


def _bare(text: str, start: int, before: str, name: _Name, *, is_assigned: bool) -> Span | None:
    quote = _open_quote(before) if '"' in before or "'" in before or "`" in before else ""
    variable = _AS_VARIABLE.search(before[-60:]) if before[-1:] == "=" else None
    pattern = _bare_value(quote, variable and variable["joint"])
    end = _end(pattern, text, start, start + _SIGHT)
    value = text[start:end]
    if len(value) < 4 or _REFERENCE.fullmatch(value):
        return None
    is_password = name is _Name.PASSWORD
    # Code names a password far more often than it gives one, but not after NAME= or an option.
    if is_assigned and not variable:
        is_pin = is_password and value.isdigit() and len(value) >= 6
        if not is_pin and _is_code(value):
            return None
    if not (is_password or _is_secret(value, name)):
        return None
    if text[end : end + 1] != "\n":  # it may go on out of sight
        end = _end(pattern, text, start)
    if is_password and not variable and _AS_KEY.fullmatch(before):
        return start, _end(_REST_OF_LINE, text, end)  # YAML needs no quotes around spaces
    return start, _inside_brackets(text, start, end, before) if text[end - 1] in ")]}" else end


def _open_quote(before: str) -> str:
    """The innermost one that a line has left open, if any."""
    around = [
        q for q, marks in _OPEN_QUOTES.items() if q in before and len(marks.findall(before)) % 2
    ]
    return max(around, key=before.rfind, default="")


def _inside_brackets(text: str, start: int, end: int, before: str) -> int:
    """The end of a value, without the brackets that close what was opened before it."""
    for opener, closer in ("()", "[]", "{}"):
        if text[end - 1] == closer and before.count(opener) > before.count(closer):
            end -= not text.endswith(MASK, start, end)
    return end


@functools.cache
def _bare_value(quote: str, joint: str | None) -> re.Pattern[str]:
    """To the next space; or to the end of the quotes, the element or the parameter it stands in."""
    ends = [r"</[a-zA-Z]{4,}>"]
    if quote:
        ends += [rf"(?<!'\\){quote}(?![^\s,;.:)}}\]])" if quote == "'" else rf"{quote}(?!\w)"]
    if quote == '"':
        ends += [r"\\[nr]"]
    if joint in ("?", "&", ";"):
        ends += [r";\w+( \w+)?=" if joint == ";" else r"&\w+="]
    whole = {'"': r"\\\S|", "'": r"""'\\''|'"'"'|"""}.get(quote, "")
    plain = r"""[^\s<"'`\\;&]++"""  # no end begins with one of these, so a run is taken at once
    return re.compile(rf"(?>{plain}|(?!{'|'.join(ends)})(?:{whole}\S))*+")


def _end(pattern: re.Pattern[str], text: str, start: int, limit: int | None = None) -> int:
    found = pattern.match(text, start, limit or len(text))
    return found.end() if found else start


def _is_secret(value: str, name: _Name) -> bool:
    """Of a value that is no code."""
    if name is _Name.PASSWORD or value.startswith(MASK):
        return True
    if name is _Name.HINT:
        is_mixed = re.search(r"\d", value) and re.search("[A-Za-z]", value)
        return bool(is_mixed) and len(value) >= 8 and (len(value) >= 20 or not _is_wordy(value))
    is_plain = re.fullmatch(r"[A-Za-z_.-]{,19}\W?|[\d.,_]+", value) and _is_wordy(value)
    return len(value) >= 6 and not is_plain


def _is_code(value: str) -> bool:
    if _CALL.match(value):
        return True
    if value.startswith(MASK) or _ODD.search(value) or not _CODE.fullmatch(value):
        return not any(map(str.isalnum, value))
    return _is_wordy(value)


def _is_wordy(value: str) -> bool:
    """Whether its letters fall into words, as those of a random password do not."""
    pieces = _WORD.findall(value)
    letters = sum(map(len, pieces))
    if value.islower() or value.isupper():
        return sum(len(piece) for piece in pieces if len(piece) > 1) >= 0.6 * letters
    words = (piece for piece in pieces if len(piece) > 2 and _SPOKEN.search(piece))
    return sum(map(len, words)) >= 0.75 * letters


def _masked(text: str, spans: list[Span]) -> str:
    kept, at = [], 0
    for start, end in spans:
        if start >= at:
            kept.append(text[at:start])
        if end > at:
            at = end
    return MASK.join([*kept, text[at:]])
