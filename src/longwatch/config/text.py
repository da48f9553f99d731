"""Reads the files that people write, however their editor saved them."""

import codecs
from pathlib import Path

from longwatch.errors import BadInput


def decode(raw: bytes, name: str) -> str:
    try:
        return _unix(_as_marked(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}: line {line} is not UTF-8; save it as UTF-8.") from None


def decode_anyhow(raw: bytes) -> str:
    """For prose, where a wrong letter is better than no text."""
    try:
        return _unix(_as_marked(raw))
    except UnicodeDecodeError:
        text = raw.decode("utf-8-sig", errors="replace")
        has_no_utf8 = text.replace("\ufffd", "").isascii()
        return _unix(raw.decode("cp1252", errors="replace") if has_no_utf8 else text)


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path.name)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def _as_marked(raw: bytes) -> str:
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw.decode("utf-16" if utf16 else "utf-8-sig")


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encodable(text: str) -> str:
    """JSON and command lines can carry half a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
