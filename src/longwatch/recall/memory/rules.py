"""Facts that need no model. Each rule reads one event, and quotes it."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from longwatch.claude.events import EDITING_TOOLS, EventKind
from longwatch.recall.memory import facts, feed
from longwatch.recall.memory.facts import Fact, Grade, Source, flat
from longwatch.recall.memory.folder import Memory
from longwatch.recall.text import one_line

_PASTED = 1500  # characters; a longer prompt is mostly other people's words
_CODE = re.compile(r"```.*?(?:```|\Z)|^\s*>[^\n]*", re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+")
_CORRECTS = re.compile(
    r"(?:^\W*|: )(?:(?:ok|okay|and|but|also|please|wait)\W+)*"
    r"(?:(?:no|nope|wrong)[,.!:]|(?:don['\u2019]?t|do not|never|always|stop|avoid|remember)\s"
    r"(?!worry|know|mind))"
    r"|\b(?:from now on|in (?:the )?future|i (?:said|told you|asked for|meant)|not like that"
    r"|that['\u2019]?s (?:wrong|not (?:right|what))"
    r"|you (?:should(?:n['\u2019]t| not| never| always)"
    r"|must)|we (?:never|always|don['\u2019]t use|do not use))\b",
    re.IGNORECASE,
)
# People put these as questions too.
_OBJECTS = re.compile(r"\bI (?:actually )?d(?:o|id)n['\u2019]t (?:like|want|find|think we)\b")
_COMMITS = re.compile(r"\bgit\b[^\n|;&]*\bcommit\b")
_COMMITTED = re.compile(r"(?m)^\[([^\]\n]*?)(?: \(root-commit\))? ([0-9a-f]{7,40})\] (.+)")
_QUIET = re.compile(r"""\bcommit\b[^\n|;&]*? -(?:[a-z]*q|-quiet)""")
_MESSAGE = re.compile(r"""\s-[a-z]*m\s*(["'])([^$\n]+?)\1\s*\Z""")
_MOVES = re.compile(r"\Acd \S+ && | 2>&1")
_PARTS = re.compile(r"&&|;|\n")
_LAUNCHES = ("run", "exec", "compose", "-m", "python")
# These fail in order to say no.
_ASKS = re.compile(r"(?:grep|rg|ls|find|cat|test|which|diff|cmp|head|tail|pgrep|pkill|sleep)\b")
_NEVER_RAN = re.compile(
    r"doesn't want to|interrupted|<tool_use_error>|permission to|requires? approval|was blocked"
    r"|requested permissions|hook error",
    re.IGNORECASE,
)
_TELLING = re.compile(r"(?im)^.*(?:error|fail|not found|denied|cannot|no such).*$")
_TODO = re.compile(r"(?m)^\[(pending|in_progress)\] (.+)")
_TASK = re.compile(r"Task #(\d+) created successfully: (.+)")
_TASK_ENDED = re.compile(r"(?ms)(?=.*^status: (?:completed|deleted)$).*^taskId: (\d+)$")


def apply(db: sqlite3.Connection, memory: Memory, event: sqlite3.Row) -> int:
    """Returns how many facts are new."""
    found: Iterator[tuple[str, str, Source]] = iter(())
    if feed.is_a_persons(event):
        found = _of_a_prompt(event)
    elif event["kind"] == EventKind.CALL and not event["agent"]:
        found = _of_a_list(memory, event)
    elif event["kind"] == EventKind.RESULT:
        found = _of_a_result(db, memory, event)
    new = 0
    for kind, text, source in found:
        fact = Fact(kind, text, Grade.AUTO, [source], event["at"] and event["at"][:10])
        if kind == facts.CORRECTION:
            if feed.is_resent(db, event, source.quote):
                continue
            feed.date(fact, event)
        new += memory.add(fact)
    return new


def _of_a_prompt(event: sqlite3.Row) -> Iterator[tuple[str, str, Source]]:
    text: str = event["text"]
    sentences = _SENTENCE.split(_CODE.sub("\n", text)) if len(text) < _PASTED else []
    said = ""
    for sentence, following in zip(sentences, [*sentences[1:], ""], strict=False):
        corrects = _CORRECTS.search(sentence) and not sentence.endswith("?")
        if (corrects or _OBJECTS.search(sentence)) and sentence not in said:
            # "No." says nothing until the next sentence.
            both = f"{sentence} {following}"
            said = both if len(sentence.split()) < 4 and facts.holds(text, both) else sentence
            if len(said.split()) > 2:
                yield facts.CORRECTION, one_line(said, 400), feed.cite(event, said)
    if len(text) > 15 and flat(text) != flat(said):
        yield facts.REQUEST, one_line(text, 400), feed.cite(event, text, 120)


def _of_a_list(memory: Memory, call: sqlite3.Row) -> Iterator[tuple[str, str, Source]]:
    """The agent's to-do list. What the call ticks off is dropped from memory."""
    if call["label"] not in ("TodoWrite", "TaskUpdate"):
        return
    ended = _TASK_ENDED.match(call["text"]) if call["label"] == "TaskUpdate" else None
    for fact in memory.current(facts.TODO):
        source = fact.sources[0] if fact.grade is Grade.AUTO and fact.sources else None
        if not source:
            continue
        if call["label"] == "TodoWrite":  # each call gives the session's whole list
            is_over = source.session_id == call["session_id"] and source.quote.startswith("[")
            is_over |= f"[completed] {fact.text}" in call["text"]
        else:
            is_over = source.session_id == call["session_id"]
            is_over &= bool(ended and source.quote.startswith(f"Task #{ended[1]} "))
        if is_over:
            memory.drop(fact)
    for item in _TODO.finditer(call["text"]) if call["label"] == "TodoWrite" else ():
        yield facts.TODO, one_line(item[2], 300), feed.cite(call, item[0])


def _of_a_result(
    db: sqlite3.Connection, memory: Memory, result: sqlite3.Row
) -> Iterator[tuple[str, str, Source]]:
    """From results, since a call may have been denied."""
    tool, text = result["label"], result["text"]
    if tool in EDITING_TOOLS and result["path"] and not result["failed"]:
        path = Path(result["path"])
        if path.is_relative_to(memory.project):
            quote = feed.cite(result, text.partition("\n")[0], 200)
            yield facts.FILE, f"Changed `{path.relative_to(memory.project)}`", quote
    elif tool == "TaskCreate" and not result["agent"] and (task := _TASK.match(text)):
        yield facts.TODO, one_line(task[2], 300), feed.cite(result, task[0])
    elif tool == "Bash" and (call := feed.call_of(db, result)):
        yield from _of_a_command(memory, call, result)


def _of_a_command(
    memory: Memory, call: sqlite3.Row, result: sqlite3.Row
) -> Iterator[tuple[str, str, Source]]:
    command, output = call["text"], result["text"]
    if _COMMITS.search(command):
        for made in _COMMITTED.finditer(output):
            text = f"Committed {made[2]} on {made[1]}: {one_line(made[3], 200)}"
            yield facts.COMMIT, text, feed.cite(result, made[0])
        if not result["failed"] and _QUIET.search(command) and (said := _MESSAGE.search(command)):
            yield facts.COMMIT, f"Committed: {one_line(said[2], 200)}", feed.cite(call, said[0])
    command = _MOVES.sub("", command)
    shown = one_line(command, 160)
    if not result["failed"]:
        ran = _programs(command) | _programs(shown)
        for fact in memory.current(facts.FAILURE):
            if _programs(fact.text[1:].removesuffix("` failed")) <= ran:
                memory.drop(fact)  # `git push -u` mends a `git push` that failed
    elif not _ASKS.match(command) and not _NEVER_RAN.search(output[:300]):
        lines = _TELLING.findall(output) or [output.strip().rpartition("\n")[2]]
        yield facts.FAILURE, f"`{shown}` failed", feed.cite(result, lines[-1], 200)


def _programs(command: str) -> set[tuple[str, ...]]:
    """Of each part of a chain, since any of them may be the one that failed."""
    return {_program(part) for part in _PARTS.split(command) if part.strip()}


def _program(command: str) -> tuple[str, ...]:
    """Its first two words, and more where they only launch another: `npm run lint`."""
    words = command.split()
    return tuple(words[: 2 + sum(word in _LAUNCHES for word in words[1:4])])
