"""The cap and the no-overlap promise, judged from what the tickets write themselves."""

import random
import signal
from collections import Counter, defaultdict

import psutil
import pytest

from longwatch.demo.model import call, report
from longwatch.host.processes import Process
from tests.support.rig import until

TICKETS, CAP = 60, 3
VICTIMS = ("tickets", "runner", "agent", "beat", "broker", "supervisor", "control", "runner")

# The work hides as well as it can: a session of its own and no environment. Each line is one
# append, so the file's order is the order of events.
WORK = """
exec env -i PATH=$PATH setsid --wait sh -c '
    run=$(cat /proc/sys/kernel/random/uuid)
    for step in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do echo $0 $run at >>journal; sleep 0.1; done
    echo $0 $run end >>journal' $LONGWATCH_TICKET_ID
"""


def runners(rig):
    found = []
    for process in rig.processes():
        try:
            if any(part.endswith("runner.py") for part in psutil.Process(process.pid).cmdline()):
                found.append(process)
        except psutil.Error:
            continue
    return found


def strike(rig, victim, dice):
    if victim in ("runner", "agent"):
        runner = dice.choice(until(lambda: runners(rig)))
        target = runner if victim == "runner" else next(iter(runner.descendants()), None)
    else:
        target = Process.find(until(lambda: rig.status()["processes"].get(victim)))
    if target:
        target.send(signal.SIGKILL)
    if victim == "supervisor":
        rig.up()
    return bool(target)


@pytest.mark.timeout(400)
def test_sixty_tickets_survive_kills_without_overlap_under_the_cap(pool, model):
    pool.configure(
        tickets={"max_running": CAP, "max_attempts": 20}, profiles={"worker": {"allow": ["Bash"]}}
    )
    work = pool.script("work", WORK)
    model.scripts.append(
        # A resumed agent cannot know how its call ended, so it makes it again.
        lambda request: (
            request.is_worker
            and (call("Bash", command=work) if "By an agent" in request.latest else report("Done."))
        )
    )
    for number in range(TICKETS):
        if number % 5 == 0:
            pool.add("By an agent")
        elif number % 10 == 1:  # its runner dies at once, so that only the lock knows of the work
            slips_away = f"({work} &); kill -9 $PPID; exit"
            pool.shell(f"if mkdir first-{number}; then {slips_away}; fi; exec {work}")
        else:
            pool.shell(f"exec {work}")
    journal = pool.project / "journal"
    journal.touch()
    pool.up()

    dice, struck = random.Random(7), Counter()
    while journal.read_text().count("end") < TICKETS - 2 * CAP:
        victim = VICTIMS[struck.total() % len(VICTIMS)]
        seen = journal.read_text().count("\n") + dice.randrange(20, 45)
        until(lambda seen=seen: journal.read_text().count("\n") > seen, 90)  # so that runs are live
        struck[victim] += strike(pool, victim, dice)
    until(lambda: pool.status()["tickets"]["done"] == TICKETS, 120)
    assert all(struck[victim] >= 2 for victim in VICTIMS), struck

    lines = [line.split() for line in journal.read_text().splitlines()]
    assert {int(ticket) for ticket, _, word in lines if word == "end"} == set(range(1, TICKETS + 1))
    spans = defaultdict(list)
    for position, (ticket, run, _) in enumerate(lines):
        spans[ticket, run].append(position)
    assert len(spans) > TICKETS  # some were cut off and run again
    most = 0
    for position in range(len(lines)):
        live = [ticket for (ticket, _), at in spans.items() if at[0] <= position <= at[-1]]
        assert len(live) == len(set(live)), f"a ticket overlaps itself at line {position}: {live}"
        most = max(most, len(live))
    assert most == CAP

    pool.down()
    inside = [p for p in psutil.process_iter(["cwd"]) if str(pool.root) in (p.info["cwd"] or "")]
    assert (pool.processes(), inside) == ([], [])
