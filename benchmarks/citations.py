"""Opens every citation in the memory of some projects on a phone, with and without transcripts.

Copies of the transcripts are moved into scratch projects. One more project is a running stack's,
whose real Claude Code is sent a digest of their prompts. Exits 1 unless each citation opens an
event in which its whole quote is marked, with its beginning in view.
"""

import argparse
import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Page

from benchmarks import phone
from longwatch.recall import indexing
from longwatch.recall.text import ref_and_part
from tests.support.rig import Rig, ScriptedModel

DIGEST = 10  # messages
_CWD = re.compile(rb'"cwd": ?"(/[^"]+)"')


def move_in(rig: Rig, folder: Path) -> Path | None:
    """Memory is kept in a project's folder, so the copy names a scratch one in its place."""
    files = {file: file.read_bytes() for file in folder.rglob("*.jsonl")}
    folders = Counter(cwd for raw in files.values() for cwd in _CWD.findall(raw))
    if not folders:
        return None
    (project := rig.root / "projects" / folder.name).mkdir(parents=True)
    for file, raw in files.items():
        copy = rig.claude_dir / "projects" / file.relative_to(folder.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(raw.replace(folders.most_common(1)[0][0], bytes(project)))
    rig.ask("memory", "init", "--project", project)
    return project


def send_a_digest(rig: Rig) -> None:
    with indexing.sessions(rig.runtime).read() as db:
        prompts = db.execute(
            "SELECT DISTINCT text FROM events WHERE kind = 'prompt' AND agent IS NULL "
            f"AND length(text) BETWEEN 40 AND 400 ORDER BY ref LIMIT {DIGEST}"
        ).fetchall()
    rig.up().until_state("idle")
    for message in rig.tell_all([text for [text] in prompts]):
        rig.until_message(message)
    rig.down()
    rig.ask("index")


def check(rig: Rig, page: Page, project: Path) -> Counter[str]:
    page.goto(f"/memory?{urlencode({'project': project})}")
    cited = []
    for fact in rig.ask("memory", "list", "--project", project):
        links = page.locator(f"#fact-{fact['id']} a.citation").all()
        cited += zip(fact["sources"], [link.get_attribute("href") for link in links], strict=True)
    counts = Counter[str]()
    for source, link in cited:
        page.goto(link)
        sight, quote = phone.look(page), phone.letters(source["quote"])
        counts["all"] += 1
        counts["digest"] += project == rig.project and ref_and_part(source["event"])[1] > 0
        if quote not in sight.marked or quote[:20] not in sight.marked_and_seen:
            counts["wrong"] += 1
            print(f"  {link}", flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help="a folder like ~/.claude/projects")
    given = parser.parse_args()
    with ScriptedModel() as model, phone.installation(model.url) as rig:
        moved = [move_in(rig, folder) for folder in sorted(given.transcripts.glob("*/"))]
        if not (projects := list(filter(None, moved))):
            raise SystemExit(f"{given.transcripts} has no project's folder with transcripts.")
        rig.ask("index")
        send_a_digest(rig)

        def check_all(page: Page, when: str) -> Counter[str]:
            counts = sum((check(rig, page, one) for one in [rig.project, *projects]), Counter())
            print(
                f"{when}: {counts['all'] - counts['wrong']} of {counts['all']} citations open "
                f"their quote; {counts['digest']} cite a later message of a digest"
            )
            return counts

        with phone.signed_in(rig) as page:
            before = check_all(page, "With the transcripts")
            shutil.rmtree(rig.claude_dir / "projects")
            rig.ask("index")
            after = check_all(page, "Without them")
    raise SystemExit(bool(before["wrong"]) or not before["digest"] or after != before)


if __name__ == "__main__":
    main()
