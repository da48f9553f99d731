"""Which vaults there are, and where their indexes lie."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from longwatch.runtime import Runtime
from longwatch.store.index_file import IndexFile
from longwatch.store.vault_index import FORMAT


@dataclass(frozen=True)
class Vault:
    name: str
    root: Path
    index: IndexFile
    read_only: bool = False


def transcript_roots(runtime: Runtime) -> list[Path]:
    chosen = runtime.settings.recall.transcripts
    return [runtime.claude.projects] if chosen is None else list(chosen)


def vaults(runtime: Runtime) -> list[Vault]:
    recall, found = runtime.settings.recall, list[Vault]()
    for given in recall.vaults:
        namesakes = sum(vault.root.name == given.path.name for vault in found)
        name = given.path.name + (f"-{namesakes + 1}" if namesakes else "")
        index = IndexFile(given.index, FORMAT) if given.index else _index_of(runtime, given.path)
        found.append(Vault(name, given.path, index, given.read_only))
    roots = transcript_roots(runtime) if recall.auto_memory else []
    return found + [
        Vault(f"auto-memory{folder.parent.name}", folder, _index_of(runtime, folder))
        for root in roots
        for folder in sorted(root.glob("*/memory/"))
        if folder not in (given.path for given in recall.vaults) and any(folder.rglob("*.md"))
    ]


def _index_of(runtime: Runtime, root: Path) -> IndexFile:
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    return IndexFile(runtime.paths.indexes / f"vault-{digest}.sqlite3", FORMAT)
