"""Full-text search: what is indexed for a text, and what is asked for a person's words."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass

from longwatch.config.text import encodable
from longwatch.errors import BadInput
from longwatch.store import highlight, prefixes
from longwatch.store.highlight import BREAK, Span

TOKENIZER = highlight.TOKENIZER
MOST_TERMS = 40
SNIPPET = 220

# Scripts that are written without spaces, or that join their particles on.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff"
_RUN = re.compile(f"[{_UNSPACED}]+")
_BEGIN_NO_RUN = bytes([*range(0xE0), 0xE1, 0xE2, 0xF0])  # in UTF-8; quicker to test than `_RUN`
_HUMP = re.compile(r"[A-Z](?<=[a-z0-9][A-Z])[a-z]+")
_HUMPS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_SIGNED = re.compile(r"[+#](?<=\b[A-Za-z][+#])(?:(?<=\+)\+|(?<=#))(?![A-Za-z#])")
_SHARP = re.compile(r"#(?<=\b[A-Za-z]#)")  # far quicker to rule out, as it begins with a literal
_PIECE = re.compile(r'["\u201c\u201d]([^"\u201c\u201d]+)["\u201c\u201d]|(\S+)')
_WORD = re.compile(r"[^\W_]+")
_JOINT = re.compile(r"[A-Z0-9](?:(?<=[a-z].)|(?<=[0-9][A-Z]))")
_LANGUAGE = re.compile(r"([A-Za-z](?:\+\+|#))\d*")
COMMON = frozenset(
    "a about again all also am an and any are as at be been but by can could did do does for from "  # noqa: SIM905
    "had has have how i if in into is it its me my not of on or our should so that the their them "
    "then there these they this to us was we were what when where which who why will with would "
    "you your".split()
)


def indexed(text: str) -> str:
    """Adds what the tokenizer would miss: `user` in getUserName, C++, a word in a run of CJK.

    A row is deleted by giving this again, so a change here needs a new version of every index.
    """
    extra = _HUMP.findall(text)
    if "++" in text or _SHARP.search(text):
        extra += [_spelled(text[sign.start() - 1 : sign.end()]) for sign in _SIGNED.finditer(text)]
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        if text.encode(errors="replace").translate(None, _BEGIN_NO_RUN):
            text = _RUN.sub(_spaced, text)
    return f"{text}\n{' '.join(extra)}" if extra else text


@dataclass(frozen=True)
class Query:
    """Every term is quoted, so nothing that a person types is FTS5's syntax."""

    terms: tuple[str, ...]
    phrases: tuple[str, ...]  # in quotation marks, and so required
    is_sentence: bool
    is_any: bool = False  # one of the terms is enough
    wording: str = ""  # all that was typed, where it may be a remembered phrase

    @classmethod
    def parse(cls, typed: str) -> "Query":
        typed = unicodedata.normalize("NFC", encodable(typed))
        if not typed.strip():
            raise BadInput("The search is empty; give some words.")
        pieces = _PIECE.findall(typed.replace("\0", " "))
        phrases = [quoted for quoted, _ in pieces if _WORD.search(quoted)]
        words = [word.strip(".,;:!?()\"'") for _, word in pieces if _WORD.search(word)]
        telling = [word for word in words if word.lower() not in COMMON]
        terms = dict.fromkeys(telling if telling or phrases else words)
        is_sentence = len(terms) > 3 or len(telling) < len(words) - 1 or "?" in typed[-1:]
        is_wording = len(words) + len(phrases) > 1 and len(_WORD.findall(typed)) <= MOST_TERMS
        return cls(
            tuple(terms)[:MOST_TERMS],
            tuple(phrases[:MOST_TERMS]),
            is_sentence,
            wording=typed if is_wording else "",
        )

    def tiers(self, *, found: Sized) -> Iterator[str]:
        """All the terms; then any of them, for a sentence or while ``found`` is still empty."""
        if self.is_any:
            yield self._any
            return
        required = list(map(_quoted, self.phrases))
        if strict := " AND ".join([*required, *map(_term, self.terms)]):
            yield strict
        loose = [*map(_term, self.terms), *map(_quoted, self._pairs())]
        if len(loose) + len(required) > 1 and loose and (self.is_sentence or not found):
            yield " AND ".join([*required, f"({' OR '.join([*loose, *required[:1]])})"])

    @property
    def is_pair(self) -> bool:
        return len(_WORD.findall(self.wording)) == 2

    def lacking(self, tier: int, text: str) -> int:
        """Roughly how many of the terms a text that matched in that tier is without."""
        lower = text.lower() if tier else ""
        return tier and max(1, sum(stem not in lower for stem in self.stems()))

    @functools.cached_property
    def prefixes(self) -> list[str]:
        return [_last_word(term) for term in self.terms if _is_prefix(term)]

    def confirms(self, tier: int, text: str) -> bool:
        """Whether a text that matched in that tier is a hit. A prefix matches too much."""
        if tier or not self.prefixes:
            return True
        plain = prefixes.folded(text)
        return all(prefix in plain for prefix in self.prefixes)

    def marks(self, text: str) -> list[Span]:
        """Where its words stand in a text, in order."""
        plain = [term for term in self.terms if not _is_prefix(term)]
        found = (
            highlight.spans(text, self._any, (_by_character, _by_hump))
            if plain or self.phrases
            else []
        )
        for term in filter(_is_prefix, self.terms):
            begins = _last_word(term)
            wide = highlight.spans(text, _term(term), (_by_character, _by_hump))
            found += [span for span in wide if begins in prefixes.folded(text[slice(*span)])]
        for language in filter(None, map(_LANGUAGE.fullmatch, plain)):
            found += [m.span() for m in re.finditer(rf"(?i)\b{re.escape(language[1])}", text)]
        return highlight.merged(found)

    def as_typed(self, text: str) -> int | None:
        """Where a text has the wording, whatever signs stand between its words."""
        pattern = r"[\W_]++".join(_WORD.findall(self.wording))
        found = re.search(rf"(?i)(?<![^\W_]){pattern}(?![^\W_])", text) if pattern else None
        return found.start() if found else None

    def best(self, text: str, marks: Sequence[Span]) -> int:
        """Where the mark to show begins: in the wording, or else among the most of the terms."""
        if (at := self.as_typed(text)) is None:
            return highlight.best(text, marks)
        return next((start for start, end in marks if end > at), at)

    def snippet(self, text: str) -> str:
        best = self.best(text, self.marks(text)) if len(text) > SNIPPET else 0
        start = max(0, min(best - SNIPPET // 4, len(text) - SNIPPET))
        if start and (gap := text.find(" ", start, best)) >= 0:
            start = gap + 1
        more = "…" if start + SNIPPET < len(text) else ""
        before = "…" if start else ""
        return before + " ".join(text[start : start + SNIPPET].split()) + more

    def stems(self) -> list[str]:
        """What to look for in a text, to tell quickly and roughly whether it has the terms."""
        ending = r"\*+$|(?<=\w{4})(ing|ed|es|s|e|y)$"
        words = [re.sub(ending, "", term.lower()) for term in self.terms]
        return [*map(str.lower, self.phrases), *filter(None, words), *self._pairs()]

    @functools.cached_property
    def _any(self) -> str:
        plain = (_term(term) for term in self.terms if not _is_prefix(term))
        return " OR ".join([*plain, *map(_quoted, (*self.phrases, *self._pairs()))])

    def _pairs(self) -> list[str]:
        """A long unspaced run is a sentence, and pairs of its characters stand in for words."""
        runs = (run for term in self.terms for run in _RUN.findall(term) if len(run) > 4)
        return [run[at : at + 2] for run in runs for at in range(len(run) - 1)][:MOST_TERMS]


def phrase(text: str) -> str:
    return _quoted(unicodedata.normalize("NFC", encodable(text)))


def _term(word: str) -> str:
    if language := _LANGUAGE.fullmatch(word):
        return _quoted(_spelled(language[1]))
    if _is_prefix(word):
        typed = word.rstrip("*")
        begun = (f"{_quoted(one)}*" for one in prefixes.beginnings(typed))
        return f"({' OR '.join([*begun, *map(_quoted, prefixes.completions(typed))])})"
    if word.isalnum() and _HUMP.search(word):  # getUserName also finds get_user_name
        return f"({_quoted(word)} OR {_quoted(' '.join(_HUMPS.findall(word)))})"
    return _quoted(word)


def _is_prefix(word: str) -> bool:
    return word.endswith("*") and len(word.rstrip("*")) > 1


def _last_word(term: str) -> str:
    return "".join(_WORD.findall(prefixes.folded(term))[-1:])


def _quoted(words: str) -> str:
    return '"' + _RUN.sub(_spaced, words).replace('"', " ").replace("\0", " ") + '"'


def _spaced(run: re.Match[str]) -> str:
    return f" {' '.join(run[0])} "


def _by_character(text: str) -> str:
    return text if text.isascii() else _RUN.sub(lambda run: BREAK.join(["", *run[0], ""]), text)


def _by_hump(text: str) -> str:
    return _JOINT.sub(rf"{BREAK}\g<0>", text)


def _spelled(name: str) -> str:
    return name.replace("+", "plus").replace("#", "sharp")
