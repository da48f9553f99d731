"""A short run of `make chaos`, with each kind of fault once."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos import evidence

ONE_HOST = "--faults=16 --tickets=24"
TWO_HOSTS = "--faults=2 --tickets=14 --cluster --only cut_off restart_postgres"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("world", [ONE_HOST, TWO_HOSTS], ids=["one host", "two hosts"])
def test_the_promises_hold_through_every_kind_of_fault(world):
    argv = [sys.executable, "-m", "tests.chaos", "--messages=20", *world.split()]
    done = subprocess.run(argv, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("'second'" in done.stdout) == ("--cluster" in world)


def test_the_judge_sees_an_overlap_a_loss_and_a_broken_cap():
    journal = "".join(f"{n % 3} here run-{n} {word}\n" for word in ("at", "end") for n in range(4))
    assert evidence.of_tickets(journal, 4)[0] == [
        "here ran 4 at once",
        "ticket 0 ran twice at once",
        "ticket 3 never ran to its end",
    ]
