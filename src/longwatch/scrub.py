"""Takes out of a text what must not be stored: obvious secrets, colours and encoded blobs."""

import re

MASK = "[masked]"

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|[\x00\x1b]")
_BLOB = re.compile(
    r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}={0,2}|(?:(?<![^\n])[A-Za-z0-9+/]{60,}\r?\n){4,}"
)
# A quick test for a blob: with every base64 letter turned into x, there are 60 in a row.
_BLOB_SIGN = b"x" * 60
_BLOB_LETTERS = bytes(
    ord("x") if chr(n) in "+/" or (n < 128 and chr(n).isalnum()) else ord(" ") for n in range(256)
)

# Each begins with a literal, which is what makes it quick. Group 1, if there is one, stays.
_KEYS = {
    "sk-": r"sk-(?<![\w-]sk-)(?:ant-[\w-]{10,}|(?=[\w-]*[A-Z\d])[\w-]{20,})",
    "k_live_": r"k_live_\w{16,}",
    "k_test_": r"k_test_\w{16,}",
    "gh": r"gh[pousr]_[A-Za-z0-9]{20,}",
    "github_pat_": r"github_pat_\w{20,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "xox": r"xox[abeprs]-[\w-]{10,}",
    "IA": r"A[KS]IA[A-Z0-9]{16}\b",
    "AIza": r"AIza[\w-]{35}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "hf_": r"hf_[A-Za-z]{30,}",
    "pypi-": r"pypi-AgE[\w-]{20,}",
    "lw_": r"lw_[\w-]{43}",
    "eyJ": r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    ":AA": r"(:)(?<=\d{6}:)AA[\w-]{30,}",
    # Without its last line, only what looks like a key goes: prose may name the first.
    "PRIVATE KEY": r"-----BEGIN [A-Z ]*PRIVATE KEY(?:(?s:.{0,12000}?)-----END [A-Z ]*-----"
    r"|[A-Z ]*-*(?:[^A-Za-z]{1,20}[A-Za-z0-9+/=]{16,})*)",
    "://": r"(://[^\s:/@]*:)[^\s/@]+(?:@[^\s/@\"',;]+)*(?=@)",
    "_KEY": r"""(_KEY["']? ?[=:] ?["']?)(?=[\w+/=.-]{0,99}\d)[\w+/=.-]{20,}""",
    "_PASS": r"""(_PASS=["']?)[^\s"'$]{6,}""",
    "--passw": r"""(--passw(?:or)?d ["']?)(?![a-z]+\b)[^\s"'$<-][^\s"']{5,}""",
    "curl ": r"""(curl [^\n|;]{0,300}?(?:-u|--user) ["']?[^\s:"']+:)[^\s"'$][^\s"']*""",
}
_BY_SHAPE = [(sign, re.compile(pattern)) for sign, pattern in _KEYS.items()]

# Sought in lower case, by the name that stands before them.
_VALUE = r"""[\w-]{0,20}\\?["']?[ \t]*(?:=>?|:(?:\*\* `?)?)[ \t]*\\?["']?([^\s"'`\\,;&]{6,})"""
_NAMES = ("passw", "secret", "token", "api_key", "apikey", "api-key", "access_key", "private_key")
_BY_NAME = [(name, re.compile(name + _VALUE)) for name in _NAMES] + [
    ("bearer ", re.compile(r"bearer ([\w.~+/=-]{16,})")),
    ("basic ", re.compile(r"basic (?<=authorization: basic )([\w+/=]{8,})")),
]
_CODE = re.compile(r"[$<{\[%]|.*[(\[]|[\d._]+\W*$|[A-Za-z_.]+\W*$")


def scrub(text: str) -> str:
    if "\x1b" in text or "\0" in text:
        text = _ESCAPES.sub("", text)
    if len(text) < 12:
        return text
    for sign, pattern in _BY_SHAPE:
        if sign in text:
            text = pattern.sub(rf"\1{MASK}" if pattern.groups else MASK, text)
    raw = text.encode("ascii", "replace")  # one byte for each character, so places carry over
    lower = raw.lower().decode()
    spans = [
        found.span(1)
        for name, pattern in _BY_NAME
        if name in lower
        for found in pattern.finditer(lower)
        if _is_secret(text, found)
    ]
    if spans:
        text = _masked(text, spans)
    return (
        _BLOB.sub(" [encoded data] ", text) if _BLOB_SIGN in raw.translate(_BLOB_LETTERS) else text
    )


def _is_secret(text: str, found: re.Match[str]) -> bool:
    """Code names a password far more often than it gives one."""
    value, start = text[found.start(1) : found.end(1)], found.start(1)
    if not _CODE.match(value):
        return True
    # A plain word counts where nothing but a value would stand: in quotes, or after NAME=.
    is_literal = text[start - 1] in "\"'" or text[found.start() : start].isupper()
    names_one = found[0].startswith(("passw", "secret")) or len(value) >= 20
    return is_literal and names_one and value.replace("_", "").isalnum()


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    parts, at = [], 0
    for start, end in sorted(spans):
        if start >= at:
            parts += [text[at:start], MASK]
        at = max(at, end)
    return "".join([*parts, text[at:]])
