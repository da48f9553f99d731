"""Records this host's vitals, and tells the user when its disk is low."""

import os
from pathlib import Path

from longwatch.alerts import damage, disks
from longwatch.alerts import record as alerts
from longwatch.audit import sizes
from longwatch.clock import utcnow
from longwatch.config.units import spoken_size
from longwatch.host.disk import Disk
from longwatch.runs import full_disks, records
from longwatch.runtime import Runtime
from longwatch.store.hosts import Heartbeat

LOW = "disk.low"
INODE_RESERVE, BYTES_PER_INODE = 20_000, 16 << 10  # a smaller disk_reserve lowers the first


def take(runtime: Runtime) -> None:
    memory = runtime.memory.read()
    free = min(Disk.of(folder).free for folder in (runtime.paths.data, runtime.workdir))
    with runtime.board.write() as db:
        db.add(
            Heartbeat(
                at=utcnow(),
                host=runtime.host,
                memory_available=memory.available,
                memory_stall=memory.some_stall,
                swap_used=memory.swap_used,
                disk_free=free,
                load=os.getloadavg()[0],
                runs=len(records.open_on(db, runtime.host)),
            )
        )
        told = next((one.cause for one in alerts.open_faults(db) if one.key == LOW), None)
        if told is not None and not low_disk(runtime, margin=1.1):  # or it would flap at the line
            alerts.recovered(db, LOW, f"{spoken_size(free)} is free on the disk.")
    # A full one has an alert of its own.
    if (lack := low_disk(runtime)) and (told is not None or not damage.of_disks(runtime)):
        cause = told or (
            f"Of Longwatch's, the most is in: {sizes.largest(sizes.parts(runtime))}. "
            "`longwatch audit --sizes` has more."
        )
        with runtime.board.write() as db:
            alerts.fault(db, LOW, f"The disk is low: {lack}.", cause)
    full_disks.tell_of_unwatched(runtime)


def low_disk(runtime: Runtime, *, margin: float = 1) -> str | None:
    """A temporary folder is often small by design, so it counts only once it is full."""
    found = (disk for disk in disks.watched(runtime) if disk.folder != disks.scratch(runtime))
    return next(filter(None, (_lack(runtime, disk, margin) for disk in found)), None)


def is_low(runtime: Runtime, folder: Path) -> bool:
    return bool(_lack(runtime, Disk.of(folder), 1))


def _lack(runtime: Runtime, disk: Disk, margin: float) -> str | None:
    least = runtime.settings.audit.disk_reserve
    inodes = min(INODE_RESERVE, least / BYTES_PER_INODE)
    return disk.lack(round(least * margin), round(inodes * margin))
