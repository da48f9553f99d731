"""Searches for sampled phrases on a phone, taps each hit once, and looks for the words.

Each phrase is typed plainly, and then in quotation marks. Exits 1 unless all of it is in view
every time, with every word marked that the search does not pass over as too common.
"""

import argparse
import itertools
import random
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from playwright.sync_api import Page

from benchmarks import phone
from longwatch.recall import indexing
from longwatch.store.fts import COMMON
from tests.support.rig import Rig

LONG = 3000  # characters, which fill several screens
SORTS = {
    "prompt": f"agent IS NULL AND kind = 'prompt' AND length(text) < {LONG}",
    "reply": f"agent IS NULL AND kind = 'reply' AND length(text) < {LONG}",
    "long message": f"kind IN ('prompt', 'reply', 'summary') AND length(text) >= {LONG}",
    "tool call": "agent IS NULL AND kind = 'call'",
    "tool result": "agent IS NULL AND kind = 'result'",
    "subagent": "agent NOT NULL",
}
_BREAK = re.compile(r'["“”\n]|\S* … ?\S*')  # the index may cut a text inside a word


class Sample(NamedTuple):
    sort: str
    session_id: str
    phrase: str


def phrases_in(text: str, length: int) -> list[str]:
    """So many words that stand together on a line, as a person might remember them."""
    lines = map(str.split, _BREAK.split(text))
    runs = (words[at : at + length] for words in lines for at in range(len(words) - length + 1))
    found = (" ".join(run) for run in runs if sum(map(len, run)) <= 80)
    return [phrase for phrase in found if len(telling(phrase)) >= 2]


def telling(phrase: str) -> list[str]:
    return [word for word in phone.WORD.findall(phrase.lower()) if word not in COMMON]


def samples(rig: Rig, chance: random.Random) -> Iterator[Sample]:
    """The sorts take turns, for as long as each has events left. A mere warm-up is no session."""

    def of(sort: str) -> Iterator[Sample]:
        with indexing.sessions(rig.runtime).read() as db:
            events = db.execute(
                "SELECT session_id, text FROM events JOIN sessions ON sessions.id = session "
                f"WHERE has_events AND {SORTS[sort]} ORDER BY session_id, ref, part"
            ).fetchall()
        for session_id, text in chance.sample(events, len(events)):
            if found := phrases_in(text, chance.randint(3, 6)):
                yield Sample(sort, session_id, chance.choice(found))

    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*map(of, SORTS))))


def fault(page: Page, sample: Sample, typed: str) -> str | None:
    page.goto(f"/search?{urlencode({'q': typed})}")
    hit = page.locator(f'.rows a[href^="/sessions/{sample.session_id}"]')
    while not hit.count():
        if not (more := page.locator("a[rel=next]")).count():
            return "its session is not found"
        page.goto(f"/search{more.get_attribute('href')}")
    with page.expect_navigation():
        hit.tap()
    sight, phrase = phone.look(page), phone.letters(sample.phrase)
    if phrase not in sight.seen:
        return "it is out of view" if phrase in sight.whole else "another event is opened"
    unmarked = [word for word in telling(sample.phrase) if word not in sight.marked_and_seen]
    return f"{', '.join(unmarked)} is not marked" if unmarked else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help="a folder like ~/.claude/projects")
    parser.add_argument("--phrases", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--screenshots", type=Path, help="a folder for a picture of each")
    given = parser.parse_args()
    with phone.installation() as rig:
        shutil.copytree(given.transcripts, rig.claude_dir / "projects")
        rig.ask("index")
        chosen = list(itertools.islice(samples(rig, random.Random(given.seed)), given.phrases))
        if len(chosen) < given.phrases:
            raise SystemExit(f"{given.transcripts} gives only {len(chosen)} phrases.")
        print(", ".join(f"{sort}: {n}" for sort, n in Counter(s.sort for s in chosen).items()))
        failed = Counter[str]()
        forms = {"plain": "{}", "quoted": '"{}"'}
        with phone.signed_in(rig) as page:
            for (number, sample), form in itertools.product(enumerate(chosen, 1), forms):
                if problem := fault(page, sample, typed := forms[form].format(sample.phrase)):
                    failed[form] += 1
                    print(f"  {number}, {sample.sort}: {typed}: {problem}", flush=True)
                if given.screenshots:
                    page.screenshot(path=given.screenshots / f"{number}-{form}.png")
    for form in forms:
        print(f"Typed {form}: {len(chosen) - failed[form]} of {len(chosen)} are marked and in view")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
