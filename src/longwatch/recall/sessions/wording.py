"""The text that is kept of each event, and the words under which it is found."""

import re
from collections.abc import Iterator
from dataclasses import replace

from longwatch.claude import events
from longwatch.claude.events import Event, Kind
from longwatch.claude.lines import Record
from longwatch.recall.scrub import scrub
from longwatch.store import fts

SPOKEN_LIMIT = 1_000_000  # characters
TOOL_HEAD, TOOL_TAIL = 1500, 500  # a command's verdict is at its end
OWN_TOOLS = "mcp__longwatch__"
ECHO = "echo"  # a prompt's second record, kept only so that reading it again changes nothing

_MARGIN = 300  # so that a secret is not cut in two before it is recognised
_ENVELOPE = re.compile(r"\[longwatch (\w+) (\w+)\] (.*?)\s*\[end \1\]", re.DOTALL)
_HEADING = re.compile(r"(?:\A|\n\n)(?:Urgent m|M)essage \d+ from ([^\n]+?)(, again: [^\n]*|:)\n")


def kept(record: Record) -> Iterator[Event]:
    for event in events.of(record):
        if event.kind in (Kind.CALL, Kind.RESULT):
            event.text = _clipped(event.text)
            yield event
        else:
            event.text = scrub(event.text[:SPOKEN_LIMIT])
            yield from unwrapped(event)


def unwrapped(event: Event) -> Iterator[Event]:
    """Longwatch types several messages as one prompt, and some prompts that are its own."""
    if event.kind is not Kind.PROMPT or not (envelopes := _ENVELOPE.findall(event.text)):
        yield event
        return
    for _, purpose, body in envelopes:
        pieces = _HEADING.split(body)[1:] if purpose == "inbox" else []
        for sender, ending, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            if ending == ":":
                yield replace(event, text=text.strip(), label=sender)


def columns(kind: str, label: str | None, text: str) -> tuple[str, str, str] | None:
    """A session that searched for a word is no place where that word was said."""
    if kind in (Kind.CALL, Kind.RESULT):
        return None if not text or is_recalled(label) else ("", "", fts.indexed(text))
    if kind in (Kind.REPLY, Kind.SUMMARY):
        return "", fts.indexed(text), ""
    return None if kind == ECHO else (fts.indexed(text), "", "")


def is_recalled(tool: str | None) -> bool:
    return bool(tool and tool.startswith(OWN_TOOLS) and "ticket" not in tool)


def _clipped(text: str) -> str:
    if len(text) <= TOOL_HEAD + TOOL_TAIL:
        return scrub(text)
    head, tail = scrub(text[: TOOL_HEAD + _MARGIN]), scrub(text[-TOOL_TAIL - _MARGIN :])
    return f"{head[:TOOL_HEAD]} … {tail[-TOOL_TAIL:]}"
