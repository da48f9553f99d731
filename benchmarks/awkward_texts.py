"""Texts that are costly to mask, to split into words or to parse, for `recall.py`."""

import json
import random
import string
import uuid
from collections.abc import Callable
from pathlib import Path

LENGTH = 300_000  # characters of one text
_RANDOM = random.Random(1)


def _repeated(piece: str) -> Callable[[], str]:
    return lambda: piece * (LENGTH // len(piece))


def _drawn(letters: str) -> Callable[[], str]:
    return lambda: "".join(_RANDOM.choices(letters, k=LENGTH))


def _numbered(line: str) -> Callable[[], str]:
    return lambda: "".join(line.format(n) for n in range(LENGTH // len(line)))


TEXTS = {
    "eyJ repeated": lambda: _repeated("eyJ")() + " .eyJ",
    "one letter repeated": _repeated("a"),
    "base64": _drawn(string.ascii_letters + string.digits + "+/"),
    "random words": _drawn(string.ascii_lowercase + "    "),
    "Chinese": _drawn("".join(map(chr, range(0x4E00, 0x5200)))),
    "camelCase names": _repeated("getUserNameById "),
    "colour codes": _repeated("\x1b[31mx\x1b[0m "),
    "a log of token counts": _numbered("12:00:01 INFO request {} ended, input_tokens: 1200\n"),
    "a list of passwords": _numbered("DB_PASSWORD=Zx9-{}-w0rd\n"),
    "passwords in YAML": _numbered("- password: Zx9-{}-w0rd\n"),
    "passwords in JSON": _numbered('{{"password": "Zx9-{}-w0rd"}},\n'),
    "passwords that resemble code": _numbered("- password: Zx9({}).w0rd\n"),
    "token= repeated": _repeated("token="),
    "curl repeated": _repeated("curl "),
    "://a: repeated": lambda: _repeated("://a:")() + " @",
    "a key's first line repeated": _repeated("-----BEGIN PRIVATE KEY"),
    "an open tag repeated": _repeated("<pasted_content "),
    "an open envelope repeated": _repeated("[longwatch a inbox] "),
}


def write(path: Path, text: Callable[[], str], megabytes: float) -> float:
    """A transcript of prompts, which are indexed whole. Returns its exact size in MB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            record = {"type": "user", "uuid": str(uuid.uuid4()), "message": {"content": text()}}
            file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")
        return file.tell() / 1e6
