"""Judges the promises by what the tickets wrote and the model heard, never by the board."""

import re
from collections import Counter

from tests.chaos.world import CAP

# The work hides as well as it can: a session of its own and no environment. Each line is one
# append, so the file's order is the order of events.
WORK = """#!/bin/sh
exec env -i PATH=$PATH setsid --wait sh -c '
    read run </proc/sys/kernel/random/uuid
    for step in $(seq $2); do echo $0 $1 $run at >>journal; sleep 0.1; done
    echo $0 $1 $run end >>journal' $1 $WHERE $2
"""
# What the CLI would act on, were it not kept as text.
MESSAGES = ("note <{}>", "!touch escaped <{}>", "/clear <{}>", "@/etc/passwd <{}>", "a\n\n<{}> \\")


def of_tickets(journal, count):
    """Returns the broken promises, and some figures."""
    lines = [line.split() for line in journal.splitlines()]
    last = {run: place for place, (_, _, run, _) in enumerate(lines)}
    broken, live, most = set(), {}, Counter()
    for place, (ticket, host, run, _) in enumerate(lines):
        live[run] = (ticket, host)
        if sum(ticket == other for other, _ in live.values()) > 1:
            broken.add(f"ticket {ticket} ran twice at once")
        most[host] = max(most[host], sum(host == other for _, other in live.values()))
        if last[run] == place:
            del live[run]
    ended = {int(ticket) for ticket, _, _, word in lines if word == "end"}
    broken |= {f"ticket {n} never ran to its end" for n in set(range(count)) - ended}
    broken |= {f"{host} ran {n} at once" for host, n in most.items() if n > CAP}
    return sorted(broken), {"runs": len(last), "most at once": dict(most)}


def of_messages(requests, count):
    turns = [request for request in requests if request.kind == "turn" and not request.is_worker]
    broken = [f"message {n} never arrived" for n in sorted(set(range(count)) - heard(turns))]
    for place, turn in enumerate(turns):
        if "[longwatch " not in turn.latest:
            broken.append(f"a turn that no message began: {turn.latest[-200:]!r}")
        # In the very first session there is nothing to be briefed on.
        is_first = turns[0].body["metadata"] == turn.body["metadata"]
        if not is_first and "<" in turn.latest and "# Brief" not in turn.conversation:
            broken.append(f"turn {place} had messages before a brief")
        if "root:x:0" in turn.latest:
            broken.append("a message attached a file")
    in_last = {turn.body["metadata"]["user_id"]: turn.conversation for turn in turns}
    times = Counter(n for text in in_last.values() for n in _NUMBER.findall(text))
    new = {n for turn in turns for n in _NUMBER.findall(turn.latest)}
    return broken, {
        "sessions": len(in_last),
        "given twice": sum(n > 1 for n in times.values()),
        "first heard on resuming": len(heard(turns)) - len(new),
    }


def heard(turns):
    """One that was typed just before a crash comes with the resumed conversation."""
    return {int(n) for turn in turns for n in _NUMBER.findall(turn.conversation)}


_NUMBER = re.compile(r"Message \d+ from intake[^<]*<(\d+)>")
