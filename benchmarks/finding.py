"""Finding a ticket on a board of a hundred times the size."""

import argparse
import functools
import itertools
import random
import string
from datetime import timedelta

from harness import compare, installation, seconds
from sqlalchemy import insert

from longwatch.access.callers import CLI
from longwatch.clock import utcnow
from longwatch.demo.sandbox import Sandbox
from longwatch.store.tickets import Ticket, TicketState
from longwatch.tickets import lookup, search

SMALL = 1000
VERBS = ("Fix", "Add", "Update", "Remove", "Test")
# What is asked, and how many tickets each board must give for it.
SEARCHES: dict[str, tuple[dict[str, str], int]] = {
    "a rare word": ({"search": "quince"}, 1),
    "a rare and a common word": ({"search": "fix quince"}, 1),
    "a common word": ({"search": "fix"}, 50),
    "a project and an age": ({"project": "shop", "since": "1d"}, 24),
}


def fill(box: Sandbox, count: int) -> None:
    """One was filed every half hour. Its 40 words are of 20,000, as frequent as in a language."""
    chance, now = random.Random(1), utcnow()
    words = ["".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    common = {"workdir": str(box.project), "profile": "worker", "caller": "cli", "fingerprint": ""}
    rows = []
    for age in reversed(range(count)):
        said = chance.choices(words, cum_weights=weights, k=40)
        title = f"{VERBS[age % 5]} {' '.join(said[:5])}"
        moment = now - timedelta(minutes=30 * age + 5)
        rows.append(
            common
            | {"title": "Fix the quince" if age == count - 1 else title, "body": " ".join(said[5:])}
            | {"project": ("shop", "blog")[age % 2], "state": TicketState.DONE}
            | {"created_at": moment, "finished_at": moment}
        )
    with box.runtime.board.write() as db:
        db.execute(insert(Ticket), rows)


def find(box: Sandbox, asked: dict[str, str], expected: int) -> None:
    with box.runtime.board.read() as db:
        wanted = search.TicketFilter.of(box.runtime, db, states=(), **asked)
        found = list(map(lookup.as_json, search.find(db, wanted, 50, caller=CLI)))
    if len(found) != expected:
        raise SystemExit(f"{asked} found {len(found)} tickets, and not {expected}.")


def run(count: int = 100_000) -> None:
    with installation() as large, installation() as small:
        fill(large, count)
        fill(small, SMALL)
        for name, ask in SEARCHES.items():
            looks = (functools.partial(find, box, *ask) for box in (large, small))
            sides = (functools.partial(seconds, look) for look in looks)
            compare(f"finding by {name} among {count:,} tickets, and {SMALL:,}", *sides, times=31)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tickets", type=int, default=100_000)
    run(parser.parse_args().tickets)
