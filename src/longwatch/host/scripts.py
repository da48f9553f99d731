"""Command lines for our standard-library scripts."""

import sys
from pathlib import Path


def command(script: str, *args: object) -> list[str]:
    """``script`` is relative to the package. Isolated and without site, Python starts in 10 ms."""
    path = Path(__file__).parent.parent / script
    return [sys.executable, "-I", "-S", str(path), *map(str, args)]
